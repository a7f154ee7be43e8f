package llm_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weft/weft/llm"
	"github.com/weft/weft/tokenizer"
	"github.com/weft/weft/tools/tinymodel"
)

// closing makes the tiny model, which would write without end, close its strings, lists and objects soon.
var closing = map[int32]float64{'"': 6, ']': 4, '}': 4, ',': 4, tinymodel.EndOfTurn: 70}

func TestEveryKindOfPromptKeepsToAConstraint(t *testing.T) {
	m := openTiny(t, llm.Options{})
	// The first three have one spelling, which a cache must not mix up.
	for want, c := range map[string]llm.Constraint{
		`^\{"const":1\}$`:         {Choices: []string{`{"const":1}`}},
		`^1$`:                     {Schema: json.RawMessage(`{"const":1}`)},
		`^(\{"const":1\})$`:       {Pattern: `\{"const":1\}`},
		`^(a b|c)$`:               {Choices: []string{"a b", "c"}},
		`^(a|b c)$`:               {Choices: []string{"a", "b c"}},
		`^[0-9]{2}é[a-c]+$`:       {Pattern: `[0-9]{2}é[a-c]+`},
		`^\{\s*("(?s:.*))?\s*\}$`: {JSON: true},
	} {
		opt := llm.GenerateOptions{Constraint: c, Temperature: 1, Seed: new(int64(1)), LogitBias: closing}
		prompts := []llm.Prompt{{Messages: hello}, {Text: "a"}, {Tokens: []int32{'a'}}}
		texts := make([]string, 2*len(prompts))
		for piece, err := range m.Run(t.Context(), llm.Request{Prompts: prompts, Choices: 2, Options: opt}) {
			if err != nil {
				t.Fatal(err)
			}
			texts[piece.Choice] += piece.Text
			if r := piece.Result; r != nil && (r.FinishReason != llm.FinishStop || !regexp.MustCompile(want).MatchString(texts[piece.Choice])) {
				t.Errorf("choice %d is %q, ended by %s; want %s", piece.Choice, texts[piece.Choice], r.FinishReason, want)
			}
		}
	}
}

func TestAConstrainedAnswerThatIsCutOff(t *testing.T) {
	m := openTiny(t, llm.Options{})
	for _, c := range []struct {
		pattern   string
		maxTokens int
		stop      []string
		want      string
		isCut     bool
	}{
		{pattern: "abcd", maxTokens: 3, want: "abc", isCut: true},
		{pattern: "abcd", maxTokens: 4, want: "abcd"},
		{pattern: "abcd+", maxTokens: 4, want: "abcd", isCut: true},
		{pattern: "abcd", stop: []string{"c"}, want: "ab", isCut: true},
		{pattern: "abcd", maxTokens: 3, stop: []string{"cx"}, want: "abc", isCut: true},
	} {
		opt := llm.GenerateOptions{Constraint: llm.Constraint{Pattern: c.pattern}, MaxTokens: c.maxTokens, Stop: c.stop}
		for _, s := range []llm.Stream{m.Chat(t.Context(), hello, opt), m.Generate(t.Context(), "a", opt)} {
			streamed := ""
			for chunk := range s {
				streamed += chunk.Text
			}
			r, err := s.Collect()
			if errors.As(err, new(*llm.CutOffError)) != c.isCut || r.Text != c.want || streamed != c.want || (r.FinishReason == llm.FinishLength) != c.isCut {
				t.Errorf("%+v gave %q, %q, %s and %v", c, streamed, r.Text, r.FinishReason, err)
			}
		}
	}
}

