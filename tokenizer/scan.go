package tokenizer

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/weft/weft/internal/jsonfile"
)

// A scanner walks JSON that jsonfile.Clean has passed. The token lists are up
// to 35 MB: encoding/json takes a second over them, and allocates before their
// length can be checked. The first fault sticks, and ends every loop.
type scanner struct {
	data []byte
	at   int
	err  error
}

func (s *scanner) fail(err error) {
	if s.err == nil {
		s.err = err
	}
}

func (s *scanner) expected(what string) {
	s.fail(fmt.Errorf("not valid JSON: expected %s before %.20q", what, s.data[s.at:]))
}

// peek returns the next byte that is not white space, or 0.
func (s *scanner) peek() byte {
	for ; s.err == nil && s.at < len(s.data); s.at++ {
		if c := s.data[s.at]; c != ' ' && c != '\n' && c != '\r' && c != '\t' {
			return c
		}
	}
	return 0
}

func (s *scanner) accept(c byte) bool {
	if s.peek() != c {
		return false
	}
	s.at++
	return true
}

func (s *scanner) expect(c byte) {
	if !s.accept(c) {
		s.expected(strconv.QuoteRune(rune(c)))
	}
}

// list calls item at each element between the brackets; item must consume it.
func (s *scanner) list(open, shut byte, item func()) {
	if s.expect(open); s.accept(shut) {
		return
	}
	for s.err == nil {
		if item(); !s.accept(',') {
			s.expect(shut)
			return
		}
	}
}

func (s *scanner) array(item func()) { s.list('[', ']', item) }

func (s *scanner) object(member func(key []byte)) {
	s.list('{', '}', func() {
		key := s.text()
		if s.expect(':'); s.err == nil {
			member(key)
		}
	})
}

// quoted returns the next string with its quotes and escapes.
func (s *scanner) quoted() []byte {
	end := -1
	if s.peek() == '"' {
		end = jsonfile.StringEnd(s.data, s.at)
	}
	if end < 0 {
		s.expected("a string")
		return []byte(`""`)
	}
	start := s.at
	s.at = end + 1
	return s.data[start:s.at]
}

func (s *scanner) text() []byte {
	quoted := s.quoted()
	if len(quoted) > maxStringSize {
		s.fail(overLimit("bytes in a string", len(quoted), maxStringSize))
		return nil
	}
	if bytes.IndexByte(quoted, '\\') < 0 {
		return quoted[1 : len(quoted)-1]
	}
	var text string
	s.fail(json.Unmarshal(quoted, &text))
	return []byte(text)
}

// skip returns the next value and, for an array or object, its length.
func (s *scanner) skip() (value []byte, length int) {
	first, start := s.peek(), s.at
	switch first {
	case '"':
		s.quoted()
	case '[':
		s.array(func() { s.skip(); length++ })
	case '{':
		s.list('{', '}', func() { s.quoted(); s.expect(':'); s.skip(); length++ })
	default:
		for s.at < len(s.data) && s.data[s.at] > ' ' && s.data[s.at] != ',' && s.data[s.at] != '}' && s.data[s.at] != ']' {
			s.at++
		}
		if s.at == start {
			s.expected("a value")
		}
	}
	return s.data[start:s.at], length
}

func (s *scanner) integer() int {
	value, _ := s.skip()
	n, err := strconv.Atoi(string(value[:min(len(value), 24)]))
	if err != nil {
		s.fail(fmt.Errorf("a token id must be an integer, found %.20q", value))
	}
	return n
}

// score reads a number as Hugging Face does: its digits as one integer, rounded
// and then divided. That may be a bit off, and the bit decides between cuts that
// have the same tokens in another order.
func (s *scanner) score() float64 {
	value, _ := s.skip()
	text := string(value[:min(len(value), 400)])
	score, err := strconv.ParseFloat(text, 64)
	if err != nil || math.IsNaN(score) || math.IsInf(score, 0) {
		s.fail(fmt.Errorf("a token's score must be a number, found %.20q", value))
	}
	whole, fraction, _ := strings.Cut(text, ".")
	if digits, err := strconv.ParseInt(whole+fraction, 10, 64); err == nil {
		return float64(digits) / math.Pow10(len(fraction))
	}
	return score
}

func (s *scanner) end() error {
	if s.peek(); s.at < len(s.data) {
		s.expected("the end of the file")
	}
	return s.err
}

// A section is a value that has been measured but not yet read.
type section struct {
	data   []byte
	length int
}

func (s *scanner) section() section {
	data, length := s.skip()
	return section{data, length}
}

// decode reads a setting of up to limit bytes into v.
func (s section) decode(name []byte, limit int, v any) error {
	if len(s.data) > limit {
		return overLimit(fmt.Sprintf("bytes in %.40q", name), len(s.data), limit)
	}
	if err := jsonfile.Decode(s.data, v); err != nil {
		return fmt.Errorf("%.40s: %w", name, err)
	}
	return nil
}
