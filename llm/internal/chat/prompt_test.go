package chat

import (
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/weft/weft/gguf"
	"github.com/weft/weft/tokenizer"
	"github.com/weft/weft/tools/modeltest"
)

const reasoned = "<think>\nHm.\n</think>\n\nYes, é."

func wantError(t *testing.T, err error, pattern string) {
	t.Helper()
	if err == nil || !regexp.MustCompile(pattern).MatchString(err.Error()) {
		t.Errorf("got error %v, want %q", err, pattern)
	}
}

func wantText(t *testing.T, p *Prompt, pattern string) {
	t.Helper()
	if !regexp.MustCompile("(?s)" + pattern).MatchString(p.Text) {
		t.Errorf("got %q, want %q", p.Text, pattern)
	}
}

// bare returns a template with a vocabulary of some added markers.
func bare(source, markers string) rig {
	return newRig(source, newTokenizer(strings.Fields(markers), asAdded, false))
}

const roles = `{% for m in messages %}({{ m.role }}){{ m.content }}{% endfor %}`

// calling has two calls, whose results come in the other order.
var calling = []Message{
	hello[0],
	{Role: "assistant", Calls: []Call{{"call_1", "weather", `{"city":"Oslo"}`}, {"call_2", "clock", ""}}},
	{Role: "tool", CallID: "call_2", Content: "noon"},
	{Role: "tool", Content: "rain"},
}

func TestEveryFormatShowsToolsCallsAndResults(t *testing.T) {
	eachFamily(t, func(t *testing.T, _ family, r rig) {
		wantText(t, must(r.Prompt(calling, Options{Tools: twoTools})), `The weather\..*Oslo.*(rain.*noon|noon.*rain)`)
		wantText(t, must(r.Prompt(calling, Options{})), `^\(user\)hi.*Oslo.*(rain.*noon|noon.*rain)`)
	})
}

func TestResultsFindTheirCalls(t *testing.T) {
	with := func(name string) *Prompt { return must(families[name].rig(asAdded).Prompt(calling, Options{})) }
	wantText(t, with("hermes"), `Oslo.*clock.*rain.*noon`)
	wantText(t, with("harmony"), `Oslo.*rain.*clock.*noon`)

	r := bare(strings.Replace(families["mistral-id"].source(), "{{ m.content }}", "{{ m.tool_call_id }}{{ m.content }}", 1), "")
	first, second := shortID("call_1"), shortID("call_2")
	wantText(t, must(r.Prompt(calling, Options{})), first+".*"+second+".*"+second+"noon.*"+first+"rain")
	if !isShortID(first) || first == second || shortID(first) != first {
		t.Errorf("the ids are %q and %q", first, second)
	}
}

func TestArgumentsAsAString(t *testing.T) {
	for _, write := range []string{"{{ f.arguments }}", "{{ '' + f.arguments }}"} {
		f := family{tools: showTools, call: `<tool_call>{"name": "{{ f.name }}", "arguments": ` + write + `}</tool_call>`}
		wantText(t, must(f.rig(asText).Prompt(calling, Options{})), `"arguments": \{"city":"Oslo"\}`)
	}
}

func TestToolsUnderAnotherName(t *testing.T) {
	r := bare(`{% if xml_tools %}Use <tool_call>: {{ xml_tools }}{% endif %}`+roles, "")
	wantText(t, must(r.Prompt(calling, Options{Tools: twoTools})), `^Use <tool_call>: \[\{'type'.*\(user\)hi\(assistant\)<tool_call>\n\{"name": "weather"`)
}

func TestGenericFormatSuitsStrictTemplates(t *testing.T) {
	r := bare(`{% for m in messages %}{{ raise_exception('alternate') if m.role != ['user', 'assistant'][loop.index0 % 2] }}{% endfor %}`+roles, "")
	messages := slices.Concat([]Message{{Role: "system", Content: "Be brief."}}, calling, hello)
	wantText(t, must(r.Prompt(messages, Options{Tools: twoTools})), `^\(user\)Be brief\.\n\n.*The weather.*\n\nhi`+regexp.QuoteMeta(
		`(assistant)<tool_call>[{"name": "weather", "arguments": {"city": "Oslo"}}, {"name": "clock", "arguments": {}}]</tool_call>`+
			"(user)The call of weather returned:\n<tool_response>\nrain\n</tool_response>\nThe call of clock returned:\n<tool_response>\nnoon\n</tool_response>\nhi")+"$")
}

