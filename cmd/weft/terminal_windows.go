package main

import (
	"os"

	"golang.org/x/sys/windows"
	"golang.org/x/term"
)

// enterAnswerMode makes Ctrl-C a signal again. A console echoes keys only when they are read, so its original mode will do.
func enterAnswerMode(keyboard *os.File, original *term.State) error {
	return term.Restore(int(keyboard.Fd()), original)
}

// enableEscapes has a console follow escape sequences. It fails on one that is too old.
func enableEscapes(screen *os.File) (restore func() error, err error) {
	handle := windows.Handle(screen.Fd())
	var mode uint32
	if err := windows.GetConsoleMode(handle, &mode); err != nil {
		return nil, err
	}
	restore = func() error { return windows.SetConsoleMode(handle, mode) }
	return restore, windows.SetConsoleMode(handle, mode|windows.ENABLE_PROCESSED_OUTPUT|windows.ENABLE_VIRTUAL_TERMINAL_PROCESSING)
}
