// Package jsonfile reads the JSON and text files that users bring, however
// their editor or shell saved them, and names the cause when it cannot.
package jsonfile

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// MaxSize is the largest file accepted, in bytes. The largest published
// tokenizer.json files are about 35 MB.
const MaxSize = 128 << 20

// Text returns a text file as UTF-8 with LF line ends and no byte order mark.
func Text(data []byte) (string, error) {
	text, err := UTF8(data)
	if err != nil {
		return "", err
	}
	return strings.ReplaceAll(string(text), "\r\n", "\n"), nil
}

// UTF8 is Text for callers to whom line ends matter: it leaves them alone.
// The result may share memory with data.
func UTF8(data []byte) ([]byte, error) {
	if len(data) > MaxSize {
		return nil, tooLarge(int64(len(data)))
	}
	switch {
	case hasPrefix(data, "\xff\xfe\x00\x00"), hasPrefix(data, "\x00\x00\xfe\xff"):
		return nil, errors.New("the text is UTF-32; save it as UTF-8")
	case hasPrefix(data, "\xff\xfe"):
		return fromUTF16(data[2:], binary.LittleEndian)
	case hasPrefix(data, "\xfe\xff"):
		return fromUTF16(data[2:], binary.BigEndian)
	case startsWithWideASCII(data, 0):
		return fromUTF16(data, binary.LittleEndian)
	case startsWithWideASCII(data, 1):
		return fromUTF16(data, binary.BigEndian)
	}
	data = bytes.TrimPrefix(data, []byte("\xef\xbb\xbf"))
	if !utf8.Valid(data) {
		return nil, notUTF8(data)
	}
	return data, nil
}

func tooLarge(size int64) error {
	return fmt.Errorf("the file has %d bytes; the limit is %d MiB", size, MaxSize>>20)
}

func hasPrefix(data []byte, prefix string) bool {
	return bytes.HasPrefix(data, []byte(prefix))
}

// startsWithWideASCII recognises UTF-16 that has no byte order mark by its
// first two characters; low is the offset of a character's low byte.
func startsWithWideASCII(data []byte, low int) bool {
	if len(data) < 4 || len(data)%2 != 0 {
		return false
	}
	for i := 0; i < 4; i += 2 {
		if c := data[i+low]; c < '\t' || c > '~' || data[i+1-low] != 0 {
			return false
		}
	}
	return true
}

func fromUTF16(data []byte, order binary.ByteOrder) ([]byte, error) {
	if len(data)%2 != 0 {
		return nil, errors.New("the UTF-16 text is cut off in the middle of a character")
	}
	out := make([]byte, 0, len(data)/2)
	for i := 0; i < len(data); i += 2 {
		r := rune(order.Uint16(data[i:]))
		if utf16.IsSurrogate(r) {
			var second rune
			if i+2 < len(data) {
				second = rune(order.Uint16(data[i+2:]))
			}
			if r = utf16.DecodeRune(r, second); r == utf8.RuneError {
				return nil, fmt.Errorf("the UTF-16 text has half a character at byte %d", i)
			}
			i += 2
		}
		out = utf8.AppendRune(out, r)
	}
	return out, nil
}

func notUTF8(data []byte) error {
	at := 0
	for {
		r, size := utf8.DecodeRune(data[at:])
		if r == utf8.RuneError && size <= 1 {
			break
		}
		at += size
	}
	if !utf8.FullRune(data[at:]) {
		return fmt.Errorf("the text is cut off in the middle of a character, or is not UTF-8 (%s)", position(data, at))
	}
	return fmt.Errorf("the text is not UTF-8 (byte 0x%02X at %s); save it as UTF-8", data[at], position(data, at))
}

// position describes an offset the way an editor shows it.
func position(data []byte, offset int) string {
	before := data[:max(0, min(offset, len(data)))]
	line := before[bytes.LastIndexByte(before, '\n')+1:]
	return fmt.Sprintf("line %d, column %d", bytes.Count(before, []byte("\n"))+1, utf8.RuneCount(line)+1)
}
