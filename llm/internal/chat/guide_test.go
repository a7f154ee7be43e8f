package chat

import (
	"encoding/json"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/weft/weft/llm/internal/grammar"
	"github.com/weft/weft/llm/internal/grammar/schema"
	"github.com/weft/weft/tokenizer"
)

// allowed returns the tokens that a guide allows next, and whether it restricts them.
func allowed(t *testing.T, g *Guide) (ids []int32, restricted bool) {
	t.Helper()
	size := g.reply.vocabulary.Size()
	mask := slices.Repeat([]uint32{0x5555_5555}, (size+31)/32) // what an earlier step left there
	restricted, err := g.Allow(mask)
	if err != nil {
		t.Fatal(err)
	}
	for id := range int32(size) {
		if !restricted || mask[id/32]>>(id%32)&1 == 1 {
			ids = append(ids, id)
		}
	}
	return ids, restricted
}

// play gives a guide some tokens, and returns how many of them it allowed.
func play(t *testing.T, g *Guide, ids []int32) int {
	t.Helper()
	for i, id := range ids {
		if next, _ := allowed(t, g); !slices.Contains(next, id) {
			return i
		}
		if slices.Contains(g.reply.vocabulary.StopIDs(), id) {
			continue
		}
		if err := g.Take(id); err != nil {
			t.Fatalf("token %d was allowed, but: %v", i, err)
		}
	}
	return len(ids)
}

func (r rig) withEnd(answer string) []int32 { return append(r.ids(answer), r.vocabulary.StopIDs()[0]) }

func checkAllowed(t *testing.T, r rig, reply *Reply, answer string) {
	t.Helper()
	ids := r.withEnd(answer)
	if n := play(t, reply.NewGuide(), ids); n < len(ids) {
		t.Errorf("%q is refused at token %d of %d, %q", answer, n, len(ids), r.vocabulary.Bytes(ids[n]))
	}
}

func checkRefused(t *testing.T, r rig, reply *Reply, answer string) {
	t.Helper()
	if ids := r.withEnd(answer); play(t, reply.NewGuide(), ids) == len(ids) {
		t.Errorf("%q is allowed", answer)
	}
}

func (r rig) schema(text string) *grammar.Grammar {
	return must(r.grammars().Get(text, func() (*grammar.Expr, error) { return schema.Compile([]byte(text), schema.Syntax{}) }))
}

func (r rig) pattern(source string) *grammar.Grammar {
	return must(r.grammars().Get(source, func() (*grammar.Expr, error) { return grammar.Pattern(source, grammar.PatternOptions{}) }))
}

func strictTools() []Tool {
	tools := slices.Clone(twoTools)
	tools[0].Strict, tools[1].Strict = true, true
	return tools
}

func TestGuideHoldsCalls(t *testing.T) {
	eachFamily(t, func(t *testing.T, f family, r rig) {
		text, badValue := f.thought+f.lead+"No.", strings.Replace(f.calls, "2]", "4]", 1)
		badName := strings.Replace(f.calls, "weather", "wealth", 1)

		forced := r.reply(Options{Tools: twoTools}, Rules{MustCall: true})
		checkAllowed(t, r, forced, f.calls)
		checkAllowed(t, r, forced, f.thought+f.calls)
		for _, answer := range []string{"", f.thought, text, badValue, badName} {
			checkRefused(t, r, forced, answer)
		}
		checkRefused(t, r, r.reply(Options{Tools: twoTools}, Rules{Only: "clock"}), f.calls)

		strict := r.reply(Options{Tools: strictTools()}, Rules{})
		checkAllowed(t, r, strict, text)
		checkAllowed(t, r, strict, f.thought+f.calls)
		checkRefused(t, r, strict, f.thought+badValue)
		if strict.calls != llamaFormat { // for which it is no call
			checkRefused(t, r, strict, badName)
		}

		single := r.reply(Options{Tools: twoTools}, Rules{Single: true})
		if len(f.wantCalls()) > 1 {
			checkRefused(t, r, single, f.calls)
			checkAllowed(t, r, r.reply(Options{Tools: []Tool{twoTools[0], strictTools()[1]}}, Rules{}), badValue)
		} else {
			checkAllowed(t, r, single, badValue)
		}

		none := r.reply(Options{Tools: twoTools}, Rules{NoCalls: true})
		checkAllowed(t, r, none, text)
		checkRefused(t, r, none, f.thought+f.calls)

		either := r.reply(Options{Tools: twoTools}, Rules{Answer: r.pattern(`Yes\.`)})
		checkAllowed(t, r, either, f.thought+f.calls)
		checkAllowed(t, r, either, f.thought+f.lead+"Yes.")
		checkRefused(t, r, either, text)
		checkRefused(t, r, either, f.lead+"Yes."+f.calls)
	})
}

