package chat

import (
	"encoding/json"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/weft/weft/tokenizer"
)

func TestEveryFormatHasAFamily(t *testing.T) {
	for _, format := range callFormats {
		if got := families[format.name].rig(asSpecial).toolStyle().format; got != format {
			t.Errorf("the template of %s is taken for %s", format.name, got.name)
		}
	}
}

func TestReadsEveryFormat(t *testing.T) {
	eachFamily(t, func(t *testing.T, f family, r rig) {
		reply, reasoning := r.reply(Options{Tools: twoTools}, Rules{}), ""
		if f.thought != "" {
			reasoning = "Hm."
			checkReads(t, r, reply, f.thought+f.calls, outcome{Reasoning: reasoning, Calls: f.wantCalls()})
		}
		checkReads(t, r, reply, f.calls, outcome{Calls: f.wantCalls()})
		checkReads(t, r, reply, f.thought+f.lead+"Yes, é.\n", outcome{Reasoning: reasoning, Text: "Yes, é.\n"})
		checkReads(t, r, reply, f.lead+" a < b [c] {d}\n", outcome{Text: " a < b [c] {d}\n"})
		if reply.calls != llamaFormat && !reply.headed() {
			checkReads(t, r, reply, "Wait.\n\n"+f.calls+"\n", outcome{Text: "Wait.", Calls: f.wantCalls()})
		}
		if reply.Guided() {
			t.Error("nothing needs holding, but the reply is guided")
		}
	})
}

func TestWithoutToolsNothingIsACall(t *testing.T) {
	eachFamily(t, func(t *testing.T, f family, r rig) {
		ids := r.ids(" " + f.calls + " \n")
		got := read(t, r.reply(Options{}, Rules{}), ids, true)
		if want := r.vocabulary.Decode(ids, tokenizer.DecodeOptions{SkipSpecial: true}); got.Calls != nil || got.Text != want && f.lead == "" {
			t.Errorf("got %+v, want the text %q", got, want)
		}
	})
}

func TestArgumentsAreStreamed(t *testing.T) {
	eachFamily(t, func(t *testing.T, f family, r rig) {
		var o outcome
		reader := r.reply(Options{Tools: twoTools}, Rules{}).NewReader()
		for _, id := range r.ids(f.calls[:strings.Index(f.calls, "ø")]) {
			o.add(t, reader.Next(id))
		}
		if len(o.Calls) != 1 || !strings.HasSuffix(o.Calls[0].Arguments, `"Troms`) {
			t.Errorf("so far there is %+v", o)
		}
		if !o.finish(t, reader, false).InCall {
			t.Error("the answer is not said to end inside a call")
		}
	})
}

func TestCutOffCallsAreWholeOrSaidNotToBe(t *testing.T) {
	eachFamily(t, func(t *testing.T, f family, r rig) {
		reply, ids := r.reply(Options{Tools: twoTools}, Rules{}), r.ids(f.calls)
		forced := r.reply(Options{Tools: twoTools}, Rules{MustCall: true})
		for n := range ids {
			got := read(t, reply, ids[:n], false)
			if !got.InCall && !(outcome{Calls: got.Calls}).same(outcome{Calls: twoCalls[:len(got.Calls)]}) {
				t.Errorf("after %d tokens: %+v", n, got)
			}
			if got.InCall && got.Text != "" || read(t, forced, ids[:n], false).Text != "" {
				t.Errorf("after %d tokens, markup comes out as text", n)
			}
		}
	})
}

func TestSpeltSpecialTokenIsText(t *testing.T) {
	f := families["mistral"]
	r := f.rig(asSpecial)
	ids := must(r.vocabulary.Encode(f.thought+f.calls, tokenizer.EncodeOptions{}))
	if got := read(t, r.reply(Options{Tools: twoTools}, Rules{}), ids, true); !got.same(outcome{Text: f.thought + f.calls}) {
		t.Errorf("got %+v", got)
	}
}

func TestXMLValuesAreTypedByTheSchema(t *testing.T) {
	r := families["qwen-xml"].rig(asAdded)
	for _, c := range []struct{ schema, text, want string }{
		{`{"type": "string"}`, "null", `"null"`},
		{`{"type": "string"}`, `{"a": 1}`, `"{\"a\": 1}"`},
		{`{"type": "string"}`, "", `""`},
		{`{"type": ["integer", "string"]}`, "1", `"1"`},
		{`{"type": ["null", "string"]}`, "None", `null`},
		{`{"anyOf": [{"type": "string"}, {"type": "null"}]}`, "null", `null`},
		{`{"anyOf": [{"type": "string"}, {"type": "null"}]}`, "nulls", `"nulls"`},
		{`{"$ref": "#/$defs/code"}`, "1", `"1"`},
		{`{"type": "boolean"}`, "False", `false`},
		{`{"type": "array"}`, `['a', None]`, `["a", null]`},
		{`{"type": "integer"}`, "1 or 2", `"1 or 2"`},
	} {
		tool := Tool{Name: "f", Parameters: []byte(`{"$defs": {"code": {"enum": ["1"]}}, "properties": {"a": ` + c.schema + `}}`)}
		answer := "<tool_call>\n<function=f>\n<parameter=a>\n" + c.text + "\n</parameter>\n</function>\n</tool_call>"
		checkReads(t, r, r.reply(Options{Tools: []Tool{tool}}, Rules{}), answer, outcome{Calls: call("f", `{"a": `+c.want+`}`)})
	}
}

