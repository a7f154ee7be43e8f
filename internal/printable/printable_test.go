package printable

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"
)

func TestText(t *testing.T) {
	for text, want := range map[string]string{
		`C:\mon caché\"模型"`:  `C:\mon caché\"模型"`,
		"\x1b]0;title\a\r\n": `\x1b]0;title\a\r\n`,
		"\x9b2J\u009b2J\x7f": `\x9b2J\u009b2J\x7f`,
		"a\u202egnp":         `a\u202egnp`,
	} {
		if got := Text(text); got != want {
			t.Errorf("%q gave %q, want %q", text, got, want)
		}
	}
}

func TestError(t *testing.T) {
	err := Error(errors.Join(errors.New("a\x1b"), io.EOF))
	if err.Error() != `a\x1b; EOF` || !errors.Is(err, io.EOF) || Error(nil) != nil {
		t.Errorf("got %q", err)
	}
	if long := Error(fmt.Errorf("x%s", strings.Repeat("é", 1e5))).Error(); len(long) > 2*maxMessage || !utf8.ValidString(long) {
		t.Errorf("a long message has %d bytes", len(long))
	}
}

func checkText(t *testing.T, s string) {
	got := Text(s)
	if !utf8.ValidString(got) || strings.ContainsFunc(got, unicode.IsControl) || Text(got) != got {
		t.Errorf("%q gave %q", s, got)
	}
}

func TestRandomText(t *testing.T) {
	random, data := rand.NewChaCha8([32]byte{1}), make([]byte, 12)
	for range 5000 {
		_, _ = random.Read(data)
		checkText(t, string(data))
	}
}

func FuzzText(f *testing.F) {
	f.Add("é\x1b[2J\xff")
	f.Fuzz(checkText)
}