func TestOptionsThatCannotBeMetAreRefusedBeforeTheQueue(t *testing.T) {
	m := openTiny(t, llm.Options{Context: 4096})
	tool := func(name, parameters string) []llm.Tool {
		return []llm.Tool{{Name: name, Parameters: json.RawMessage(parameters), Strict: true}}
	}
	const unique = `{"type":"object","properties":{"a":{"type":"array","uniqueItems":true}}}`
	for want, opt := range map[string]llm.GenerateOptions{
		"more than one":       {Constraint: llm.Constraint{JSON: true, Pattern: "a"}},
		"0 choices":           {Constraint: llm.Constraint{Choices: []string{}}},
		"10001 choices":       {Constraint: llm.Constraint{Choices: make([]string, 10_001)}},
		"not UTF-8":           {Constraint: llm.Constraint{Choices: []string{"\xff"}}},
		"uniqueItems":         {Constraint: llm.Constraint{Schema: json.RawMessage(unique)}},
		"the constraint: ":    {Constraint: llm.Constraint{Pattern: "("}},
		"cannot be ignored":   {Constraint: llm.Constraint{JSON: true}, IgnoreEOS: true},
		"has to end":          {Tools: tool("a", ""), ToolChoice: llm.ToolChoice{Required: true}, IgnoreEOS: true},
		`tool "a"`:            {Tools: tool("a", unique)},
		"a name must be":      {Tools: tool("a b", "")},
		"not a JSON object":   {Tools: tool("a", "[]")},
		"two tools":           {Tools: slices.Repeat(tool("a", ""), 2)},
		"1025 tools":          {Tools: make([]llm.Tool, 1025)},
		"the tools take":      {Tools: tool("a", strings.Repeat(" ", 4<<20))},
		"not among the tools": {Tools: tool("a", ""), ToolChoice: llm.ToolChoice{Name: "b"}},
		"no tools":            {ToolChoice: llm.ToolChoice{Required: true}},
		"both forbids":        {Tools: tool("a", ""), ToolChoice: llm.ToolChoice{Required: true, None: true}},
		"effort is":           {Reasoning: llm.Reasoning{Effort: "hard"}},
		"budget of -1":        {Reasoning: llm.Reasoning{Budget: -1}},
		"turned off":          {Reasoning: llm.Reasoning{Off: true, Budget: 1}},
		"can be continued":    {Continue: true},
	} {
		_, err := m.Chat(t.Context(), hello, opt).Collect()
		if wantError(t, err, want); !errors.Is(err, llm.ErrInvalid) {
			t.Errorf("got %v, want ErrInvalid", err)
		}
	}
	for want, message := range map[string]llm.Message{
		"not the assistant's": {Role: "user", Reasoning: "a"},
		"role is not tool":    {Role: "user", ToolCallID: "a"},
		"did not make":        {Role: "assistant", ToolCalls: "a()"},
		"no name":             {Role: "assistant", ToolCalls: llm.NewToolCalls(llm.ToolCall{})},
	} {
		_, err := m.Chat(t.Context(), []llm.Message{message}, llm.GenerateOptions{}).Collect()
		wantError(t, err, want)
	}
	_, err := m.Generate(t.Context(), "a", llm.GenerateOptions{Tools: tool("a", "")}).Collect()
	if wantError(t, err, "need a conversation"); m.Stats().Requests != 0 {
		t.Errorf("got %+v", m.Stats())
	}
}

func TestAConstraintNeedsATokenizerAndAnEnd(t *testing.T) {
	endless, config := tinymodel.Chat(), tinymodel.Config()
	config["eos_token_id"] = []int{}
	endless["config.json"] = tinymodel.JSON(config)
	delete(endless, "tokenizer_config.json")
	file := endless["tokenizer.json"]
	file.Data = []byte(strings.ReplaceAll(string(file.Data), "im_end", "other"))
	for want, m := range map[string]*llm.Model{
		"no token that ends": openFS(t, endless, ".", llm.Options{}), "no tokenizer": openTiny(t, llm.Options{NoTokenizer: true}),
	} {
		_, err := m.GenerateTokens(t.Context(), []int32{'a'}, llm.GenerateOptions{Constraint: llm.Constraint{JSON: true}}).Collect()
		wantError(t, err, want)
	}
}

type mood string

func (mood) Enum() []mood { return []mood{"glad", "sad"} }

