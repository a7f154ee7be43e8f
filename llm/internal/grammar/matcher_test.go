package grammar

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/weft/weft/tools/modeltest"
)

// wordy has tokens of every group, of lengths on both sides of deepest.
var wordy = sync.OnceValue(func() []string {
	r := rand.New(rand.NewPCG(3, 3))
	words := []string{`":`, `",`, `"}`, `":"`, `","`, `{"`, `"]`, `[[`, `]]`, `\n`, `\"`, "\n ", "id", "name", `"name`}
	for _, alphabet := range []string{"ab", "aZ", "a1_", "a-.", "a Z", "é語", "я a", "a<,!", "a😀\u00A0", "0123456789", "a\"\\\n,", `a"`} {
		for range 70 {
			word := make([]rune, pick(r, 1, 2, 2, 3, 3, 4, 5, 8, deepest-1, deepest, deepest+1, 40))
			for i := range word {
				word[i] = pick(r, []rune(alphabet)...)
			}
			words = append(words, string(word))
		}
	}
	return words
})

var stringChar = pattern(`[^"\\\x00-\x1F]|\\["\\n]`)

func quoted(body *Expr) *Expr { return Lexeme(Seq(Text(`"`), body, Text(`"`))) }

func listOf(open string, item *Expr, end string, most int) *Expr {
	return Seq(Text(open), Optional(Seq(item, Repeat(Seq(Text(","), item), 0, most))), Text(end))
}

func anyValue() *Expr {
	value, text, gap := Rule(), quoted(Repeat(stringChar, 0, Unbounded)), Lexeme(pattern(`[ \n]{0,3}`))
	value.Define(Or(text, Lexeme(pattern(`0|[1-9]\d*`)),
		listOf("[", Seq(gap, value), "]", Unbounded), listOf("{", Seq(text, Text(":"), gap, value), "}", Unbounded)))
	return value
}

func TestMasksOfWideStates(t *testing.T) {
	m, r := newModel(wordy()...), rand.New(rand.NewPCG(4, 4))
	anyText, names := Repeat(stringChar, 0, Unbounded), Or(Text("id"), Text("name"), Text("a"))
	for i, item := range []*Expr{
		anyValue(),
		quoted(Repeat(stringChar, 3, 30)),
		quoted(Repeat(stringChar, 50, 1_000_000)),
		quoted(Except(anyText, names)),
		quoted(Except(Repeat(stringChar, 0, 1), pattern("[a-z]"))),
		Seq(Text(`"`), Except(anyText, names), Text(`"`)),
		Except(quoted(anyText), quoted(names)),
		quoted(And(pattern(`[\w.-]+@[a-z]+\.[a-z]{2,}`), Repeat(stringChar, 0, 35))),
		quoted(And(pattern(`[^<]*`), Repeat(stringChar, 2, 26))),
		quoted(And(pattern(`(\w+ ){0,9}\w+`), Repeat(stringChar, 0, 1000))),
		Lexeme(pattern(`[a-z]{4,27}`)),
		Lexeme(pattern(`a*[b-z]`)),
		pattern(`(\w+ ?){1,9}\S{2}.{0,5}`),
		Seq(Except(pattern(`(?s).*`), pattern(`(?s).*ab.*`)), Token(added)),
		Lexeme(And(MultipleOf(7), pattern(`[1-9]\d{0,5}`))),
	} {
		for _, e := range []*Expr{item, listOf("[", item, "]", 10_000)} {
			at, text := m.start(e), ""
			for range 14 {
				id := pick(r, m.checkMask(t, at, fmt.Sprintf("grammar %d after %q", i, text))...)
				if text += string(m.tok.Bytes(id)); at.Take(id) != nil || id == eos {
					break
				}
			}
		}
	}
}

