package tokenizer

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode"
)

// familyPatterns compiles the pattern of every family both ways.
func familyPatterns(tb testing.TB) map[string][2]pattern {
	both := map[string][2]pattern{}
	for _, f := range families {
		for _, expr := range f.patterns {
			if handWritten(expr) == nil {
				tb.Fatalf("no matcher for %q", expr)
			}
			// regexp2 does not fold the long s; Oniguruma does.
			both[expr] = [2]pattern{handWritten(expr), must(compileRegex(strings.ReplaceAll(expr, "(?i:", "(?i:'ſ|")))}
		}
	}
	return both
}

func matches(p pattern, text string) (spans []Span) {
	p.each(&encoder{patience: time.Hour}, text, func(start, end int) { spans = append(spans, Span{start, end}) })
	return spans
}

// sameInGo reports whether regexp2, which uses Go's version of Unicode, sees r as we do.
func sameInGo(r rune) bool {
	c := classOf(r)
	return unicode.IsLetter(r) == (c&letter != 0) && unicode.IsLower(r) == (c&(upper|lower) == lower) &&
		unicode.IsMark(r) == (c&mark != 0) && unicode.IsNumber(r) == (c&number != 0) &&
		unicode.IsPunct(r) == (c&punctuation != 0) && unicode.IsSymbol(r) == (c&sign != 0)
}

func checkPatterns(t *testing.T, patterns map[string][2]pattern, text string) {
	if strings.ContainsFunc(text, func(r rune) bool { return !sameInGo(r) }) {
		return
	}
	for expr, p := range patterns {
		if got, want := matches(p[0], text), matches(p[1], text); !slices.Equal(got, want) {
			t.Fatalf("%q on %+q:\n got %v\nwant %v", expr, text, got, want)
		}
	}
}

func TestMatchersAgreeWithRegexp2(t *testing.T) {
	patterns := familyPatterns(t)
	for _, text := range variedTexts(1000) {
		checkPatterns(t, patterns, text)
	}
	// One character of each class, so that short strings meet every boundary.
	alphabet := append(strings.Split("asSAǅʰ中\u0301'/.+’©1² \t\r\n\u3000\x00", ""), "\xff")
	r := rand.New(rand.NewPCG(11, 12))
	for range 10_000 {
		text := ""
		for range 1 + r.IntN(7) {
			text += alphabet[r.IntN(len(alphabet))]
		}
		checkPatterns(t, patterns, text)
	}
}

func FuzzPatterns(f *testing.F) {
	for _, text := range variedTexts(20) {
		f.Add(text)
	}
	patterns := familyPatterns(f)
	f.Fuzz(func(t *testing.T, text string) { checkPatterns(t, patterns, text[:min(len(text), 500)]) })
}

func TestSplitBehaviors(t *testing.T) {
	for name, want := range map[string]string{
		"Isolated": "a|-|b|-|-|c", "Removed": "a|b|c", "MergedWithPrevious": "a-|b-|-|c",
		"MergedWithNext": "a|-b|-|-c", "Contiguous": "a|-|b|--|c",
	} {
		var pieces []string
		s := patternSplitter{pattern: literalMatcher("-"), behavior: behaviors[name]}
		s.split(&encoder{}, "a-b--c", func(piece string) { pieces = append(pieces, piece) })
		if got := strings.Join(pieces, "|"); got != want {
			t.Errorf("%s: got %s, want %s", name, got, want)
		}
	}
}

func TestPatternFromTheFile(t *testing.T) {
	with := func(expr string) *Tokenizer {
		return fromJSON(byteLevelJSON(tinyMerges, "", `, "pre_tokenizer": {"type": "Sequence", "pretokenizers": [`+
			splitStep("Regex", expr, "Isolated", false)+`, {"type": "ByteLevel", "add_prefix_space": false, "use_regex": false}]}`))
	}
	checkTokens(t, with(`(?<=é)h`), "éhellhell", parse, "Ã © h e ll hell")
	_, err := with(`(\w+\w?)+(?<!a)b`).Encode(strings.Repeat("a", 100)+"b", parse)
	if err == nil || !strings.Contains(err.Error(), "too much time") {
		t.Errorf("a pattern that backtracks for ever: %v", err)
	}
}
