//go:build unix

package main

import (
	"os"

	"golang.org/x/sys/unix"
	"golang.org/x/term"
)

// enterAnswerMode takes a terminal from raw mode to one in which output and Ctrl-C work as usual. What is typed or
// pasted meanwhile waits, unseen, for the next prompt: the original mode would echo it and cut its long lines.
func enterAnswerMode(keyboard *os.File, _ *term.State) error {
	mode, err := unix.IoctlGetTermios(int(keyboard.Fd()), getTermios)
	if err != nil {
		return err
	}
	mode.Oflag |= unix.OPOST
	mode.Lflag |= unix.ISIG
	return unix.IoctlSetTermios(int(keyboard.Fd()), setTermios, mode)
}

// enableEscapes has nothing to do: a Unix terminal always follows escape sequences.
func enableEscapes(*os.File) (restore func() error, err error) {
	return func() error { return nil }, nil
}
