package chat

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/weft/weft/gguf"
	"github.com/weft/weft/llm/internal/grammar"
	"github.com/weft/weft/tokenizer"
	"github.com/weft/weft/tools/modeltest"
)

// A markerKind is what a vocabulary makes of a format's markers. The values are GGUF's types of token.
type markerKind int32

const (
	asText    markerKind = 0
	asSpecial markerKind = 3
	asAdded   markerKind = 4
)

var markerKinds = []markerKind{asSpecial, asAdded, asText}

// endOfTurn is the first token of every vocabulary.
const endOfTurn = 0

// words are tokens that reach over the ends of markers and of the parts of calls.
var words = []string{
	">\n", ">\n\n", ">[", ">x", ">{", ">é", "]{", "]x", `"}`, `"}}`, `":`, `",`, `"x`, "}\n", "}]", "\n\n", "\n<", ".<", "</", "think", "_call",
	"name", "arguments", "parameter", "function", "weather", "city", "note", "é", "<xxxxxxx>",
}

// newTokenizer returns a SentencePiece tokenizer of bytes, words and some markers.
func newTokenizer(markers []string, kind markerKind, prefixSpace bool) *tokenizer.Tokenizer {
	tokens, types := []string{"</s>", "▁"}, []int32{3, 1}
	add := func(kind int32, more ...string) {
		tokens, types = append(tokens, more...), append(types, slices.Repeat([]int32{kind}, len(more))...)
	}
	if kind != asText {
		add(int32(kind), markers...)
	}
	add(1, words...)
	for b := range 256 {
		add(6, fmt.Sprintf("<0x%02X>", b))
	}
	return must(tokenizer.FromGGUF(must(gguf.Parse(modeltest.GGUF{Metadata: map[string]any{
		"tokenizer.ggml.model": "llama", "tokenizer.ggml.tokens": tokens, "tokenizer.ggml.token_type": types,
		"tokenizer.ggml.eos_token_id": endOfTurn, "tokenizer.ggml.add_space_prefix": prefixSpace, "tokenizer.ggml.add_bos_token": false,
	}}.Bytes()))))
}

// A family is a small template of one format, and how its model would write some things.
type family struct {
	markers string
	tools   string // Jinja that shows the tools
	call    string // Jinja that writes call.function as f; empty if the template drops calls
	mention string // the markers of reasoning, which a template must name if the vocabulary does not

	thought string // "Hm." as reasoning
	lead    string // before text
	calls   string // twoCalls, or the first of them
}

const showTools = `{{ tools | tojson if tools }}`

var families = map[string]family{
	"hermes": {
		markers: "<tool_call> </tool_call> <think> </think> <tool_response> </tool_response>", mention: "</think>", tools: showTools,
		call:    `<tool_call>{{ f | tojson }}</tool_call>`,
		thought: "<think>\nHm.\n</think>\n\n",
		calls:   "<tool_call>\n" + weatherJSON + "\n</tool_call>\n<tool_call>\n" + clockJSON + "\n</tool_call>",
	},
	"qwen-xml": {
		markers: "<tool_call> </tool_call> <think> </think>", mention: "</think>", tools: showTools,
		call:    `<tool_call><function={{ f.name }}>{{ f.arguments | tojson }}</function></tool_call>`,
		thought: "<think>\nHm.\n</think>\n\n",
		calls: "<tool_call>\n<function=weather>\n<parameter=city>\nTromsø \"N\"\n</parameter>\n<parameter=days>\n[1, 2]\n</parameter>\n</function>\n</tool_call>\n" +
			"<tool_call>\n<function=clock>\n</function>\n</tool_call>",
	},
	"llama": {
		markers: "<|python_tag|>", tools: showTools,
		call:  `{"name": "{{ f.name }}", "parameters": {{ f.arguments | tojson }}}`,
		calls: strings.Replace(weatherJSON, "arguments", "parameters", 1),
	},
	"mistral-list": {
		markers: "[TOOL_CALLS]", tools: showTools,
		call:  `[TOOL_CALLS][{{ f | tojson }}]{{ call.id }}`,
		calls: "[TOOL_CALLS][" + strings.TrimSuffix(weatherJSON, "}") + `, "id": "a1b2c3d4e"}, ` + clockJSON + "]",
	},
	"mistral-id": {
		markers: "[TOOL_CALLS] [CALL_ID] [ARGS]", tools: showTools,
		call:  `[TOOL_CALLS]{{ f.name }}[CALL_ID]{{ call.id }}[ARGS]{{ f.arguments | tojson }}`,
		calls: "[TOOL_CALLS]weather[CALL_ID]a1b2c3d4e[ARGS]" + weatherArguments + "[TOOL_CALLS]clock[CALL_ID]a1b2c3d4e[ARGS]{}",
	},
	"mistral": {
		markers: "[TOOL_CALLS] [ARGS] [THINK] [/THINK]", mention: "[THINK][/THINK]", tools: showTools,
		call:    `[TOOL_CALLS]{{ f.name }}[ARGS]{{ f.arguments | tojson }}`,
		thought: "[THINK]Hm.[/THINK]",
		calls:   "[TOOL_CALLS]weather[ARGS]" + weatherArguments + "[TOOL_CALLS]clock[ARGS]{}",
	},
	"gemma": {
		markers: `<|tool_call> <tool_call|> <|"|> <|channel> <channel|>`, mention: "<|channel><channel|>", tools: showTools,
		call:    `<|tool_call>call:{{ f.name }}{{ f.arguments | tojson }}<tool_call|>`,
		thought: "<|channel>thought\nHm.\n<channel|>",
		calls:   `<|tool_call>call:weather{city:<|"|>Tromsø "N"<|"|>,days:[1,2]}<tool_call|><|tool_call>call:clock{}<tool_call|>`,
	},
	"harmony": {
		markers: "<|start|> <|channel|> <|constrain|> <|message|> <|end|> <|return|>", mention: "<|channel|><|end|>", tools: showTools,
		call:    `{% if loop.first %} to=functions.{{ f.name }}<|channel|>commentary<|message|>{{ f.arguments | tojson }}{% endif %}`,
		thought: "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant", lead: "<|channel|>final<|message|>",
		calls: "<|channel|>commentary to=functions.weather <|constrain|>json<|message|>" + weatherArguments,
	},
	"granite": {
		markers: "<|tool_call|>", tools: showTools + "{{ 'Use <|tool_call|>.' if tools }}",
		calls: "<|tool_call|>[" + weatherJSON + ", " + clockJSON + "]",
	},
	"lfm2": {
		markers: "<|tool_call_start|> <|tool_call_end|>", tools: "{{ '<|tool_list_start|>' if tools }}" + showTools,
		calls: `<|tool_call_start|>[weather(city="Tromsø \"N\"", days=[1, 2]), clock()]<|tool_call_end|>`,
	},
	"phi": {
		markers: "<|tool_call|> <|/tool_call|>", tools: "{{ messages[0].tools + '<|/tool|>' if messages[0].tools }}",
		calls: "<|tool_call|>[" + weatherJSON + ", " + clockJSON + "]<|/tool_call|>",
	},
	"list": {calls: "<tool_call>[" + weatherJSON + ", " + clockJSON + "]</tool_call>"},
}

