package chat

import (
	"strings"
	"testing"
)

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
		checkReads(t, r, strict, open+f.calls, outcome{Reasoning: "Hm.", Calls: twoCalls})
		for _, held := range []*Reply{strict, r.reply(Options{Tools: twoTools}, Rules{MustCall: true})} {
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