func TestFreeTextCostsNothing(t *testing.T) {
	for name, f := range families {
		r := f.rig(asSpecial)
		g := r.reply(Options{Tools: strictTools()}, Rules{}).NewGuide()
		play(t, g, r.ids(f.thought+f.lead))
		for _, id := range r.ids("Some words.") {
			if _, restricted := allowed(t, g); restricted {
				t.Errorf("%s: text is restricted", name)
			}
			must(0, g.Take(id))
		}
	}
}

func TestTokenThatRunsPastAMarker(t *testing.T) {
	r := families["list"].rig(asText)
	thinker := families["hermes"].rig(asText)
	for _, c := range []struct {
		rig                   rig
		reply                 *Reply
		before, token, suffix string
	}{
		{r, r.reply(Options{Tools: strictTools()}, Rules{}), "So <tool_call", ">[", clockJSON + "]</tool_call>"},
		{thinker, thinker.reply(Options{}, Rules{Answer: thinker.schema(`{"type": "object"}`)}), "<think>a</think", ">{", "}"},
	} {
		g := c.reply.NewGuide()
		play(t, g, c.rig.ids(c.before))
		good, _ := c.rig.vocabulary.ID(c.token)
		bad, _ := c.rig.vocabulary.ID(">x")
		if next, _ := allowed(t, g); slices.Contains(next, bad) {
			t.Errorf("after %q, >x is allowed", c.before)
		}
		if ids := append([]int32{good}, c.rig.withEnd(c.suffix)...); play(t, g, ids) < len(ids) {
			t.Errorf("after %q, %q is not allowed", c.before, c.token+c.suffix)
		}
	}
}

// walk draws an answer under a guide. It leans to a script, so that it gets into thoughts and calls, and out again.
func walk(t *testing.T, r rig, reply *Reply, random *rand.Rand, script string) (ids []int32, ended bool) {
	t.Helper()
	g, lines, noise := reply.NewGuide(), r.ids(script), 2+random.IntN(40)
	var closers []int32
	for _, text := range []string{`"`, "}", "]", ")", gemmaQuote, "\n", "<", "/"} {
		closers = append(closers, r.ids(text)[0])
	}
	for range 400 {
		next, _ := allowed(t, g)
		id := next[random.IntN(len(next))]
		closer := closers[random.IntN(len(closers))]
		switch word := next[random.IntN(min(len(next), len(words)))]; {
		case random.IntN(noise) == 0:
			id = word
		case len(lines) > 0 && slices.Contains(next, lines[0]):
			id, lines = lines[0], lines[1:]
		case next[0] == endOfTurn:
			id = endOfTurn
		case slices.Contains(next, closer):
			id = closer
		}
		if slices.Contains(r.vocabulary.StopIDs(), id) {
			return ids, id == endOfTurn
		}
		if err := g.Take(id); err != nil {
			t.Fatalf("%q was allowed after %+v, but: %v", r.vocabulary.Bytes(id), read(t, reply, ids, false), err)
		}
		ids = append(ids, id)
	}
	return ids, false
}

func fits(schemaText, value string) bool {
	var (
		s        jsonschema.Schema
		instance any
	)
	must(0, json.Unmarshal([]byte(schemaText), &s))
	return json.Unmarshal([]byte(value), &instance) == nil && must(s.Resolve(nil)).Validate(instance) == nil
}

func TestRandomWalksKeepToTheRules(t *testing.T) {
	const answerSchema = `{"type": "object", "properties": {"name": {"type": "string", "maxLength": 30}}, "additionalProperties": false}`
	schemas := map[string]string{"weather": string(twoTools[0].Parameters), "clock": `{"type": "object", "maxProperties": 0}`}
	eachFamily(t, func(t *testing.T, f family, r rig) {
		random, finished := rand.New(rand.NewPCG(3, 4)), 0
		for _, rules := range []Rules{{MustCall: true, Budget: 9}, {Only: "weather", Budget: 9}, {}, {Single: true}, {NoCalls: true}, {Answer: r.schema(answerSchema), Budget: 9}} {
			reply := r.reply(Options{Tools: strictTools()}, rules)
			for _, script := range []string{f.calls, f.thought + f.calls, f.thought[:strings.Index(f.thought, ".")+1] + f.calls, f.thought + f.lead + `{"name": "<tool_call></think>"}`} {
				ids, ended := walk(t, r, reply, random, script)
				if !ended {
					continue
				}
				finished++
				got, rules := read(t, reply, ids, true), reply.rules
				wrong := got.InCall || rules.MustCall && (got.Calls == nil || got.Text != "") || rules.NoCalls && got.Calls != nil || rules.Single && len(got.Calls) > 1
				for _, c := range got.Calls {
					wrong = wrong || schemas[c.Name] == "" || !fits(schemas[c.Name], c.Arguments) || rules.Only != "" && c.Name != rules.Only
				}
				if rules.Answer != nil {
					wrong = wrong || got.Calls == nil && !fits(answerSchema, got.Text) || got.Calls != nil && got.Text != ""
				}
				if wrong {
					t.Errorf("under %+v, %q reads as %+v", rules, r.vocabulary.Decode(ids, tokenizer.DecodeOptions{}), got)
				}
			}
		}
		if finished < 9 {
			t.Errorf("only %d walks finished", finished)
		}
	})
}

