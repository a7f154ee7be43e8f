package tokenizer

import (
	"regexp"
	"strings"
	"unicode"
)

// A normalizer rewrites the text between added tokens: it puts prefix first,
// or it applies rewrite.
type normalizer struct {
	prefix  string
	rewrite func(string) string
	shrink  int // how many times shorter it can make a text; 0 if it can delete any amount
}

func prepender(prefix string) normalizer { return normalizer{prefix: prefix, shrink: 1} }

func replacer(old, with string) normalizer {
	n := normalizer{rewrite: func(s string) string { return strings.ReplaceAll(s, old, with) }}
	if with != "" {
		n.shrink = (len(old) + len(with) - 1) / len(with)
	}
	return n
}

// spaceRuns is the one pattern that converters of SentencePiece models write in a Replace step.
var spaceRuns = regexp.MustCompile(` {2,}`)

func spaceRunReplacer(with string) normalizer {
	return normalizer{rewrite: func(s string) string { return spaceRuns.ReplaceAllLiteralString(s, with) }}
}

func trimmer(left, right bool) normalizer {
	return normalizer{rewrite: func(s string) string {
		if left {
			s = strings.TrimLeftFunc(s, unicode.IsSpace)
		}
		if right {
			s = strings.TrimRightFunc(s, unicode.IsSpace)
		}
		return s
	}}
}

// squeezeSpaces is SentencePiece's remove_extra_whitespaces.
func squeezeSpaces(s string) string {
	var out strings.Builder
	out.Grow(len(s) + 1)
	for word := range strings.FieldsFuncSeq(s, func(r rune) bool { return r == ' ' }) {
		out.WriteString(word)
		out.WriteByte(' ')
	}
	return strings.TrimRight(out.String(), " "+space)
}

// normalize applies the normalizers and moves the literal spans with the text.
func normalize(steps []normalizer, text string, literal []Span) (string, []Span) {
	for _, n := range steps {
		if text == "" {
			break
		}
		if n.rewrite == nil {
			literal = clip(literal, -len(n.prefix), len(text))
			text = n.prefix + text
			continue
		}
		out := n.rewrite(text)
		if len(literal) > 0 && out != text {
			literal = followSpans(n.rewrite, text, out, literal)
		}
		text = out
	}
	return text, literal
}

// followSpans finds the spans of text in out, its rewritten form, by rewriting
// the parts one by one. Where a rewrite reaches across an edge that fails, and
// all of out counts as literal: better a marker missed than one forged.
func followSpans(rewrite func(string) string, text, out string, spans []Span) []Span {
	var parts strings.Builder
	moved := make([]Span, len(spans))
	done := 0
	for i, s := range spans {
		parts.WriteString(rewrite(text[done:s.Start]))
		moved[i].Start = parts.Len()
		parts.WriteString(rewrite(text[s.Start:s.End]))
		moved[i].End, done = parts.Len(), s.End
	}
	if parts.WriteString(rewrite(text[done:])); parts.String() != out {
		return []Span{{0, len(out)}}
	}
	return moved
}
