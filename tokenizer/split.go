package tokenizer

import (
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/dlclark/regexp2/v2"
)

// A splitter is one step of a pre-tokenizer: it cuts text, which is not empty,
// into the pieces that it hands to next.
type splitter interface {
	split(e *encoder, text string, next func(string))
}

// A pattern reports its matches in text, from left to right.
type pattern interface {
	each(e *encoder, text string, found func(start, end int))
}

// behavior is what becomes of a pattern's matches; the names are Hugging Face's.
type behavior uint8

const (
	isolated behavior = iota
	removed
	mergedWithPrevious
	mergedWithNext
	contiguous
)

var behaviors = map[string]behavior{
	"Isolated": isolated, "Removed": removed, "MergedWithPrevious": mergedWithPrevious,
	"MergedWithNext": mergedWithNext, "Contiguous": contiguous,
}

// joins reports whether a part belongs to the same piece as the part before it.
func (b behavior) joins(previousIsMatch, isMatch bool) bool {
	switch b {
	case mergedWithPrevious:
		return isMatch && !previousIsMatch
	case mergedWithNext:
		return previousIsMatch && !isMatch
	case contiguous:
		return previousIsMatch == isMatch
	}
	return false
}

type patternSplitter struct {
	pattern  pattern
	behavior behavior
	invert   bool
}

func (s patternSplitter) split(e *encoder, text string, next func(string)) {
	if m, ok := s.pattern.(matcher); ok && s.behavior == isolated {
		m.isolate(e, text, next) // nearly every tokenizer, and it allocates nothing
		return
	}
	start, end, wasMatch := 0, 0, false // the piece being gathered
	emit := func() {
		if end > start && (s.behavior != removed || !wasMatch) {
			next(text[start:end])
		}
		start = end
	}
	part := func(upTo int, isMatch bool) {
		if isMatch = isMatch != s.invert; !s.behavior.joins(wasMatch, isMatch) {
			emit()
		}
		end, wasMatch = upTo, isMatch
	}
	s.pattern.each(e, text, func(from, to int) {
		if from > end {
			part(from, false)
		}
		part(to, true)
	})
	if end < len(text) {
		part(len(text), false)
	}
	emit()
}

// A matcher is a pattern written as code. It returns the length of the match
// at the start of text. With no match it returns minus a number of bytes
// within which none starts either.
type matcher func(text string) int

func (m matcher) each(e *encoder, text string, found func(start, end int)) {
	for at := 0; at < len(text) && e.err == nil; {
		n := m(text[at:])
		if n > 0 {
			found(at, at+n)
		}
		at += max(n, -n)
	}
}

func (m matcher) isolate(e *encoder, text string, next func(string)) {
	done := 0
	m.each(e, text, func(start, end int) {
		if start > done {
			next(text[done:start])
		}
		next(text[start:end])
		done = end
	})
	if done < len(text) {
		next(text[done:])
	}
}

func literalMatcher(s string) matcher {
	return func(text string) int {
		switch i := strings.Index(text, s); {
		case i == 0:
			return len(s)
		case i > 0:
			return -i
		}
		return -len(text)
	}
}

// A pattern from a file can backtrack for ever, so it is given a time: far
// more than any real one needs, which is under a microsecond a byte.
const (
	patternTime        = 700 * time.Millisecond
	patternTimePerByte = 20 * time.Microsecond
	maxPatternBytes    = 4 << 10
)

type regexPattern struct{ re *regexp2.Regexp }

func compilePattern(expr string) (pattern, error) {
	if m := handWritten(expr); m != nil {
		return m, nil
	}
	return compileRegex(expr)
}

func compileRegex(expr string) (pattern, error) {
	if len(expr) > maxPatternBytes {
		return nil, overLimit("bytes in a pre-tokenizer pattern", len(expr), maxPatternBytes)
	}
	if strings.Contains(expr, "&&") {
		// regexp2 would take it for two ampersands and split wrongly.
		return nil, fmt.Errorf("pre-tokenizer pattern %.60q: && in a character class is not supported", expr)
	}
	// In Oniguruma, for which the patterns are written, ^ and $ match at every line.
	re, err := regexp2.Compile(expr, regexp2.Multiline)
	if err != nil {
		return nil, fmt.Errorf("pre-tokenizer pattern: %w", err)
	}
	re.MatchTimeout = patternTime
	return regexPattern{re}, nil
}

func (p regexPattern) each(e *encoder, text string, found func(start, end int)) {
	if e.err != nil {
		return
	}
	runes, bytes := 0, 0
	offset := func(runeIndex int) int {
		for ; runes < runeIndex; runes++ {
			_, size := utf8.DecodeRuneInString(text[bytes:])
			bytes += size
		}
		return bytes
	}
	began := time.Now()
	match, err := p.re.FindRunesMatch([]rune(text))
	for {
		if e.patience -= time.Since(began); err != nil || e.patience < 0 {
			// err is left out because it quotes the whole text.
			e.err = fmt.Errorf("the pre-tokenizer pattern %.60q needs too much time or memory on this text", p.re)
			return
		}
		if match == nil {
			return
		}
		if found(offset(match.RuneIndex), offset(match.RuneIndex+match.RuneLength)); e.err != nil {
			return
		}
		began = time.Now()
		match, err = p.re.FindNextMatch(match)
	}
}

// A rewriter is a step that changes pieces and does not cut them.
type rewriter func(text string, first bool) string

func (r rewriter) split(e *encoder, text string, next func(string)) { next(r(text, !e.started)) }

// metaspace writes spaces as ▁ and, as scheme asks, makes pieces start with one.
func metaspace(scheme string) rewriter {
	return func(text string, first bool) string {
		text = strings.ReplaceAll(text, " ", space)
		if (scheme == "always" || scheme == "first" && first) && !strings.HasPrefix(text, space) {
			return space + text
		}
		return text
	}
}

// pieceSplitter starts a word at each ▁.
var pieceSplitter = patternSplitter{pattern: matcher(func(text string) int {
	word, _, _ := strings.Cut(text[1:], space)
	return 1 + len(word)
})}

func leadingSpace(text string, _ bool) string {
	if text[0] == ' ' {
		return text
	}
	return " " + text
}

func spellBytes(text string, _ bool) string { return string(appendSpelling(nil, text)) }
