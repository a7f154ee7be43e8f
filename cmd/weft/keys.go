package main

import (
	"bufio"
	"errors"
	"strings"
	"unicode/utf8"
)

const (
	ctrlC        = '\x03'
	escape       = '\x1b'
	eraseToStart = "\x15" // Ctrl-U
	idleKey      = "\x00" // x/term does nothing with it but call its callback
	backspace    = "\x7f"
	deleteKey    = "\x1b[3~"
	rightKey     = "\x1b[C"
	leftKey      = "\x1b[D"
	homeKey      = "\x1b[H"
	endKey       = "\x1b[F"
	wordLeft     = "\x1b[1;3D"
	wordRight    = "\x1b[1;3C"
	pasteStart   = "\x1b[200~"
	pasteEnd     = "\x1b[201~"
)

// escapeKeys maps what terminals send after an escape to the one spelling that x/term knows.
var escapeKeys = map[string]string{
	"[A": "\x1b[A", "OA": "\x1b[A", // up
	"[B": "\x1b[B", "OB": "\x1b[B", // down
	"[C": rightKey, "OC": rightKey,
	"[D": leftKey, "OD": leftKey,
	"[H": homeKey, "OH": homeKey, "[1~": homeKey, "[7~": homeKey,
	"[F": endKey, "OF": endKey, "[4~": endKey, "[8~": endKey,
	"[1;3D": wordLeft, "[1;5D": wordLeft, "b": wordLeft,
	"[1;3C": wordRight, "[1;5C": wordRight, "f": wordRight,
	"[3~":   deleteKey,
	"\r":    withStandIns('\n'), // Alt-Enter
	"[200~": pasteStart,
}

// wideStep is what a key that moves or erases by a character must do when that character has two columns.
type wideStep struct {
	forward bool // the character is the one after the cursor
	keys    string
}

var wideSteps = map[string]wideStep{
	backspace: {false, backspace + backspace},
	"\x08":    {false, backspace + backspace}, // Ctrl-H
	leftKey:   {false, leftKey + leftKey},
	"\x02":    {false, leftKey + leftKey}, // Ctrl-B
	rightKey:  {true, rightKey + rightKey},
	"\x06":    {true, rightKey + rightKey}, // Ctrl-F
	deleteKey: {true, rightKey + rightKey + backspace + backspace},
	"\x04":    {true, rightKey + rightKey + backspace + backspace}, // Ctrl-D
}

// errCtrlC ends the editing of a line. x/term would report the key as the end of input.
var errCtrlC = errors.New("the line was abandoned")

// keyReader gives the editor one key for each Read, so that the editor never holds keys of the next message.
type keyReader struct {
	in      *bufio.Reader
	pasting bool
	afterCR bool

	heldStep      string // a key of wideSteps, held back until the editor has said where its cursor is
	before, after string // the line on each side of the cursor
}

// Read needs room for the longest key, which x/term's buffer always has.
func (k *keyReader) Read(p []byte) (int, error) {
	if k.heldStep != "" {
		return copy(p, k.releaseStep()), nil
	}
	key, err := k.next()
	if _, isStep := wideSteps[key]; isStep && !k.pasting {
		k.heldStep, key = key, idleKey
	}
	return copy(p, key), err
}

func (k *keyReader) releaseStep() string {
	key, step := k.heldStep, wideSteps[k.heldStep]
	k.heldStep = ""
	wide := strings.HasSuffix(k.before, string(secondColumn))
	if step.forward {
		_, size := utf8.DecodeRuneInString(k.after)
		wide = strings.HasPrefix(k.after[size:], string(secondColumn))
	}
	if wide {
		return step.keys
	}
	return key
}

// next returns the next key, or "" for one that means nothing.
func (k *keyReader) next() (string, error) {
	r, _, err := k.in.ReadRune()
	if errors.Is(err, errCtrlC) { // sent as a signal
		r = ctrlC
	} else if err != nil {
		return "", err
	}
	endsCRLF := k.afterCR && r == '\n'
	k.afterCR = r == '\r'
	switch {
	case endsCRLF:
		return "", nil
	case r == ctrlC && (!k.pasting || k.in.Buffered() == 0): // the way out of a paste whose end was lost
		k.pasting = false
		return pasteEnd + endKey + eraseToStart, errCtrlC
	case k.pasting:
		return k.pasted(r)
	case r == escape:
		sequence, err := k.readSequence()
		key := escapeKeys[sequence]
		k.pasting = key == pasteStart
		return key, err
	case r < ' ' && r != '\t':
		return string(r), nil
	}
	return withStandIns(r), nil
}

// pasted returns the key for a character of a paste, all of which is text but its end marker.
func (k *keyReader) pasted(r rune) (string, error) {
	switch r {
	case '\r':
		r = '\n'
	case escape:
		if next, _ := k.in.Peek(len(pasteEnd) - 1); string(next) == pasteEnd[1:] {
			k.pasting = false
			_, err := k.in.Discard(len(next))
			return pasteEnd, err
		}
	}
	return withStandIns(r), nil
}

// readSequence reads what follows an escape. If the Escape key was pressed alone, it leaves the next key unread.
func (k *keyReader) readSequence() (string, error) {
	first, err := k.in.ReadByte()
	if err != nil {
		return "", err
	}
	sequence := []byte{first}
	if first != '[' && first != 'O' {
		if escapeKeys[string(sequence)] == "" {
			return "", k.in.UnreadByte()
		}
		return string(sequence), nil
	}
	for { // parameters, and then one character from @ to ~
		b, err := k.in.ReadByte()
		if err != nil {
			return "", err
		}
		if b < ' ' || b > '~' {
			return "", k.in.UnreadByte()
		}
		if sequence = append(sequence, b); b >= '@' {
			return string(sequence), nil
		}
	}
}
