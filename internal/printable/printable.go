// Package printable makes text from a server or a file safe to show: a terminal obeys the control characters in what
// it is sent.
package printable

import (
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

const maxMessage = 2000 // bytes

// Text writes each control character, invisible character and invalid byte of s as its Go escape, such as \x1b.
func Text(s string) string {
	var text strings.Builder
	for s != "" {
		r, size := utf8.DecodeRuneInString(s)
		if invalid := r == utf8.RuneError && size == 1; invalid || !unicode.IsGraphic(r) {
			text.WriteString(strings.Trim(strconv.Quote(s[:size]), `"`))
		} else {
			text.WriteString(s[:size])
		}
		s = s[size:]
	}
	return text.String()
}

// Error wraps err so that its message is one printable line of bounded length. It returns nil for nil.
func Error(err error) error {
	if err == nil {
		return nil
	}
	return wrapped{err}
}

type wrapped struct{ cause error }

func (w wrapped) Unwrap() error { return w.cause }

func (w wrapped) Error() string {
	message := Text(strings.ReplaceAll(w.cause.Error(), "\n", "; "))
	if len(message) > maxMessage {
		return strings.ToValidUTF8(message[:maxMessage], "") + "…"
	}
	return message
}
