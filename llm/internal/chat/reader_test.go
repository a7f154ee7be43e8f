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
		}
		checkReads(t, r, reply, f.calls, outcome{Calls: f.wantCalls()})
		checkReads(t, r, reply, f.thought+f.calls, outcome{Reasoning: reasoning, Calls: f.wantCalls()})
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
		for n := range ids {
			got := read(t, reply, ids[:n], false)
			if !got.InCall && !(outcome{Calls: got.Calls}).same(outcome{Calls: twoCalls[:len(got.Calls)]}) {
				t.Errorf("after %d tokens: %+v", n, got)
			}
		}
	})
}

func call(name, arguments string) []Call { return []Call{{Name: name, Arguments: arguments}} }

func TestReadsWhatModelsWrite(t *testing.T) {
	const same = "the answer, as text"
	for _, c := range []struct {
		family, answer string
		want           outcome
	}{
		{"hermes", "Use <tool_call> tags.", outcome{Text: same}},
		{"hermes", "a <tool_cal", outcome{Text: same}},
		{"hermes", `<tool_call>{"city": "Oslo"}</tool_call>`, outcome{Text: same}},
		{"hermes", `<tool_call>{"name": "weather", "city": "Oslo"}</tool_call>`, outcome{Text: same}},
		{"hermes", `<tool_call>{"name": "weather", "arguments": [1]}</tool_call>`, outcome{Text: same}},
		{"hermes", `<tool_call>{"arguments": {"a": 1}, "name": "new"}</tool_call>`, outcome{Calls: call("new", `{"a": 1}`)}},
		{"hermes", `<tool_call>{"name": "f", "arguments": "{\"a\": 1}"}</tool_call>`, outcome{Calls: call("f", `{"a": 1}`)}},
		{"hermes", `<tool_call>{"name": "clock"}`, outcome{Calls: call("clock", `{}`)}},
		{"hermes", `<tool_call>{"name": "f", "arguments": {"a": 1}` + "\n</tool_call>", outcome{Calls: call("f", `{"a": 1}`)}},
		{"hermes", `<tool_call>{'name': 'f', 'arguments': {'a': 'it\'s "\x41\d"', b: [True, None,], "c": "` + "\n" + `",}}</tool_call>`,
			outcome{Calls: call("f", `{"a": "it's \"A\\d\"", "b": [true, null], "c": "\n"}`)}},
		{"hermes", `<tool_call>{"name": "f", "arguments": {"a": "</tool_call>"}}</tool_call>`, outcome{Calls: call("f", `{"a": "</tool_call>"}`)}},
		{"hermes", `<tool_call>{"name": "f", "arguments": {"a": 1 + 2}}</tool_call>`, outcome{Calls: call("f", `{"a": 1 + 2}}`)}},
		{"hermes", `<tool_call>{"name": "f", "arguments": {"a": "b`, outcome{Calls: call("f", `{"a": "b`), InCall: true}},
		{"hermes", "A.\n<tool_call> <tool_call>" + clockJSON + "</tool_call>\n\nB.", outcome{Text: "A.\n<tool_call>\nB.", Calls: twoCalls[1:]}},
		{"hermes", "\n<think>\n\n</think>\n\n    code", outcome{Text: "    code"}},
		{"list", "<tool_call>[]</tool_call>", outcome{Text: same}},
		{"list", "<tool_call>[\n" + weatherJSON + ",\n" + clockJSON + ",\n]</tool_call>", outcome{Calls: twoCalls}},
		{"list", "<think>a</think>b", outcome{Reasoning: "a", Text: "b"}},
		{"list", "<thin", outcome{Text: same}},
		{"list", "[\n" + weatherJSON + ",\n" + clockJSON + "\n]", outcome{Calls: twoCalls}},
		{"hermes", "{\n  \"name\": \"clock\",\n  \"arguments\": {}\n}", outcome{Calls: twoCalls[1:]}},
		{"hermes", "```json\n" + weatherJSON + "\n```\n\n```\n" + clockJSON + "\n```\nSo.", outcome{Text: "So.", Calls: twoCalls}},
		{"hermes", "Like this: " + clockJSON, outcome{Text: same}},
		{"hermes", "```json\n" + `{"name": "clocks", "arguments": {}}` + "\n```", outcome{Text: same}},
		{"hermes", `{"name": "clock", "description": "Now.", "parameters": {}}`, outcome{Text: same}},
		{"hermes", ` {"name": "clock"}`, outcome{Text: same}},
		{"hermes", "<tool_call>\n{" + clockJSON + "}\n</tool_call>", outcome{Calls: twoCalls[1:]}},
		{"hermes", `<tool_call>{"name": "f", "arguments": {"a": ["b"` + "\n</tool_call>", outcome{Calls: call("f", `{"a": ["b"]}`)}},
		{"mistral", "[TOOL_CALLS]" + clockJSON, outcome{Calls: twoCalls[1:]}},
		{"gemma", "<|channel><|channel>thought<channel|>A<channel|>", outcome{Text: "A"}},
		{"gemma", "<|channel>thought\nb<channel|>call:clock{}", outcome{Reasoning: "b", Calls: twoCalls[1:]}},
		{"gemma", "<|tool_call>:f{a:1<tool_call|>", outcome{Calls: call("f", `{"a": 1}`)}},
		{"gemma", "call:clock tomorrow", outcome{Text: same}},
		{"qwen-xml", "<tool_call>\n<function=f>\n<parameter=a>\nb\n<parameter=c>\n2\n</function>\n</tool_call>", outcome{Calls: call("f", `{"a": "b", "c": 2}`)}},
		{"qwen-xml", "<tool_call>\n<function=f>\n<parameter=a>\n</parameter>\n</tool_call>", outcome{Calls: call("f", `{"a": ""}`)}},
		{"harmony", "<|channel|>commentary to=assistant<|channel|>analysis<|message|>a<|end|><|start|>assistant<|channel|>final <|constrain|>json<|message|>{}",
			outcome{Reasoning: "a", Text: "{}"}},
		{"harmony", "<|channel|>commentary to=functions.clock<|channel|>commentary<|constrain|>json<|message|>{}", outcome{Calls: twoCalls[1:]}},
		{"granite", "<tool_call>[" + clockJSON + "}]", outcome{Calls: twoCalls[1:]}},
		{"llama", `{"name": "Bob", "parameters": {}}`, outcome{Text: same}},
		{"llama", `{"name": "clock", "age": 3}`, outcome{Text: same}},
		{"llama", `<|python_tag|>print(1)`, outcome{Text: same}},
		{"llama", `<|python_tag|>` + weatherJSON + "; " + clockJSON, outcome{Calls: twoCalls}},
		{"llama", `{"type": "function", "name": "clock", "parameters": {}}`, outcome{Calls: twoCalls[1:]}},
		{"mistral", `[TOOL_CALLS]weather[ARGS]Oslo`, outcome{Text: same}},
		{"gemma", `<|tool_call>call:f{a b:{<|"|>c:<|"|>:None},d:<|"|>\n,}<|"|>,e:-1e-07}<tool_call|>`,
			outcome{Calls: call("f", `{"a b": {"c:": null}, "d": "\\n,}", "e": -1e-7}`)}},
		{"gemma", "A<|channel>thought\nb<channel|> C", outcome{Text: "A C", Reasoning: "b"}},
		{"lfm2", `<|tool_call_start|>[f(a='it's, (b)', c={"d": true}, e=['x\n', None],)]<|tool_call_end|>Wait.`,
			outcome{Text: "Wait.", Calls: call("f", `{"a": "it's, (b)", "c": {"d": true}, "e": ["x\n", null]}`)}},
		{"lfm2", `<|tool_call_start|>[f("Oslo")]<|tool_call_end|>`, outcome{Calls: call("f", `{"Oslo")]`)}},
		{"qwen-xml", "<tool_call><function=weather><parameter=city>12</parameter><parameter=days>True</parameter></function></tool_call>",
			outcome{Calls: call("weather", `{"city": "12", "days": true}`)}},
		{"qwen-xml", "<tool_call>\n<function=weather>\n<parameter=city>\n a</parameter>b\n\n</parameter>\n<parameter=x>\ny</parameter>\n</function>",
			outcome{Calls: call("weather", `{"city": " a</parameter>b\n", "x": "y"}`)}},
		{"qwen-xml", "So.\n\n<function=clock>\n</function>\n</tool_call>", outcome{Text: "So.", Calls: twoCalls[1:]}},
		{"harmony", " to=functions.clock<|channel|>commentary json<|message|>{}", outcome{Calls: twoCalls[1:]}},
		{"harmony", "<|channel|>commentary<|message|>Wait.<|end|><|start|>assistant to=functions.clock<|channel|>analysis<|message|>{}",
			outcome{Text: "Wait.", Calls: twoCalls[1:]}},
		{"harmony", "<|channel|>analysis to=python code<|message|>print(1)", outcome{Text: same}},
		{"harmony", "<|channel|>analysis<|message|>a<|end|><|start|>assistant<|channel|>analysis<|message|>b", outcome{Reasoning: "a\n\nb"}},
		{"harmony", "<|channel|>final<|message|>analysis", outcome{Text: "analysis"}},
		{"harmony", "Yes.", outcome{Text: same}},
	} {
		if c.want.Text == same {
			c.want.Text = c.answer
		}
		for _, kind := range markerKinds {
			r := families[c.family].rig(kind)
			checkReads(t, r, r.reply(Options{Tools: twoTools}, Rules{}), c.answer, c.want)
		}
	}
}

