package grammar

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/weft/weft/tokenizer"
)

// A sample is an expression beside a naive matcher of the same texts, which shares no code with the package.
type sample struct {
	expr *Expr
	name string
	// ends returns, as bits, where a match in text that starts at from can end. The special token is written "#".
	ends func(text []rune, from int) uint64
}

func (s sample) matches(text string) bool {
	runes := []rune(text)
	return s.ends(runes, 0)>>len(runes)&1 == 1
}

func (s sample) endsFrom(text []rune, starts uint64) (ends uint64) {
	for i := range len(text) + 1 {
		if starts>>i&1 == 1 {
			ends |= s.ends(text, i)
		}
	}
	return ends
}

var letters = []string{"a", "b", " ", "é"}

func oneOf(e *Expr, words ...string) sample {
	return sample{e, fmt.Sprintf("%q", words), func(text []rune, from int) (ends uint64) {
		for _, word := range words {
			if w := []rune(word); len(text)-from >= len(w) && slices.Equal(text[from:from+len(w)], w) {
				ends |= 1 << (from + len(w))
			}
		}
		return ends
	}}
}

func then(a, b sample) sample {
	return sample{Seq(a.expr, b.expr), "(" + a.name + " " + b.name + ")", func(text []rune, from int) uint64 {
		return b.endsFrom(text, a.ends(text, from))
	}}
}

// randomSample is regular if rule is nil.
func randomSample(r *rand.Rand, depth int, rule *sample) sample {
	if depth == 0 {
		switch word := pick(r, texts(letters, 2)...); r.IntN(6) {
		case 0:
			return oneOf(Chars(Range{'a', 'b'}, Range{'é', 'é'}), "a", "b", "é")
		case 1:
			return oneOf(Chars(Range{'a', 'a'}, Range{' ', ' '}), "a", " ")
		case 2, 3:
			if rule != nil {
				return pick(r, oneOf(Token(special), "#"), then(oneOf(Text("a"), "a"), *rule), then(oneOf(Text(" "), " "), *rule))
			}
			fallthrough
		default:
			return oneOf(Text(word), word)
		}
	}
	op := r.IntN(9)
	if op >= 6 {
		rule = nil
	}
	a, b := randomSample(r, depth-1, rule), randomSample(r, r.IntN(depth), rule)
	join := func(e *Expr, sign string, f func(x, y uint64) uint64) sample {
		return sample{e, "(" + a.name + sign + b.name + ")", func(text []rune, from int) uint64 {
			return f(a.ends(text, from), b.ends(text, from))
		}}
	}
	switch op {
	case 0:
		return then(a, b)
	case 1:
		return then(b, a)
	case 2, 3:
		return join(Or(a.expr, b.expr), "|", func(x, y uint64) uint64 { return x | y })
	case 6:
		b = randomRepeat(r, b)
		return join(And(a.expr, b.expr), "&", func(x, y uint64) uint64 { return x & y })
	case 7:
		return join(Except(a.expr, b.expr), "-", func(x, y uint64) uint64 { return x &^ y })
	case 8:
		return sample{Lexeme(a.expr), "<" + a.name + ">", a.ends}
	}
	return randomRepeat(r, a)
}

func randomRepeat(r *rand.Rand, a sample) sample {
	least := pick(r, 0, 0, 1, 2)
	most := pick(r, Unbounded, Unbounded, least, least+1, least+2, 1_000_000)
	return sample{Repeat(a.expr, least, most), fmt.Sprintf("%s{%d,%d}", a.name, least, most), func(text []rune, from int) (ends uint64) {
		at := uint64(1) << from
		for n := 0; (most == Unbounded || n <= most) && (n <= least || at&^ends != 0); n++ {
			if n >= least {
				ends |= at
			}
			at = a.endsFrom(text, at)
		}
		return ends
	}}
}

func randomGrammar(seed uint64) sample {
	r := rand.New(rand.NewPCG(seed, 1))
	var body sample
	var text []rune
	var known map[int]uint64 // of that text
	rule := sample{Rule(), "R", func(now []rune, from int) uint64 {
		if known == nil || !slices.Equal(now, text) {
			text, known = now, map[int]uint64{}
		}
		if _, ok := known[from]; !ok {
			known[from] = body.ends(text, from)
		}
		return known[from]
	}}
	body = randomSample(r, 1+r.IntN(4), &rule)
	rule.expr.Define(body.expr)
	rule.name = body.name
	return pick(r, rule, body)
}

func takeLetter(at *Matcher, letter string) error {
	if letter == "#" {
		return at.Take(special)
	}
	return at.TakeText(letter)
}

// finish returns the shortest text that completes a matcher, or false.
func finish(at *Matcher) (string, bool) {
	type place struct {
		Matcher
		text string
	}
	seen := map[identity]bool{}
	for queue := []place{{*at, ""}}; len(queue) > 0; queue = queue[1:] {
		if queue[0].Complete() {
			return queue[0].text, true
		}
		for _, letter := range []string{"a", "b", " ", "\xC3", "\xA9", "#"} {
			if next := queue[0]; takeLetter(&next.Matcher, letter) == nil && !seen[next.rest.id] {
				seen[next.rest.id] = true
				queue = append(queue, place{next.Matcher, next.text + letter})
			}
		}
	}
	return "", false
}

// checkRandom holds the grammar of a seed to its naive matcher.
func checkRandom(t *testing.T, m model, seed uint64) {
	s := randomGrammar(seed)
	g, err := m.compile(s.expr)
	if err != nil && !errors.Is(err, ErrEmpty) {
		t.Fatalf("seed %d, %s: %v", seed, s.name, err)
	}
	for _, text := range texts(append(letters, "#"), 3) {
		got := g != nil
		if got {
			at := g.Start(false)
			for _, letter := range text {
				got = got && takeLetter(at, string(letter)) == nil
			}
			got = got && at.Complete()
		}
		if got != s.matches(text) {
			t.Fatalf("seed %d, %s: got %v for %q", seed, s.name, got, text)
		}
	}
	if g == nil {
		return
	}

	r := rand.New(rand.NewPCG(seed, 2))
	opens := r.IntN(2) == 0
	at, decoder, text := g.Start(opens), m.tok.NewDecoder(tokenizer.DecodeOptions{SkipSpecial: true, Continue: !opens}), ""
	var pending string // of a character that is still arriving
	for range 5 {
		id := pick(r, m.checkMask(t, at, fmt.Sprintf("seed %d, %s after %q", seed, s.name, text))...)
		if id == eos {
			break
		}
		if err := at.Take(id); err != nil {
			t.Fatal(err)
		}
		text, pending = text+decoder.Next(id), ""
		if id == special {
			text += "#"
		} else if strings.HasSuffix(string(m.tok.Bytes(id)), "\xC3") {
			pending = "\xC3"
		}
		rest, ok := finish(at)
		if whole := text + pending + rest; !ok || len(whole) < 60 && !s.matches(whole) {
			t.Fatalf("seed %d, %s: %q is a dead end, or %q does not finish it", seed, s.name, text, rest)
		}
	}
}

func TestRandomGrammars(t *testing.T) {
	m := newModel(texts(letters, 3)[1:]...)
	m.automaton.limit = 100_000 // so that tables are replaced all the time
	for seed := range uint64(300) {
		checkRandom(t, m, seed)
	}
}

func FuzzGrammar(f *testing.F) {
	m := newModel(texts(letters, 3)[1:]...)
	f.Add(uint64(1000))
	f.Fuzz(func(t *testing.T, seed uint64) { checkRandom(t, m, seed) })
}
