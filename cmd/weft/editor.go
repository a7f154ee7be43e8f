package main

import (
	"bufio"
	"errors"
	"io"
	"strings"
	"unicode/utf8"

	"golang.org/x/term"
)

const (
	chatPrompt = "> "
	// termLineLimit is the one length of line at which x/term ignores a typed character.
	termLineLimit = 4096
)

// editor reads messages from a terminal in raw mode, with line editing and history.
type editor struct {
	keys    *keyReader
	screen  io.Writer
	history term.History   // nil until the first message
	line    *term.Terminal // edits the message in hand
}

func newEditor(keys io.Reader, screen io.Writer) *editor {
	return &editor{keys: &keyReader{in: bufio.NewReader(keys)}, screen: symbolWriter{screen}}
}

// readMessage returns the next message, which is empty if Ctrl-C abandoned it. Ctrl-D gives io.EOF.
func (e *editor) readMessage(columns int) (string, error) {
	// A Terminal cannot be told to abandon a line, so each message has its own.
	e.line = term.NewTerminal(struct {
		io.Reader
		io.Writer
	}{e.keys, e.screen}, chatPrompt)
	if e.history == nil {
		e.history = tidyHistory{e.line.History}
	}
	e.line.History, e.line.AutoCompleteCallback = e.history, e.beforeKey
	if err := e.resize(columns); err != nil {
		return "", err
	}
	text, err := e.line.ReadLine()
	switch {
	case errors.Is(err, errCtrlC):
		_, err = io.WriteString(e.screen, "^C (Ctrl-D leaves)\r\n")
		return "", err
	case err != nil:
		_, _ = io.WriteString(e.screen, "\r\n") // what comes next gets a line of its own
		return "", err
	}
	return strings.Map(fromStandIn, text), nil
}

// resize redraws the message in hand for a screen of another width. 0 is a screen that does not say.
func (e *editor) resize(columns int) error {
	if columns <= 0 {
		return nil
	}
	return e.line.SetSize(columns, 0) // x/term has no use for the height
}

// beforeKey is called for each typed key that is not one of x/term's commands. It notes where
// the cursor is, and inserts the character that x/term would drop.
func (e *editor) beforeKey(line string, at int, key rune) (newLine string, newAt int, handled bool) {
	e.keys.before, e.keys.after = line[:at], line[at:]
	if key < ' ' || !utf8.ValidRune(key) || utf8.RuneCountInString(line) != termLineLimit {
		return "", 0, false
	}
	return line[:at] + string(key) + line[at:], at + utf8.RuneLen(key), true
}

// tidyHistory leaves out blank lines and repeats.
type tidyHistory struct{ term.History }

func (h tidyHistory) Add(entry string) {
	if strings.TrimSpace(entry) != "" && (h.Len() == 0 || h.At(0) != entry) {
		h.History.Add(entry)
	}
}
