package grammar

import (
	"errors"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/dlclark/regexp2/v2"

	"github.com/weft/weft/tools/modeltest"
)

// matcherOf is Matches for many texts.
func matcherOf(e *Expr) func(string) bool {
	a := newAutomaton()
	e = new(Examiner).prune(e)
	return func(text string) bool { return must(a.after(e, text)).nullable }
}

func randomPattern(r *rand.Rand, depth int, looks bool) string {
	if depth == 0 {
		return pick(r, "a", "b", "é", "A", ".", "[ab]", "[^a]", `[a-é]`, `\pL`, `\s`, `\S`, "^", "^", "$", "$", "")
	}
	a, b := randomPattern(r, depth-1, looks), randomPattern(r, r.IntN(depth), looks)
	switch r.IntN(8) {
	case 0:
		return "(" + a + "|" + b + ")"
	case 1, 2:
		return "(?:" + randomPattern(r, depth-1, false) + ")" + pick(r, "*", "+", "?", "+?", "{2}", "{2,}", "{0,2}", "{3,4}")
	case 3:
		if looks {
			return pick(r, "(?=", "(?!") + a + ")" + b
		}
		return "(?i:" + a + ")"
	case 4, 5:
		return b + a
	}
	return a + b
}

func TestPatternsMatchOtherEngines(t *testing.T) {
	all := append(texts([]string{"a", "b", "é", "\n"}, 3), "A", "Éa", "aaaa", "abab", "aaaab")
	r := rand.New(rand.NewPCG(1, 1))
	for i := range 1200 {
		looks, search := i%3 == 0, i%2 == 0
		source := randomPattern(r, 1+r.IntN(4), looks)
		anchored := source
		if !search {
			anchored = "^(?:" + source + ")$"
		}
		var want func(string) bool
		if looks {
			re := regexp2.MustCompile(strings.NewReplacer("$", `\z`, `\pL`, `\p{L}`).Replace(anchored))
			want = func(text string) bool { return must(re.MatchString(text)) }
		} else {
			want = regexp.MustCompile(anchored).MatchString
		}
		got := matcherOf(must(Pattern(source, PatternOptions{Search: search})))
		for _, text := range all {
			if got(text) != want(text) {
				t.Fatalf("%s, search %v: got %v for %q", source, search, got(text), text)
			}
		}
	}
}

func TestPatternSyntax(t *testing.T) {
	for _, c := range []struct{ source, yes, no string }{
		{`\u00e9\u{1F600}\x41\x{42}\U00000043`, "é😀ABC", "é"},
		{`[\uD83D\uDE00-\uD83D\uDE4F]\uD83D\uDE00`, "😁😀", "🚀😀"},
		{`\cJ\0\101\t[\b]`, "\n\x00A\t\b", ""},
		{`(?<year>\d{4})-(?P<month>\d\d)`, "2026-12", "٢٠٢٦-12"},
		{`[\w-.]+\_\:\/\-\é`, "a-._:/-é", "a,_:/-é"},
		{`[a-\d][+-]`, "--", "b+"},
		{`a{,}{x}]}`, "a{,}{x}]}", "a"},
		{`[^]a[]?`, "\na", "\na]"},
		{`[]a]+`, "]a", "b"},
		{`[[:alpha:]][[:^digit:]]`, "ab", "a1"},
		{`\p{Script=Greek}\p{Letter}\PL\p{^N}\p{Lu}`, "αя1xÉ", "aя1xÉ"},
		{`[\s\S][\w\W][\d\D]`, "\u00A0é٢", ""},
		{`(?s).(?-s).`, "\na", "a\n"},
		{`(?i)a(?-i:b)[^c]`, "Abd", "AbC"},
		{`\Qa.b\E+`, "a.bb", "axb"},
		{`\Aa{1001,2000}\z`, strings.Repeat("a", 2000), strings.Repeat("a", 2001)},
		{`^(?!^[-+.]*$)[+-]?\d*\.?\d*$`, "-.5", "-."},
		{`(?=.*\d)(?=.*[A-Z]).{4,}`, "ab1C", "abc1"},
	} {
		if e := pattern(c.source); !must(Matches(e, c.yes)) || must(Matches(e, c.no)) {
			t.Errorf("%s should match %q and not %q", c.source, c.yes, c.no)
		}
	}
}

