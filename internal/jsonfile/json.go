package jsonfile

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"reflect"
	"strconv"
	"strings"
)

// MaxDepth is the deepest nesting of arrays and objects accepted.
const MaxDepth = 64

var errCutOff = errors.New("the JSON is cut off; download or copy the file again")

// Decode is json.Unmarshal for files written by other tools. Beyond what
// [UTF8] accepts:
//
//   - 1e6 and 4096.0 are integers;
//   - null leaves a field as it was;
//   - Python's Infinity reads as the largest float64, and its NaN as the
//     string "NaN", which is harmless in a field that v lacks and an error in
//     one that needs a number.
func Decode(data []byte, v any) error {
	data, err := Clean(data)
	if err != nil {
		return err
	}
	return explain(data, json.Unmarshal(data, v))
}

// Read returns the bytes of a file, refusing one above MaxSize before reading it.
func Read(fsys fs.FS, name string) ([]byte, error) {
	f, err := fsys.Open(name)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }() // only read
	info, err := f.Stat()
	if err != nil {
		return nil, err
	}
	if info.Size() > MaxSize {
		return nil, fmt.Errorf("%s: %w", name, tooLarge(info.Size()))
	}
	// A pipe or device states no size, so the read is bounded as well.
	buf := bytes.NewBuffer(make([]byte, 0, max(info.Size(), 0)+bytes.MinRead))
	if _, err := buf.ReadFrom(io.LimitReader(f, MaxSize+1)); err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	if buf.Len() > MaxSize {
		return nil, fmt.Errorf("%s: %w", name, tooLarge(int64(buf.Len())))
	}
	return buf.Bytes(), nil
}

// DecodeFile is Read and Decode, with the file's name in every error. A
// missing file matches fs.ErrNotExist.
func DecodeFile(fsys fs.FS, name string, v any) error {
	data, err := Read(fsys, name)
	if err != nil {
		return err
	}
	if err := Decode(data, v); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}

// Impostor reports the things that a failed download leaves in a file's
// place. It returns nil for anything else.
func Impostor(data []byte) error {
	head := strings.ToLower(strings.TrimSpace(string(data[:min(len(data), 256)])))
	switch {
	case len(bytes.TrimSpace(data)) == 0:
		return errors.New("the file is empty; download or copy it again")
	case strings.HasPrefix(head, "version https://git-lfs"):
		return errors.New("the file is a Git LFS pointer, not its content; run `git lfs pull`")
	case strings.HasPrefix(head, "<!doctype html"), strings.HasPrefix(head, "<html"):
		return errors.New("the file is an HTML page, probably a server's error page; download it again")
	}
	return nil
}

// Clean applies Decode's repairs and limits and returns UTF-8 for a parser of
// standard JSON. It does not check the syntax in full.
func Clean(data []byte) ([]byte, error) {
	data, err := UTF8(data)
	if err != nil {
		return nil, err
	}
	if err := Impostor(data); err != nil {
		return nil, err
	}
	return repair(data)
}

func repair(data []byte) ([]byte, error) {
	var out []byte // stays nil while nothing needs repair
	copied, depth := 0, 0
	for i := 0; i < len(data); i++ {
		switch c := data[i]; {
		case c == '"':
			if i = StringEnd(data, i); i < 0 {
				return nil, errCutOff
			}
		case c == '{' || c == '[':
			if depth++; depth > MaxDepth {
				return nil, fmt.Errorf("the JSON is nested more than %d deep", MaxDepth)
			}
		case c == '}' || c == ']':
			depth--
		case c == '-' || c == 'N' || c == 'I' || '0' <= c && c <= '9':
			end, digitsOnly := wordEnd(data, i)
			if !digitsOnly {
				if fixed := repairNumber(string(data[i:end])); fixed != "" {
					out = append(append(out, data[copied:i]...), fixed...)
					copied = end
				}
			}
			if len(out) > MaxSize {
				return nil, tooLarge(int64(len(out)))
			}
			i = end - 1
		}
	}
	if depth > 0 {
		return nil, errCutOff
	}
	if out == nil {
		return data, nil
	}
	return append(out, data[copied:]...), nil
}

// StringEnd returns the index of the quote that closes the string opened at
// data[open], or -1.
func StringEnd(data []byte, open int) int {
	for i := open + 1; i < len(data); i++ {
		switch data[i] {
		case '"':
			return i
		case '\\':
			i++
		}
	}
	return -1
}

func wordEnd(data []byte, i int) (end int, digitsOnly bool) {
	digitsOnly = true
	for ; i < len(data); i++ {
		switch c := data[i]; {
		case '0' <= c && c <= '9':
		case c == '-' || c == '+' || c == '.' || 'a' <= c|0x20 && c|0x20 <= 'z':
			digitsOnly = false
		default:
			return i, digitsOnly
		}
	}
	return i, digitsOnly
}

// repairNumber returns the standard spelling of word, or "" to leave it.
func repairNumber(word string) string {
	switch word {
	case "NaN":
		return `"NaN"`
	case "Infinity", "-Infinity":
		return strings.TrimSuffix(word, "Infinity") + largestFloat
	}
	if !strings.ContainsAny(word, ".eE") {
		return ""
	}
	f, err := strconv.ParseFloat(word, 64)
	if err != nil || f != math.Trunc(f) || math.Abs(f) > 1<<53 || !json.Valid([]byte(word)) {
		return ""
	}
	return strconv.FormatInt(int64(f), 10)
}

const largestFloat = "1.7976931348623157e308"

// explain rewrites encoding/json's errors in the terms of the file, not of Go.
func explain(data []byte, err error) error {
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return fmt.Errorf("not valid JSON at %s: %w", position(data, int(syntax.Offset)-1, 1), err)
	}
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		what := "the JSON value"
		if wrong.Field != "" {
			what = strconv.Quote(wrong.Field)
		}
		found := strings.Replace(wrong.Value, largestFloat, "Infinity", 1)
		return fmt.Errorf("%s must be %s, found %s", what, describe(wrong.Type), found)
	}
	return err
}

func describe(t reflect.Type) string {
	switch zero := reflect.Zero(t); {
	case zero.CanInt(), zero.CanUint():
		return "an integer that fits " + t.Kind().String()
	case zero.CanFloat():
		return "a finite number"
	case t.Kind() == reflect.Bool:
		return "true or false"
	case t.Kind() == reflect.String:
		return "a string"
	case t.Kind() == reflect.Slice, t.Kind() == reflect.Array:
		return "a list"
	}
	return "an object"
}

// IsObject reports whether text is a JSON object, with none of the leniency that a model's files get.
func IsObject(text []byte) bool {
	return bytes.HasPrefix(bytes.TrimSpace(text), []byte("{")) && json.Valid(text)
}
