package jsonfile

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"math"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"
	"testing/fstest"
	"testing/iotest"
	"unicode/utf16"
	"unicode/utf8"
)

func wide(s string, order binary.AppendByteOrder) string {
	var out []byte
	for _, u := range utf16.Encode([]rune(s)) {
		out = order.AppendUint16(out, u)
	}
	return string(out)
}

// savings returns s as different editors and shells save it.
func savings(s string) map[string]string {
	crlf := strings.ReplaceAll(s, "\n", "\r\n")
	return map[string]string{
		"plain":      s,
		"BOM":        "\ufeff" + s,
		"CRLF":       crlf,
		"PowerShell": wide("\ufeff"+crlf, binary.LittleEndian),
		"UTF-16BE":   wide("\ufeff"+s, binary.BigEndian),
	}
}

type config struct {
	Name   string  `json:"name"`
	Theta  int     `json:"theta"`
	Size   int     `json:"size"`
	Window int     `json:"window"`
	Eps    float64 `json:"eps"`
	Limit  float64 `json:"limit"`
}

func TestDecodeHoweverSaved(t *testing.T) {
	const file = `{"size": 4096.0, "name": "é🦙 \" NaN 1e6",
		"theta": 1e6, "window": null, "eps": 1e-05, "limit": -Infinity, "loss": NaN}`
	want := config{`é🦙 " NaN 1e6`, 1000000, 4096, 7, 1e-5, -math.MaxFloat64}
	for how, data := range savings(file) {
		got := config{Window: 7}
		if err := Decode([]byte(data), &got); err != nil || got != want {
			t.Errorf("%s: got %+v, %v", how, got, err)
		}
	}
}

func TestTextHoweverSaved(t *testing.T) {
	const want = "Hi,\nVi\u1ec7t 🦙 \ufffd\n"
	for how, data := range savings(want) {
		if got, err := Text([]byte(data)); err != nil || got != want {
			t.Errorf("%s: got %q, %v", how, got, err)
		}
	}
	if got, err := UTF8([]byte("a\r\n")); err != nil || string(got) != "a\r\n" {
		t.Errorf("UTF8 changed a line end: %q, %v", got, err)
	}
}

func readLines(stream io.Reader) (string, error) {
	next := Lines(stream)
	var all strings.Builder
	for {
		line, err := next()
		all.WriteString(line)
		if err != nil {
			return all.String(), err
		}
	}
}

func TestLinesHoweverSaved(t *testing.T) {
	const want = "Hi,\nVi\u1ec7t \u0a0a 🦙 \ufffd\nend"
	for how, data := range savings(want) {
		got, err := readLines(iotest.OneByteReader(strings.NewReader(data)))
		if err != io.EOF || strings.ReplaceAll(got, "\r\n", "\n") != want {
			t.Errorf("%s: got %q, %v", how, got, err)
		}
	}
}

func TestALineComesBeforeTheStreamEnds(t *testing.T) {
	stream := io.MultiReader(strings.NewReader("one\n"), iotest.ErrReader(errors.New("read too far")))
	if line, err := Lines(stream)(); line != "one\n" || err != nil {
		t.Errorf("got %q, %v", line, err)
	}
}

func TestBadTextIsRefused(t *testing.T) {
	for _, c := range []struct{ name, data, says string }{
		{"UTF-16LE, no mark", wide("Hi\n", binary.LittleEndian), "no byte order mark"},
		{"UTF-16BE, no mark", wide("é\n", binary.BigEndian), "no byte order mark"},
		{"Windows-1252", "one\ncaf\xe9 au lait", "0xE9 at line 2, column 4"},
		{"bad UTF-8 after a mark", "\ufeffcaf\xe9 au lait", "not UTF-8"},
	} {
		if _, err := Text([]byte(c.data)); err == nil || !strings.Contains(err.Error(), c.says) {
			t.Errorf("%s, in a file: got %v, want %q", c.name, err, c.says)
		}
		if _, err := readLines(strings.NewReader(c.data)); !strings.Contains(err.Error(), c.says) {
			t.Errorf("%s, in a stream: got %v, want %q", c.name, err, c.says)
		}
	}
}