func TestAnswerIsWhatTheGrammarMatched(t *testing.T) {
	eachFamily(t, func(t *testing.T, f family, r rig) {
		if f.thought == "" {
			return
		}
		for pattern, text := range map[string]string{`"[^"]*" `: `"<tool_call> </think> [THINK]" `, ` a`: " a"} {
			if len(r.reply(Options{Tools: twoTools}, Rules{}).specials) > 0 && text != " a" {
				continue // these would be encoded as special tokens
			}
			reply := r.reply(Options{Tools: twoTools}, Rules{Answer: r.pattern(pattern)})
			checkAllowed(t, r, reply, f.thought+f.lead+text)
			checkReads(t, r, reply, f.thought+f.lead+text, outcome{Reasoning: "Hm.", Text: text})
			checkRefused(t, r, reply, f.thought[:strings.Index(f.thought, ".")])
		}
	})
	r := families["hermes"].rig(asAdded)
	checkReads(t, r, r.reply(Options{}, Rules{Answer: r.pattern(`\n+a`)}), "<think>b</think>\n\na", outcome{Reasoning: "b", Text: "\n\na"})
	r = families["list"].rig(asText)
	checkRefused(t, r, r.reply(Options{}, Rules{Answer: r.pattern(`a`)}), "<think></think>a")
	checkReads(t, r, r.reply(Options{}, Rules{Answer: r.pattern(`.*`)}), "<think>a</think>", outcome{Text: "<think>a</think>"})
}

// forced returns the tokens that a guide leaves no choice about, to the end of a thought.
func forced(t *testing.T, g *Guide) (ids []int32) {
	for next, _ := allowed(t, g); len(next) == 1 && g.parser.place == inThought; next, _ = allowed(t, g) {
		must(0, g.Take(next[0]))
		ids = append(ids, next[0])
	}
	return ids
}

func TestBudgetEndsTheThought(t *testing.T) {
	eachFamily(t, func(t *testing.T, f family, r rig) {
		reply := r.reply(Options{}, Rules{Budget: 4})
		if reply.Guided() != (f.thought != "") {
			t.Fatalf("guided is %t", reply.Guided())
		}
		if f.thought == "" {
			return
		}
		opening := strings.Join(reply.thought.open, "")
		g, ids := reply.NewGuide(), r.ids(opening+"abc🦙d")
		if n := play(t, g, ids); n != len(ids)-1 {
			t.Fatalf("%d of %d tokens are allowed, want all but the last", n, len(ids))
		}
		ids = slices.Concat(ids[:len(ids)-1], forced(t, g))
		rest := r.withEnd(f.lead + "Yes.")
		if n := play(t, g, rest); n < len(rest) {
			t.Errorf("the answer is refused at token %d", n)
		}
		if got := read(t, reply, append(ids, rest...), true); !got.same(outcome{Reasoning: "abc🦙", Text: "Yes."}) {
			t.Errorf("got %+v", got)
		}
	})
}

func TestRulesAreChecked(t *testing.T) {
	r := families["hermes"].rig(asAdded)
	odd := Tool{Name: "odd", Parameters: []byte(`{"properties": {"a": {"type": "array", "uniqueItems": true}}}`)}
	for want, c := range map[string]struct {
		tools []Tool
		rules Rules
	}{
		`tool "odd".*uniqueItems`: {[]Tool{odd}, Rules{MustCall: true}},
		`"other", is not among`:   {twoTools, Rules{Only: "other"}},
		"there are no tools":      {nil, Rules{MustCall: true}},
		"required and forbidden":  {twoTools, Rules{MustCall: true, NoCalls: true}},
	} {
		_, err := must(r.Prompt(hello, Options{Tools: c.tools})).Reply(c.rules, r.grammars)
		wantError(t, err, want)
	}
	if _, err := must(r.Prompt(hello, Options{Tools: []Tool{odd, twoTools[0]}})).Reply(Rules{Only: "weather"}, r.grammars); err != nil {
		t.Errorf("a tool that cannot be called is compiled: %v", err)
	}
	must(must(r.Prompt(hello, Options{Tools: twoTools})).Reply(Rules{Budget: 1, NoCalls: true}, nil)) // needs no grammar
}