// A count is left out of a mask only while no token can tell.
func TestCountsAtTheEdgeOfReach(t *testing.T) {
	m := newModel("aaaa", "aaaaa", "aaaa;", "aaaaa;", "aaa<", "aaab", "aaaab")
	for n := range 45 {
		for i, e := range []*Expr{
			Repeat(Text("a"), n, n+1),
			And(pattern(`a*(bc{20})?`), Repeat(stringChar, 0, n)),
			And(pattern(`a*(b(cd){9}c)?`), Repeat(stringChar, 0, n)),
			And(pattern(`a*(<|b<|bc{40})?`), Repeat(pattern(`[a-c]`), 0, n)),
		} {
			m.checkMask(t, m.start(Seq(Lexeme(e), Text(";"))), fmt.Sprint("grammar ", i, ", count ", n))
		}
	}
}

func TestHeadWithNoClearEnd(t *testing.T) {
	var words []string
	for i := range maxExits {
		words = append(words, fmt.Sprint(i, ";a"), fmt.Sprint(i, ";b"), fmt.Sprint(maxExits+i, ";"))
	}
	m := newModel(words...)
	m.checkMask(t, m.start(Seq(Lexeme(pattern(`\d+`)), Text(";a"))), "at the start")
}

func TestKindsOfToken(t *testing.T) {
	m := newModel("a", "b", " a", "<|x|>!")
	id := func(token string) int32 { return first(m.tok.ID(token)) }
	for name, c := range map[string]struct {
		expr    *Expr
		yes, no []int32
	}{
		"any text":        {pattern(`(?s).*`), []int32{eos, added, firstByte + 0xC3}, []int32{special, unused, firstByte + 0xA9, firstByte + 0xFF, m.size - 1}},
		"a marker's text": {Text("<|x|></s>"), []int32{firstByte + '<'}, []int32{special, eos}},
		"a marker":        {Token(special), []int32{special}, []int32{firstByte + '<', eos}},
		"an added token":  {Token(added), []int32{added}, []int32{id("a")}},
		"no such token":   {Or(Token(unused), Token(m.size-1), Token(-1), Token(1<<30), Text("a")), []int32{id("a"), firstByte + 'a'}, []int32{unused, m.size - 1}},
	} {
		allowed := m.checkMask(t, m.start(c.expr), name)
		for _, id := range slices.Concat(c.yes, c.no) {
			if slices.Contains(allowed, id) != slices.Contains(c.yes, id) {
				t.Errorf("%s: token %d", name, id)
			}
		}
	}

	// An added token is both its text and itself.
	for _, next := range []string{"1", "2"} {
		at := m.start(Or(Seq(Token(added), Text("1")), Text("ab2")))
		if at.Take(added) != nil || at.TakeText(next) != nil || !at.Complete() {
			t.Errorf("%s does not follow the added token", next)
		}
	}

	g := must(m.compile(Or(Text("a"), Text(" b"))))
	for opens, want := range map[bool][]string{false: {"<0x20>", "<0x61>", "▁", "a"}, true: {"<0x20>", "<0x61>", "▁", "▁a", "a"}} {
		var got []string
		for _, id := range m.checkMask(t, g.Start(opens), opens) {
			got = append(got, first(m.tok.Token(id)))
		}
		if !slices.Equal(got, want) {
			t.Errorf("opening %v: got %q, want %q", opens, got, want)
		}
	}
}

func TestFailuresLeaveAMatcherWhereItWas(t *testing.T) {
	at := newModel().start(Text("é!"))
	modeltest.WantError(t, at.TakeText("éx"), "does not fit")
	modeltest.WantError(t, at.Take(eos), "token 0")
	_, err := at.Allow(make([]uint32, 1))
	modeltest.WantError(t, err, "1 words")
	if at.TakeText("é!") != nil || at.Take(eos) != nil || !at.Complete() {
		t.Error("the matcher moved")
	}
}