func TestHalfAUTF16CharacterIsReplaced(t *testing.T) {
	data := wide("\ufeffa", binary.LittleEndian) + "\x00\xd8b\x00"
	if got, err := Text([]byte(data)); err != nil || got != "a\ufffdb" {
		t.Errorf("got %q, %v", got, err)
	}
}

var faults = map[string]string{
	"":                      "empty",
	"<!DOCTYPE html><html>": "HTML",
	"version https://git-lfs.github.com/spec/v1\noid": "Git LFS",
	`{"name": "ab`:                  "cut off",
	`{"size": [1, 2`:                "cut off",
	"{\"name\": \"\xe2\x82":         "cut off",
	"\xff\xfe{\x00}":                "cut off",
	"\xff\xfe\x00\x00{\x00\x00\x00": "UTF-32",
	"{\x00}\x00":                    "no byte order mark",
	"{\"name\": \"caf\xe9 \"}":      "not UTF-8",
	"{\n\"size\": 1,}":              "line 2, column 11",
	`{"size": 01.0}`:                "not valid JSON",
	`{"size": 1.5}`:                 `"size" must be an integer`,
	`{"size": Infinity}`:            "found number Infinity",
	`{"eps": NaN}`:                  `"eps" must be a finite number`,
	`[]`:                            "must be an object",
	strings.Repeat("[", 1000):       "nested",
}

func TestErrorsNameTheCause(t *testing.T) {
	for data, want := range faults {
		if err := Decode([]byte(data), new(config)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q: got %v, want %q", data, err, want)
		}
	}
}

func TestDecodeFile(t *testing.T) {
	fsys := fstest.MapFS{
		"good.json": {Data: []byte(`{"size": 2}`)},
		"bad.json":  {Data: []byte(`{`)},
		"huge.json": {Data: make([]byte, MaxSize+1)},
	}
	var c config
	if err := DecodeFile(fsys, "good.json", &c); err != nil || c.Size != 2 {
		t.Errorf("got %+v, %v", c, err)
	}
	if err := DecodeFile(fsys, "none.json", &c); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("missing file: %v", err)
	}
	for name, want := range map[string]string{"bad.json": "bad.json: the JSON is cut off", "huge.json": "the limit is 128 MiB"} {
		if err := DecodeFile(fsys, name, &c); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", name, err, want)
		}
	}
}

func randomValue(r *rand.Rand, depth int) any {
	switch kind := r.IntN(6); {
	case kind == 0:
		return math.Round(r.NormFloat64()*100) * math.Pow10(r.IntN(50)-25)
	case kind == 1 || depth == 0:
		return []string{`\`, `"`, "NaN", "[{", "1e6", "\r\n", "🦙"}[r.IntN(7)]
	case kind == 2:
		return map[string]any{`a"`: randomValue(r, depth-1), "b": nil}
	}
	return []any{randomValue(r, depth-1), true, randomValue(r, depth-1)}
}

func TestStandardJSONKeepsItsValue(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for range 300 {
		want := []any{randomValue(r, 4)}
		text, err := json.MarshalIndent(want, "", " ")
		if err != nil {
			t.Fatal(err)
		}
		for how, data := range savings(string(text)) {
			var got any
			if err := Decode([]byte(data), &got); err != nil || !reflect.DeepEqual(got, want) {
				t.Fatalf("%s of %s: got %v, %v", how, text, got, err)
			}
		}
		if cut := text[:r.IntN(len(text))]; Decode(cut, new(any)) == nil {
			t.Fatalf("accepted the cut-off %s", cut)
		}
	}
}

func FuzzDecode(f *testing.F) {
	for data := range faults {
		f.Add([]byte(data))
	}
	f.Add([]byte(`{"a": [1e6, -0.5, "\\", null]}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		if text, err := Text(data); err == nil && !utf8.ValidString(text) {
			t.Fatalf("Text returned %q", text)
		}
		var got, want any
		err := Decode(data, &got)
		if json.Unmarshal(data, &want) != nil || !utf8.Valid(data) || err != nil && strings.Contains(err.Error(), "nested") {
			return
		}
		if err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("got %v, %v; want %v", got, err, want)
		}
	})
}