const (
	weatherArguments = `{"city": "Tromsø \"N\"", "days": [1, 2]}`
	weatherJSON      = `{"name": "weather", "arguments": ` + weatherArguments + `}`
	clockJSON        = `{"name": "clock", "arguments": {}}`
)

var (
	twoCalls = []Call{{Name: "weather", Arguments: weatherArguments}, {Name: "clock", Arguments: "{}"}}
	twoTools = []Tool{
		{Name: "weather", Description: "The weather.", Parameters: []byte(`{"type": "object", "required": ["city"], "additionalProperties": false, "properties": {
			"city": {"type": "string", "maxLength": 12}, "days": {"type": "array", "items": {"enum": [1, 2, 3]}, "maxItems": 2}}}`)},
		{Name: "clock"},
	}
)

func (f family) wantCalls() []Call {
	if strings.Contains(f.calls, "clock") {
		return twoCalls
	}
	return twoCalls[:1]
}

func (f family) source() string {
	return `{# ` + f.mention + ` #}` + f.tools + `{% for m in messages %}({{ m.role }}){{ m.content }}` +
		`{% for call in m.tool_calls %}{% set f = call.function %}` + f.call + `{% endfor %}</s>{% endfor %}{{ '(assistant)' if add_generation_prompt }}`
}

// A rig is a template with what its tests need.
type rig struct {
	*Template
	grammars func() *grammar.Cache
}

func newRig(source string, tok *tokenizer.Tokenizer) rig {
	return rig{must(New(source, tok)), sync.OnceValue(func() *grammar.Cache { return grammar.NewCache(tok, tok.Size(), []int32{endOfTurn}) })}
}

// rigs saves each test from building the same tokenizers and grammars again.
var rigs = map[string]rig{}

func (f family) rig(kind markerKind) rig {
	key := fmt.Sprint(f, kind)
	if _, ok := rigs[key]; !ok {
		rigs[key] = newRig(f.source(), newTokenizer(strings.Fields(f.markers), kind, false))
	}
	return rigs[key]
}

// eachFamily runs a test for every family and kind of marker.
func eachFamily(t *testing.T, test func(t *testing.T, f family, r rig)) {
	for name, f := range families {
		for _, kind := range markerKinds {
			t.Run(fmt.Sprint(name, "/", kind), func(t *testing.T) { test(t, f, f.rig(kind)) })
		}
	}
}

func (r rig) reply(opts Options, rules Rules) *Reply {
	return must(must(r.Prompt(hello, opts)).Reply(rules, r.grammars))
}

// ids spells a text in markers and single bytes.
func (r rig) ids(text string) []int32 {
	return must(r.vocabulary.Encode(text, tokenizer.EncodeOptions{ParseSpecial: true}))
}
