package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/term"
)

// These ask a terminal to put markers around pasted text, and to stop.
const markPastes, unmarkPastes = "\x1b[?2004h", "\x1b[?2004l"

// terminal is the user's terminal for the length of a chat. It is in raw mode only at the prompt.
// During an answer, output works as usual and Ctrl-C is a signal.
type terminal struct {
	ctx        context.Context // ends with any signal that ends the chat
	endSignals func()
	interrupts chan os.Signal

	console  *console
	keyboard *os.File
	original *term.State
	arriving chan input // the read of the keyboard that is under way, or nil
	unread   []byte

	// A terminal that cannot move its cursor has no screen and no editor, and gives whole lines.
	screen        *os.File
	restoreScreen func() error
	editor        *editor
	lines         *bufio.Reader
}

// input is the result of one read.
type input struct {
	data []byte
	err  error
}

// openTerminal takes over standard input, which is a terminal, and takes Ctrl-C from the rest of the program.
func openTerminal(ctx context.Context, c *console) (*terminal, error) {
	t := &terminal{console: c, keyboard: c.in.(*os.File), interrupts: make(chan os.Signal, 1)}
	var err error
	if t.original, err = term.GetState(int(t.keyboard.Fd())); err != nil {
		return nil, fmt.Errorf("standard input: %w", err)
	}
	signal.Ignore(os.Interrupt) // undoes main's request for it
	signal.Notify(t.interrupts, os.Interrupt)
	// These would otherwise end the program before it has restored the terminal.
	t.ctx, t.endSignals = signal.NotifyContext(ctx, syscall.SIGHUP, syscall.SIGQUIT, syscall.SIGPIPE)

	if t.screen, t.restoreScreen = findScreen(c); t.screen != nil {
		t.editor = newEditor(t, t.screen)
	} else {
		t.lines = bufio.NewReader(t)
	}
	return t, nil
}

// findScreen returns an output stream on which a line can be edited, or nil.
func findScreen(c *console) (screen *os.File, restore func() error) {
	for _, stream := range []io.Writer{c.err, c.out} {
		if isTerminal(stream) && os.Getenv("TERM") != "dumb" {
			screen = stream.(*os.File)
			if restore, err := enableEscapes(screen); err == nil {
				return screen, restore
			}
		}
	}
	return nil, nil
}

// close leaves the terminal as it was found.
func (t *terminal) close() error {
	defer t.endSignals()
	defer signal.Stop(t.interrupts)
	if t.screen == nil {
		return nil
	}
	_, err := t.screen.WriteString(unmarkPastes)
	return cmp.Or(err, t.restoreScreen(), term.Restore(int(t.keyboard.Fd()), t.original))
}

// readMessage prompts for a message, which is empty if Ctrl-C abandoned it. Ctrl-D gives io.EOF.
func (t *terminal) readMessage() (string, error) {
	if t.editor == nil {
		return t.readPlainLine()
	}
	// A shell resets both modes if the chat is suspended, so each prompt sets them again.
	if _, err := term.MakeRaw(int(t.keyboard.Fd())); err != nil {
		return "", err
	}
	if _, err := t.screen.WriteString(markPastes); err != nil {
		return "", err
	}
	message, err := t.editor.readMessage(t.columns())
	return message, cmp.Or(err, enterAnswerMode(t.keyboard, t.original))
}

func (t *terminal) readPlainLine() (string, error) {
	t.console.status(chatPrompt)
	line, err := t.lines.ReadString('\n')
	if errors.Is(err, errCtrlC) {
		t.console.note("")
		return "", nil
	}
	return strings.TrimRight(line, "\r\n"), err
}

func (t *terminal) columns() int {
	columns, _, _ := term.GetSize(int(t.screen.Fd()))
	return columns
}

// Read waits for the keyboard or a signal.
func (t *terminal) Read(p []byte) (int, error) {
	if len(t.unread) == 0 {
		if err := t.awaitKeys(); err != nil {
			return 0, err
		}
	}
	n := copy(p, t.unread)
	t.unread = t.unread[n:]
	return n, nil
}

// awaitKeys fills t.unread. Nothing can end a read of a terminal, so one that a signal overtakes is kept for the next call.
func (t *terminal) awaitKeys() error {
	if t.arriving == nil {
		t.arriving = make(chan input, 1)
		go func(arriving chan<- input) {
			data := make([]byte, 4096)
			n, err := t.keyboard.Read(data)
			arriving <- input{data[:n], err}
		}(t.arriving)
	}
	select {
	case <-t.ctx.Done():
		return t.ctx.Err()
	case <-t.interrupts:
		return errCtrlC
	case in := <-t.arriving:
		t.arriving, t.unread = nil, in.data
		if in.err != nil || t.editor == nil {
			return in.err
		}
		return t.editor.resize(t.columns()) // the window may have changed since the last key
	}
}

// untilCtrlC returns a context for one answer, and a function to call after it.
func (t *terminal) untilCtrlC() (context.Context, func()) {
	ctx, cancel := context.WithCancel(t.ctx)
	var watcher sync.WaitGroup
	watcher.Go(func() {
		select {
		case <-t.interrupts:
			cancel()
		case <-ctx.Done():
		}
	})
	return ctx, func() {
		cancel()
		watcher.Wait()
	}
}