func TestMarkersOutOfPlaceAreText(t *testing.T) {
	r := families["hermes"].rig(asAdded)
	reply := r.reply(Options{Tools: twoTools}, Rules{})
	checkReads(t, r, reply, "<think>a <tool_call>"+clockJSON+"</think>b", outcome{Reasoning: "a <tool_call>" + clockJSON, Text: "b"})
	checkReads(t, r, reply, "Say <think>a</think>.", outcome{Text: "Say <think>a</think>."})
}

func TestCallInAThoughtThatIsNeverClosed(t *testing.T) {
	eachFamily(t, func(t *testing.T, f family, r rig) {
		reply := r.reply(Options{Tools: twoTools}, Rules{})
		if f.thought == "" || reply.headed() {
			return
		}
		open := f.thought[:strings.Index(f.thought, ".")+1]
		checkReads(t, r, reply, open+f.calls, outcome{Reasoning: "Hm.", Calls: twoCalls})
		if got := read(t, reply, r.ids(open+f.calls), false); got.Calls != nil || !strings.Contains(got.Reasoning, "clock") {
			t.Errorf("a thought that was cut off reads as %+v", got)
		}
		if got := read(t, r.reply(Options{Tools: twoTools}, Rules{Inline: true}), r.ids(open+f.calls), true); !strings.Contains(got.Text, thinkClose) {
			t.Errorf("an inline thought is left open: %q", got.Text)
		}

		strict := r.reply(Options{Tools: strictTools()}, Rules{})
		if !strict.calls.endsThought {
			if got := read(t, strict, r.ids(open+f.calls), true); got.Calls != nil {
				t.Errorf("no grammar held %+v", got.Calls)
			}
			return
		}
		for _, held := range []*Reply{strict, r.reply(Options{Tools: twoTools}, Rules{MustCall: true})} {
			checkReads(t, r, held, open+f.calls, outcome{Reasoning: "Hm.", Calls: twoCalls})
			checkAllowed(t, r, held, open+f.calls)
			checkRefused(t, r, held, open+strings.Replace(f.calls, "2]", "4]", 1))
		}
	})
}