func TestMultipleOf(t *testing.T) {
	for _, n := range []uint32{1, 3, 10, 64, 997} {
		matches := matcherOf(MultipleOf(n))
		for value := range uint32(2100) {
			if matches(strconv.Itoa(int(value))) != (value%n == 0) {
				t.Fatalf("%d of %d", value, n)
			}
		}
	}
	if !must(Matches(MultipleOf(4294967291), "12884901873")) || must(Matches(MultipleOf(5), "")) {
		t.Error("wrong at the edges")
	}
}

func TestIsEmpty(t *testing.T) {
	upTo := func(n int) *Expr { return Repeat(Chars(anyChar), 0, n) }
	for i, c := range []struct {
		expr *Expr
		want bool
	}{
		{And(pattern(`\d+é{5}`), upTo(5)), true},
		{And(pattern(`\d+é{5}`), upTo(6)), false},
		{And(pattern(`a*b`), pattern(`a*c`), upTo(1_000_000)), true},
		{And(pattern(`(aa)*`), pattern(`a(aa)*`)), true},
		{And(pattern(`[a-z]+@[a-z]+`), Repeat(Chars(anyChar), 3000, 1_000_000)), false},
		{Except(upTo(1_000_000), pattern(`(?s).{0,2}|.*[^z].*`)), false},
		{Except(pattern(`a|b`), pattern(`[ab]`)), true},
		{Seq(Text("x"), Repeat(Except(pattern(`a+`), pattern(`a*`)), 1, 2)), true},
		{And(MultipleOf(1_000_000_000), pattern(`[1-9]\d{0,9}`)), false},
		{And(MultipleOf(1000), pattern(`[1-9]\d{0,2}`)), true},
		{Text("\xff"), true},
	} {
		if got, err := IsEmpty(c.expr); got != c.want || err != nil {
			t.Errorf("case %d: got %v, %v", i, got, err)
		}
	}
}

func TestLargeAndDeep(t *testing.T) {
	m := newModel()
	// Each level can be read in two ways, which only its end tells apart.
	a, b, gap := Rule(), Rule(), Lexeme(pattern(` ?`))
	a.Define(Seq(Text("["), gap, Optional(Or(a, b)), Text("]")))
	b.Define(Seq(Text("["), gap, Repeat(Or(b, a), 0, 2), Text(")")))
	for name, c := range map[string]struct {
		expr    *Expr
		yes, no string
	}{
		"deep":      {anyValue(), strings.Repeat("[", 5000) + strings.Repeat("]", 5000), strings.Repeat("[", 5000) + strings.Repeat("]", 4999)},
		"ambiguous": {Or(a, b), strings.Repeat("[", 300) + strings.Repeat("])", 150), strings.Repeat("[", 300) + strings.Repeat(")", 301)},
		"items":     {listOf("[", anyValue(), "]", 9999), "[0" + strings.Repeat(",0", 9999) + "]", "[0" + strings.Repeat(",0", 10_000) + "]"},
		"counts":    {pattern(`(\w+ ?){1,200}`), strings.Repeat("word ", 200), strings.Repeat("word ", 201)},
	} {
		for _, text := range []string{c.yes, c.no} {
			at := m.start(c.expr)
			half := len(text) / 2
			if err := at.TakeText(text[:half]); err != nil {
				t.Fatalf("%s: %v", name, err)
			}
			m.checkMask(t, at, name)
			if err := at.TakeText(text[half:]); errors.Is(err, ErrLimit) || (err == nil && at.Complete()) != (text == c.yes) {
				t.Errorf("%s: %v, complete %v", name, err, at.Complete())
			}
		}
	}
}

func TestWarmMasksDoNotAllocate(t *testing.T) {
	m := newModel(wordy()...)
	g, mask := must(m.compile(anyValue())), make([]uint32, m.size/32+1)
	inString := g.Start(false)
	if err := inString.TakeText(`{"a":["b`); err != nil {
		t.Fatal(err)
	}
	for _, at := range []*Matcher{g.Start(true), inString} {
		if n := testing.AllocsPerRun(10, func() { must(at.Allow(mask)) }); n > 0 {
			t.Errorf("%v allocations", n)
		}
	}
}
