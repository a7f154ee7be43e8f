package main

import (
	"errors"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"unicode/utf8"
)

func paste(text string) string { return pasteStart + text + pasteEnd }

// edit returns the messages that some keys give, and all that is drawn meanwhile.
func edit(t *testing.T, keys io.Reader) (messages []string, drawn string) {
	t.Helper()
	var screen strings.Builder
	for e := newEditor(keys, &screen); ; {
		message, err := e.readMessage(80)
		if errors.Is(err, io.EOF) {
			return messages, screen.String()
		}
		if err != nil {
			t.Fatal(err)
		}
		messages = append(messages, message)
	}
}

func TestEditor(t *testing.T) {
	const up, down = "\x1b[A", "\x1b[B"
	long := strings.Repeat("x", termLineLimit+9)
	for _, c := range []struct {
		name, keys string
		want       []string
	}{
		{"line ends", "a\rb\r\nc\n", []string{"a", "b", "c"}},
		{"arrows", "ac" + leftKey + "b" + rightKey + "dx" + backspace + "\r", []string{"abcd"}},
		{"other terminals' keys", "b d\x1b[1~a\x1b[4~e\x1b[1;5Dc\x1bOD\x1b[3~\r", []string{"ab de"}},
		{"Escape and unknown keys", "a\x1bx\x1b[15~y\x1b[1;2Q\x1b[\r", []string{"axy"}},
		{"history", "a\rb\rb\r\r" + up + up + up + down + up + "!\r", []string{"a", "b", "b", "", "a!"}},
		{"Ctrl-C", "ab" + leftKey + "\x03c\r" + up + up + "\r", []string{"", "c", "c"}},
		{"Ctrl-D", "ab" + leftKey + "\x04\r\x04never\r", []string{"a"}},
		{"Alt-Enter and Tab", "a\x1b\r\tb\r", []string{"a\n\tb"}},
		{"paste", "<" + paste("\ta\r\n\rb\n") + ">\r" + up + "\r", []string{"<\ta\n\nb\n>", "<\ta\n\nb\n>"}},
		{"paste of keys", paste("\x1b[A\x03\x04\x7f↵") + "\r", []string{"\x1b[A\x03\x04\x7f↵"}},
		{"paste that never ends", pasteStart + "a\r\x03", []string{""}},
		{"bad UTF-8", "a\xff\ufffd" + paste("\xff") + "\r", []string{"a\ufffd\ufffd\ufffd"}},
		{"long paste", paste(long) + "y\r", []string{long + "y"}},
		{"long typing", long + "\r", []string{long}},
		{"wide characters", "世界🙂" + backspace + leftKey + leftKey + rightKey + "a" + deleteKey + "é\r", []string{"世aé"}},
	} {
		if got, _ := edit(t, strings.NewReader(c.keys)); !slices.Equal(got, c.want) {
			t.Errorf("%s: got %.80q, want %.80q", c.name, got, c.want)
		}
	}
}

func TestEditorDrawsEachCharacterInItsColumns(t *testing.T) {
	_, drawn := edit(t, strings.NewReader(paste("a\n\t\x1b世")+homeKey))
	if want := "> a↵→␛世\x1b[6D\r\n"; drawn != want {
		t.Errorf("got %q, want %q", drawn, want)
	}
}

func TestAPasteLosesNothing(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pieces := []string{"a", " ", "\n", "\t", "é", "世", "🙂", "\ufffd", "\x00", "\x7f", "\x1b", "\x1b[20", "\x1b[A", pasteStart, "/exit"}
	for range 200 {
		var text strings.Builder
		for range random.IntN(60) {
			text.WriteString(pieces[random.IntN(len(pieces))])
		}
		sent := strings.ReplaceAll(text.String(), "\n", []string{"\r", "\n", "\r\n"}[random.IntN(3)])
		if got, _ := edit(t, iotest.OneByteReader(strings.NewReader(paste(sent)+"\r"))); !slices.Equal(got, []string{text.String()}) {
			t.Fatalf("%q gave %q", sent, got)
		}
	}
}

func FuzzEditor(f *testing.F) {
	f.Add("a世" + leftKey + "\x14" + deleteKey + "\r\x1b[A\x17\r")
	f.Add(paste("a\r\n\x1b") + "\x1b[1;\x03\xff\r")
	f.Fuzz(func(t *testing.T, keys string) {
		messages, _ := edit(t, strings.NewReader(keys))
		if most := strings.Count(keys, "\r") + strings.Count(keys, "\n") + strings.Count(keys, "\x03"); len(messages) > most {
			t.Errorf("got %q from %d keys that end a message", messages, most)
		}
		for _, m := range messages {
			if !utf8.ValidString(m) || strings.Map(fromStandIn, m) != m {
				t.Errorf("%q is not plain text", m)
			}
		}
	})
}