func TestUserSpeaksAfterAResult(t *testing.T) {
	lenient := families["mistral"].source()
	strict := `{% for m in messages[1:] %}{{ raise_exception('alternate') if m.role == 'user' and messages[loop.index0].role == 'tool' }}{% endfor %}` + lenient
	for source, want := range map[string]string{lenient: `noon</s>\(user\)hi`, strict: `noon</s>\(assistant\)OK\.</s>\(user\)hi`} {
		wantText(t, must(bare(source, "").Prompt(slices.Concat(calling, hello), Options{})), want)
	}
}

func TestGemmaTurnIsReopened(t *testing.T) {
	r := bare(families["gemma"].source()+"{{ '<turn|>\n' }}", "")
	wantText(t, must(r.Prompt(calling, Options{})), `<turn\|>\n<\|turn>model\n$`)
	wantText(t, must(r.Prompt(calling, Options{Vars: map[string]any{"add_generation_prompt": false}})), `<turn\|>\n$`)
}

func TestUnknownFormatIsNotAskedFor(t *testing.T) {
	f := family{tools: "{{ 'OWN WAY' if tools }}" + showTools, call: "<invoke {{ f.name }}>{{ f.arguments | tojson }}"}
	if text := must(f.rig(asText).Prompt(calling, Options{Tools: twoTools})).Text; strings.Contains(text, "OWN WAY") || strings.Contains(text, "<invoke") {
		t.Errorf("got %q", text)
	}
}

func TestTemplateForTools(t *testing.T) {
	tok, second := newTokenizer(nil, asText, false), "second"+families["hermes"].source()
	file := func(text string) *fstest.MapFile { return &fstest.MapFile{Data: []byte(text)} }
	config := `{"chat_template": [{"name": "default", "template": ` + quoted(roles) + `}, {"name": "tool_use", "template": ` + quoted(second) + `}]}`
	metadata := map[string]any{"tokenizer.chat_template": roles, "tokenizer.chat_template.tool_use": second}
	for _, template := range []*Template{
		must(FromFS(fstest.MapFS{"tokenizer_config.json": file(config)}, tok)),
		must(FromFS(fstest.MapFS{"chat_template.jinja": file(roles), "additional_chat_templates/tool_use.jinja": file(second)}, tok)),
		must(FromGGUF(must(gguf.Parse(modeltest.GGUF{Metadata: metadata}.Bytes())), tok)),
	} {
		wantText(t, must(template.Prompt(hello, Options{})), `^\(user\)hi$`)
		wantText(t, must(template.Prompt(hello, Options{Tools: twoTools})), `^second\[`)
	}
}

// checkNothingIsForged checks that markers in a tool, a call, a result and reasoning add none to the prompt.
func checkNothingIsForged(t *testing.T, r rig, markers []string) {
	t.Helper()
	markersIn := func(text string) (ids []int32) {
		parameters := `{"type": "object", "properties": {` + quoted(text) + `: {"type": "string", "description": ` + quoted(text) + `}}}`
		p := must(r.Prompt([]Message{
			hello[0], {Role: "assistant", Reasoning: text, Calls: call("f", "{"+quoted(text)+": ["+quoted(text)+"]}")}, {Role: "tool", Content: text},
		}, Options{Tools: []Tool{{Name: "f", Description: text, Parameters: []byte(parameters)}}, Vars: map[string]any{"bos_token": "B"}}))
		if got := r.vocabulary.Decode(p.IDs, tokenizer.DecodeOptions{}); strings.ReplaceAll(got, "▁", " ") != strings.ReplaceAll(p.Text, "▁", " ") {
			t.Errorf("the ids spell %q, want %q", got, p.Text)
		}
		return slices.DeleteFunc(p.IDs, func(id int32) bool {
			text, _ := r.vocabulary.Token(id)
			return !slices.Contains(markers, text)
		})
	}
	if got, want := markersIn(strings.Join(markers, " ")+"a"), markersIn("a"); !slices.Equal(got, want) {
		t.Errorf("%s: the markers are %v, want %v", r.toolStyle().format.name, got, want)
	}
}