func TestWhereDialectsDiffer(t *testing.T) {
	for source, text := range map[string]string{
		`\s`: "\u00A0", `\S`: "\u00A0", `[^\s]`: "\v", `.`: "\r", `\w`: "é", `\W`: "é", `\d`: "٢", `(?!\w)(?s).`: "é",
	} {
		for _, generous := range []bool{false, true} {
			if must(Matches(must(Pattern(source, PatternOptions{Generous: generous})), text)) != generous {
				t.Errorf("%s on %q, generous %v", source, text, generous)
			}
		}
	}
}

func TestSpell(t *testing.T) {
	bracketed := func(ranges ...Range) *Expr { return Seq(Text("<"), Chars(ranges...), Text(">")) }
	matches := matcherOf(must(Pattern(`b$`, PatternOptions{Search: true, Spell: bracketed})))
	if !matches("<a><b>") || matches("a<b>") || matches("<b><a>") {
		t.Error("the text around a match is not spelt")
	}
}

func TestRefusedPatterns(t *testing.T) {
	for source, word := range map[string]string{
		`(a)\1`: "backreference", `\k<a>`: "backreference", `(?<=a)b`: "lookbehind", `\bx`: "word boundary", `a*+`: "possessive",
		`(?>a)`: "atomic", `((?!a).)*`: "lookahead within a repeat", `(?x)a`: "flag x", `(?m)^a`: "flag m", `\h`: `\h`,
		`\p{Nope}`: "Nope", `a{,3}`: "no minimum", `(?#c)`: "(?#",
	} {
		_, err := Pattern(source, PatternOptions{})
		if modeltest.WantError(t, err, word); !errors.Is(err, errors.ErrUnsupported) {
			t.Errorf("%s: %v", source, err)
		}
	}
	for _, source := range []string{`(`, `)`, `[a`, `*`, `a**`, `a{2,1}`, `[b-a]`, `\`, `\u{110000}`, "\xff"} {
		_, err := Pattern(source, PatternOptions{})
		modeltest.WantError(t, err, "malformed")
	}
	var distinct string
	for r := range rune(40) {
		distinct += `[\pL` + string('😀'+r) + `]`
	}
	for _, source := range []string{
		distinct, strings.Repeat("a", maxPatternBytes+1), strings.Repeat("(", 300), `a{9999999999}`, strings.Repeat(`[\pL]`, 10_000),
	} {
		if _, err := Pattern(source, PatternOptions{}); !errors.Is(err, ErrLimit) {
			t.Errorf("%.20s: %v", source, err)
		}
	}
}

func TestCharsAreUTF8(t *testing.T) {
	edges := []rune{0, 0x7F, 0x80, 0x7FF, 0x800, 0xFFF, 0x1000, 0xD7FF, 0xE000, 0xFFFF, 0x10000, 0x3FFFF, 0x40001, 0x10FFFF}
	for i, lo := range edges {
		for _, hi := range edges[i:] {
			matches := matcherOf(Chars(Range{lo, hi}))
			for _, edge := range edges {
				for r := edge - 1; r <= edge+1; r++ {
					if utf8.ValidRune(r) && matches(string(r)) != (lo <= r && r <= hi) {
						t.Fatalf("%x in %x-%x", r, lo, hi)
					}
				}
			}
			for _, broken := range []string{"\xED\xA0\x80", "\xC0\x80", "\xE0\x80\x80", "\xF4\x90\x80\x80", "\x80"} {
				if matches(broken) {
					t.Fatalf("%q in %x-%x", broken, lo, hi)
				}
			}
		}
	}
}

// A pattern that Go takes too lies between its strict and its generous reading.
func FuzzPattern(f *testing.F) {
	f.Add(`^(?i)[a-z\d]+(,|$)\S{2,3}`, "aK1,é.")
	f.Add(`(?!a)[]\]]\u{41}`, "]A")
	f.Fuzz(func(t *testing.T, source, text string) {
		var got [2]bool
		for i := range got {
			e, err := Pattern(source, PatternOptions{Search: true, Generous: i == 1})
			if err == nil {
				got[i], err = Matches(e, text)
			}
			if err != nil {
				return
			}
		}
		re, err := regexp.Compile(source)
		if err != nil || !utf8.ValidString(text) || strings.Contains(source, "[]") || strings.Contains(source, "[^]") {
			return
		}
		if want := re.MatchString(text); got[0] && !want || want && !got[1] {
			t.Errorf("%q on %q: got %v, and Go says %v", source, text, got, want)
		}
	})
}