func TestInlineReasoning(t *testing.T) {
	eachFamily(t, func(t *testing.T, f family, r rig) {
		if f.thought != "" {
			reply := r.reply(Options{}, Rules{Inline: true})
			checkReads(t, r, reply, f.thought+f.lead+"Yes, é.", outcome{Text: reasoned})
			checkReads(t, r, reply, f.thought[:strings.Index(f.thought, ".")], outcome{Text: "<think>\nHm"})
		}
	})
	r := families["gemma"].rig(asSpecial)
	checkReads(t, r, r.reply(Options{}, Rules{Inline: true}), "<|channel>thought\n<channel|>Yes.", outcome{Text: "Yes."})
}

func TestTokensOfReasoningAreCounted(t *testing.T) {
	r, count := families["mistral"].rig(asSpecial), 0
	reader := r.reply(Options{}, Rules{}).NewReader()
	for _, id := range r.ids("[THINK]Hm.[/THINK]Yes.") {
		if reader.Next(id).InThought {
			count++
		}
	}
	if count != 5 {
		t.Errorf("%d tokens count as reasoning, want 5", count)
	}
}

// Whatever a parser held back and copied again for each token would show as memory.
func TestReadingIsLinear(t *testing.T) {
	for _, c := range [][3]string{
		{"hermes", "", " "}, {"hermes", "a", "\n"}, {"hermes", "<think>a", " "}, {"hermes", "<tool_call>", " "}, {"hermes", "", "<tool_call>"},
		{"hermes", `<tool_call>{"arguments": {"a": "`, "a"}, {"hermes", `<tool_call>{"name": "f", "arguments": {"a": `, "["},
		{"qwen-xml", "<tool_call><function=f><parameter=a>", "1"}, {"harmony", "<|channel|>", "a"}, {"lfm2", "<|tool_call_start|>[f(a='", "'"},
	} {
		r := families[c[0]].rig(asText)
		reply := r.reply(Options{Tools: twoTools}, Rules{})
		cost := func(n int) uint64 {
			ids := r.ids(c[1] + strings.Repeat(c[2], n/len(c[2])))
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			reader := reply.NewReader()
			for _, id := range ids {
				reader.Next(id)
			}
			reader.Finish(false)
			runtime.ReadMemStats(&after)
			return after.TotalAlloc - before.TotalAlloc
		}
		if short, long := cost(2000), cost(16000); long > 16*short {
			t.Errorf("%q: %d bytes, and %d for 8 times as much", c, short, long)
		}
	}
}

// checkAnyAnswer checks what holds for every answer, however wrong.
func checkAnyAnswer(t *testing.T, r rig, reply *Reply, answer string, split int) {
	t.Helper()
	ids := r.ids(answer)
	got := read(t, reply, ids, true)
	if other := readSplit(t, reply, spelt(reply, ids), split); !got.same(other) {
		t.Fatalf("%q split at %d:\n%+v, but byte by byte\n%+v", answer, split, other, got)
	}
	if got.Calls == nil && !reply.mayThink() && !strings.Contains(answer, thinkOpen) && len(reply.specials) == 0 && got.Text != r.vocabulary.Decode(ids, tokenizer.DecodeOptions{}) {
		t.Fatalf("%q has no call, but reads as %q", answer, got.Text)
	}
	// A header has no text of its own, and the wrapping of a call may have keys that mean nothing.
	if found := string(must(json.Marshal(got))); !reply.headed() && got.Calls == nil && strings.Count(found, "§") != strings.Count(answer, "§") {
		t.Fatalf("%q loses text: %+v", answer, got)
	}
}

func TestDamagedAnswers(t *testing.T) {
	eachFamily(t, func(t *testing.T, f family, r rig) {
		reply, random := r.reply(Options{Tools: twoTools}, Rules{}), rand.New(rand.NewPCG(1, 2))
		pieces := slices.Concat(strings.Fields(f.markers), strings.Split(`§ { } [ ] " ' \ , : = ( ) > 1`, " "), []string{" ", "\n", f.calls})
		for range 50 {
			answer := f.thought + f.calls
			for range 1 + random.IntN(3) {
				at := random.IntN(len(answer) + 1)
				answer = answer[:at] + pieces[random.IntN(len(pieces))] + answer[min(at+random.IntN(4), len(answer)):]
			}
			checkAnyAnswer(t, r, reply, strings.ToValidUTF8(answer, ""), random.IntN(len(answer)))
		}
	})
}

func FuzzReader(f *testing.F) {
	var all []rig
	for _, format := range callFormats {
		for _, kind := range markerKinds {
			family := families[format.name]
			f.Add(uint8(len(all)), family.thought+family.calls, uint8(20))
			all = append(all, family.rig(kind))
		}
	}
	f.Fuzz(func(t *testing.T, which uint8, answer string, split uint8) {
		answer = strings.NewReplacer("</s>", "", "▁", "").Replace(strings.ToValidUTF8(answer, ""))
		r := all[int(which)%len(all)]
		checkAnyAnswer(t, r, r.reply(Options{Tools: twoTools}, Rules{}), answer, int(split))
	})
}