type everything struct {
	division
	Small  int8
	Large  uint64
	Ratio  float32
	Real   *float64 `json:",omitempty"`
	When   time.Time
	Moods  []mood
	Scores map[int16]uint8
	Size   string      `enum:"S,M,L"`
	ID     int32       `json:",string"`
	Next   *everything `json:",omitempty"`
}

func TestAFinishedAnswerAlwaysUnmarshals(t *testing.T) {
	m := openTiny(t, llm.Options{Context: 4096})
	const tries = 24
	errs := make(chan error)
	for seed := range int64(tries) {
		go func() {
			// With so high a temperature the model is a random walk through the grammar.
			got, err := llm.ChatAs[everything](t.Context(), m, hello, llm.GenerateOptions{Temperature: 30, Seed: &seed, MaxTokens: 600})
			if err == nil && (got.Size == "" || got.Moods == nil) {
				err = fmt.Errorf("seed %d gave %+v", seed, got)
			}
			errs <- err
		}()
	}
	finished := 0
	for range tries {
		if err := <-errs; err == nil {
			finished++
		} else if !errors.As(err, new(*llm.CutOffError)) {
			t.Error(err)
		}
	}
	if finished < tries/4 {
		t.Errorf("only %d of %d answers finished", finished, tries)
	}
}

func TestAForcedCallIsRunAndAnswered(t *testing.T) {
	m := openTiny(t, llm.Options{Context: 4096})
	type request struct {
		Word string `enum:"STOP"`
	}
	opt := llm.GenerateOptions{
		Tools:      []llm.Tool{divide, llm.NewTool("say", "", func(_ context.Context, r request) (string, error) { return r.Word + "<|im_end|>", nil })},
		ToolChoice: llm.ToolChoice{Name: "say"}, Constraint: llm.Constraint{Choices: []string{"done"}},
		Stop: []string{"STOP"}, LogitBias: map[int32]float64{'d': 30}, // the answer is likelier than another call
	}
	first := collect(t, m.Chat(t.Context(), hello, opt))
	if first.FinishReason != llm.FinishToolCalls || len(first.ToolCalls) != 1 || first.Text != "" {
		t.Fatalf("got %+v", first)
	}
	result, messages, err := llm.ChatWithTools(t.Context(), m, hello, 2, opt)
	if err != nil || result.Text != "done" || len(messages) != 4 || messages[2].Content != "STOP<|im_end|>" {
		t.Fatalf("got %+v and %v", messages, err)
	}
	if rendered := must(m.Render(t.Context(), messages, opt)); !strings.Contains(m.Tokenizer().Decode(rendered.Tokens, tokenizer.DecodeOptions{SkipSpecial: true}), "STOP<|im_end|>") {
		t.Errorf("the result is not text in %q", rendered.Text)
	}
	for _, opt.MaxTokens = range []int{1, first.Usage.CompletionTokens / 2} {
		if _, err := m.Chat(t.Context(), hello, opt).Collect(); !errors.As(err, new(*llm.CutOffError)) {
			t.Errorf("%d tokens gave %v", opt.MaxTokens, err)
		}
	}
}

// Programs keep their options in files, and wrappers key their caches by a request's JSON.
func TestOptionsSurviveJSON(t *testing.T) {
	var opt llm.GenerateOptions
	if err := json.Unmarshal(must(json.Marshal(llm.GenerateOptions{MaxTokens: 1, Tools: []llm.Tool{divide}})), &opt); err != nil {
		t.Fatal(err)
	}
	collect(t, openTiny(t, llm.Options{Context: 4096}).Chat(t.Context(), hello, opt))
}

func TestASchemaWithAByteOrderMarkIsDescribed(t *testing.T) {
	opt := llm.GenerateOptions{Constraint: llm.Constraint{Schema: json.RawMessage("\uFEFF" + `{"const": 7}`)}}
	if got, err := llm.ChatAs[int](t.Context(), openTiny(t, llm.Options{}), hello, opt); got != 7 {
		t.Errorf("got %d and %v", got, err)
	}
}