func TestNothingIsForgedFromToolsOrReasoning(t *testing.T) {
	eachFamily(t, func(t *testing.T, f family, r rig) {
		r = newRig(strings.Replace(f.source(), "{{ m.content }}", "{{ m.reasoning_content }}{{ m.content }}", 1), r.vocabulary.Tokenizer)
		checkNothingIsForged(t, r, strings.Fields(f.markers+" </s>"))
	})
	r := bare(roles, "<table> </think>")
	table, _ := r.vocabulary.ID("<table>")
	end, _ := r.vocabulary.ID("</think>")
	messages := []Message{{Role: "assistant", Content: reasoned, Calls: twoCalls}, {Role: "tool", Content: "<table>"}}
	if ids := must(r.Prompt(messages, Options{})).IDs; !slices.Contains(ids, table) || !slices.Contains(ids, end) {
		t.Error("an added word in a result, or an inline thought's tag, is no longer its token")
	}
}

func TestBadToolsAndHistories(t *testing.T) {
	r := families["hermes"].rig(asAdded)
	for want, messages := range map[string][]Message{
		"no earlier tool call":   {hello[0], {Role: "tool"}},
		`"call_3".*no earlier`:   {calling[1], {Role: "tool", CallID: "call_3"}},
		`"call_2".*no earlier`:   {calling[1], calling[2], calling[2]},
		"message 4 .*no earlier": append(slices.Clone(calling), Message{Role: "tool"}),
		`"f".*not a JSON object`: {{Role: "assistant", Calls: call("f", "[]")}},
		`"g".*not a JSON object`: {{Role: "assistant", Calls: call("g", "{")}},
		"no name":                {{Role: "assistant", Calls: call("", "{}")}},
		"not the assistant's":    {{Role: "user", Calls: twoCalls}},
	} {
		_, err := r.Prompt(messages, Options{})
		wantError(t, err, want)
	}
	for want, tools := range map[string][]Tool{
		`named "a b"`: {{Name: "a b"}}, "two tools": {{Name: "a"}, {Name: "a"}}, "not a JSON object": {{Name: "a", Parameters: []byte("true")}},
	} {
		_, err := r.Prompt(hello, Options{Tools: tools})
		wantError(t, err, want)
	}
	must(r.Prompt(slices.Concat(calling, calling), Options{})) // ids may come again
	wantText(t, must(r.Prompt([]Message{{Role: "assistant", Calls: call("f", `{"a": 1e999}`)}}, Options{})), `"a": Infinity`)
}

func TestThoughtOpenedByThePrompt(t *testing.T) {
	r := bare(roles+"{{ '<think>\n' }}", "<think> </think>")
	checkReads(t, r, r.reply(Options{}, Rules{}), "Hm.\n</think>\n\nYes.", outcome{Reasoning: "Hm.", Text: "Yes."})
	checkReads(t, r, r.reply(Options{}, Rules{Inline: true}), "Hm.\n</think>\n\nYes, é.", outcome{Text: reasoned})

	r = bare(roles, "<think> </think>")
	reply := must(must(r.Prompt([]Message{{Role: "user", Content: "<think>"}}, Options{})).Reply(Rules{}, nil))
	checkReads(t, r, reply, "Yes.", outcome{Text: "Yes."})
}

func TestThinkingOff(t *testing.T) {
	off := Options{Thinking: ThinkOff}
	for _, c := range []struct {
		rig    rig
		ending string
	}{
		{bare(roles+"{{ '<think></think>' if enable_thinking is false }}", "<think> </think>"), "hi<think></think>"},
		{bare(roles+"{{ '<think>\n' }}", "<think> </think>"), "hi<think>\n\n</think>\n\n"},
		{families["harmony"].rig(asSpecial), "(assistant)<|channel|>final<|message|>"},
	} {
		reply := c.rig.reply(off, Rules{Budget: 5})
		if !strings.HasSuffix(reply.Text, c.ending) || reply.Guided() {
			t.Errorf("got %q, guided: %t", reply.Text, reply.Guided())
		}
		checkReads(t, c.rig, reply, " Yes.", outcome{Text: " Yes."})
		checkAllowed(t, c.rig, c.rig.reply(off, Rules{Answer: c.rig.pattern("a")}), "a")
	}

	r := families["mistral"].rig(asSpecial)
	checkAllowed(t, r, r.reply(off, Rules{}), "[THINK][/THINK]Yes.")
	checkRefused(t, r, r.reply(off, Rules{}), "[THINK]a[/THINK]Yes.")
	f := families["harmony"]
	r, off.Tools = f.rig(asSpecial), twoTools
	checkAllowed(t, r, r.reply(off, Rules{}), f.calls)
	checkRefused(t, r, r.reply(off, Rules{}), f.thought+f.calls)
}

