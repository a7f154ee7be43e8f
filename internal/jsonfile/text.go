// Package jsonfile reads the JSON and text files that users bring, and names
// the cause when it cannot. Text is UTF-8, or UTF-16 with a byte order mark.
package jsonfile

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// MaxSize is the largest file accepted, in bytes. The largest published
// tokenizer.json files are about 35 MB.
const MaxSize = 128 << 20

// decoder turns a user's bytes into UTF-8 with no byte order mark. It leaves
// bad UTF-8 as it is, for checkText to find, but writes U+FFFD for bad UTF-16.
func decoder() transform.Transformer {
	return unicode.BOMOverride(transform.Nop)
}

// Text returns a text file as UTF-8 with LF line ends and no byte order mark.
func Text(data []byte) (string, error) {
	text, err := UTF8(data)
	if err != nil {
		return "", err
	}
	return strings.ReplaceAll(string(text), "\r\n", "\n"), nil
}

// UTF8 is Text for callers to whom line ends matter: it leaves them alone.
func UTF8(data []byte) ([]byte, error) {
	if len(data) > MaxSize {
		return nil, tooLarge(int64(len(data)))
	}
	text, _, err := transform.Bytes(decoder(), data)
	if err != nil {
		return nil, err
	}
	if err := checkText(text, 1); err != nil {
		return nil, err
	}
	return text, nil
}

// Lines returns a function that reads the next line of a stream, for input
// that must be answered before it ends. The line and io.EOF are as from
// [bufio.Reader.ReadString].
func Lines(stream io.Reader) func() (string, error) {
	lines := bufio.NewReader(transform.NewReader(stream, decoder()))
	number := 0
	return func() (string, error) {
		number++
		line, readErr := lines.ReadBytes('\n')
		if err := checkText(line, number); err != nil {
			return "", err
		}
		return string(line), readErr
	}
}

// checkText refuses what is not UTF-8 text. Errors count lines from firstLine.
func checkText(text []byte, firstLine int) error {
	if at := bytes.IndexByte(text, 0); at >= 0 {
		return fmt.Errorf("the text holds a NUL byte (%s), as UTF-32 and UTF-16 with no byte order mark do; save it as UTF-8",
			position(text, at, firstLine))
	}
	if utf8.Valid(text) {
		return nil
	}
	at := firstInvalidByte(text)
	where := position(text, at, firstLine)
	if !utf8.FullRune(text[at:]) {
		return fmt.Errorf("the text is cut off in the middle of a character, or is not UTF-8 (%s)", where)
	}
	return fmt.Errorf("the text is not UTF-8 (byte 0x%02X at %s); save it as UTF-8", text[at], where)
}

func firstInvalidByte(text []byte) int {
	at := 0
	for {
		r, size := utf8.DecodeRune(text[at:])
		if r == utf8.RuneError && size <= 1 {
			return at
		}
		at += size
	}
}

func tooLarge(size int64) error {
	return fmt.Errorf("the file has %d bytes; the limit is %d MiB", size, MaxSize>>20)
}

// position describes an offset the way an editor shows it.
func position(text []byte, offset, firstLine int) string {
	before := text[:max(0, min(offset, len(text)))]
	line := firstLine + bytes.Count(before, []byte("\n"))
	lineStart := bytes.LastIndexByte(before, '\n') + 1
	return fmt.Sprintf("line %d, column %d", line, utf8.RuneCount(before[lineStart:])+1)
}