func TestCallWithNoMarkerIsTextWhenCallsAreHeld(t *testing.T) {
	r := families["hermes"].rig(asAdded)
	checkReads(t, r, r.reply(Options{Tools: strictTools()}, Rules{}), clockJSON, outcome{Text: clockJSON})
	checkAllowed(t, r, r.reply(Options{Tools: twoTools}, Rules{NoCalls: true}), clockJSON)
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
func checkAnyAnswer(t *testing.T, r rig, answer string, split int) {
	t.Helper()
	reply, ids := r.reply(Options{Tools: twoTools}, Rules{}), r.ids(strings.ToValidUTF8(answer, ""))
	got := read(t, reply, ids, true)
	if other := readSplit(t, reply, ids, split); !got.same(other) {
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
		random := rand.New(rand.NewPCG(1, 2))
		pieces := slices.Concat(strings.Fields(f.markers), strings.Split(`§ { } [ ] " ' \ , : = ( ) > 1`, " "), []string{" ", "\n", f.calls})
		for range 60 {
			answer := f.thought + f.calls
			for range 1 + random.IntN(3) {
				at := random.IntN(len(answer) + 1)
				answer = answer[:at] + pieces[random.IntN(len(pieces))] + answer[min(at+random.IntN(4), len(answer)):]
			}
			checkAnyAnswer(t, r, strings.ToValidUTF8(answer, ""), random.IntN(len(answer)))
		}
	})
}

func FuzzReader(f *testing.F) {
	var rigs []rig
	for _, format := range callFormats {
		for _, kind := range markerKinds {
			family := families[format.name]
			f.Add(uint8(len(rigs)), family.thought+family.calls, uint8(20))
			rigs = append(rigs, family.rig(kind))
		}
	}
	f.Fuzz(func(t *testing.T, which uint8, answer string, split uint8) {
		answer = strings.NewReplacer("</s>", "", "▁", "").Replace(strings.ToValidUTF8(answer, ""))
		checkAnyAnswer(t, rigs[int(which)%len(rigs)], answer, int(split))
	})
}