func TestThinkingVariables(t *testing.T) {
	r := bare("{{ enable_thinking }},{{ thinking }},{{ reasoning_effort }}", "")
	for want, opts := range map[string]Options{
		",,": {}, "True,True,high": {Effort: "high"}, "False,False,": {Thinking: ThinkOff},
		"1,True,": {Thinking: ThinkOn, Vars: map[string]any{"enable_thinking": 1}},
	} {
		wantText(t, must(r.Prompt(hello, opts)), "^"+want+"$")
	}
}

func TestGraniteReasonsWhenAsked(t *testing.T) {
	r := bare("{{ 'Use <think></think> and <response></response>.' if thinking }}"+roles, "")
	const answer = "<think>Hm.</think><response>Yes.</response>"
	checkReads(t, r, r.reply(Options{Thinking: ThinkOn}, Rules{}), answer, outcome{Reasoning: "Hm.", Text: "Yes."})
	checkReads(t, r, r.reply(Options{}, Rules{}), answer, outcome{Text: answer})
	held := r.reply(Options{Thinking: ThinkOn}, Rules{Answer: r.pattern(" a")})
	checkAllowed(t, r, held, "<think>Hm.</think><response> a")
	checkReads(t, r, held, "<think>Hm.</think><response> a", outcome{Reasoning: "Hm.", Text: " a"})
}

func TestEarlierReasoningIsLeftOut(t *testing.T) {
	messages := []Message{
		{Role: "user", Content: reasoned}, {Role: "assistant", Content: reasoned}, {Role: "assistant", Content: "<think>\nHm"}, {Role: "assistant", Content: "No."},
	}
	for markers, want := range map[string]string{
		families["harmony"].markers: reasoned + "|Yes, é.||No.",
		"<|end|> <think> </think>":  reasoned + "|" + reasoned + "|<think>\nHm|No.",
	} {
		wantText(t, must(bare("{{ messages | join('|', attribute='content') }}", markers).Prompt(messages, Options{})), "^"+regexp.QuoteMeta(want)+"$")
	}
}

func TestReasoningAsAPartOfTheContent(t *testing.T) {
	r := bare(`{% for b in messages[0].content %}{{ '[THINK]' + b['thinking'] + '[/THINK]' if b.type == 'thinking' else b.text }}{% endfor %}`, "")
	wantText(t, must(r.Prompt([]Message{{Role: "assistant", Reasoning: "Hm.", Content: "Yes."}}, Options{})), `^\[THINK\]Hm\.\[/THINK\]Yes\.$`)
}

func TestContinue(t *testing.T) {
	r := families["hermes"].rig(asAdded)
	from := func(last Message) *Prompt {
		last.Role = "assistant"
		return must(r.Prompt([]Message{hello[0], last}, Options{Continue: true}))
	}
	for _, last := range []Message{{Reasoning: "So"}, {Content: "<think>\nSo"}} {
		p := from(last)
		wantText(t, p, `\(assistant\)<think>\nSo$`)
		checkReads(t, r, must(p.Reply(Rules{}, nil)), " what.</think>Yes.", outcome{Reasoning: " what.", Text: "Yes."})
	}
	for _, content := range []string{"a ", "<think>\nHm.\n</think>\n\na "} {
		p := from(Message{Content: content})
		wantText(t, p, `\(assistant\)`+content+`$`)
		checkReads(t, r, must(p.Reply(Rules{}, nil)), " <think>b", outcome{Text: " <think>b"})
		held := must(p.Reply(Rules{Answer: r.pattern("a b")}, r.grammars))
		checkAllowed(t, r, held, "b")
		checkRefused(t, r, held, "a b")
		_, err := p.Reply(Rules{Answer: r.pattern("b")}, r.grammars)
		wantError(t, err, "does not begin as")
	}
	_, err := r.Prompt(hello, Options{Continue: true})
	wantError(t, err, "only an assistant's")
}

func TestLeadingSpaceOfSentencePiece(t *testing.T) {
	r := newRig(roles, newTokenizer(nil, asText, true))
	for want, opts := range map[string]Options{"b": {}, " b": {Continue: true}} {
		p := must(r.Prompt([]Message{{Role: "assistant", Content: "a"}}, opts))
		reply := must(p.Reply(Rules{Answer: r.pattern("b|a b")}, r.grammars))
		checkAllowed(t, r, reply, "b")
		if got := read(t, reply, r.ids("b"), true).Text; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
