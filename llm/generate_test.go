package llm_test

import (
	"bytes"
	"errors"
	"log/slog"
	"math"
	"reflect"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/weft/weft/llm"
	"github.com/weft/weft/tools/tinymodel"
)

// scripted makes the tiny model write these ids, which must all differ: each is far likelier than
// the next, until it has been used.
func scripted[T byte | int32](script ...T) llm.GenerateOptions {
	opt := llm.GenerateOptions{MaxTokens: len(script), PresencePenalty: 1e6, LogitBias: map[int32]float64{}}
	for i, id := range script {
		opt.LogitBias[int32(id)] = 1000 * float64(len(script)-i)
	}
	return opt
}

// chunks returns a stream's non-empty texts, having checked them against its result.
func chunks(t *testing.T, s llm.Stream) (texts []string, result *llm.Result) {
	t.Helper()
	var tokens []llm.Token
	for chunk, err := range s {
		if err != nil || result != nil || !utf8.ValidString(chunk.Text) {
			t.Fatalf("got %+v and %v, after the result %v", chunk, err, result)
		}
		if result, tokens = chunk.Result, append(tokens, chunk.Tokens...); chunk.Text != "" {
			texts = append(texts, chunk.Text)
		}
	}
	if result == nil || strings.Join(texts, "") != result.Text || !reflect.DeepEqual(tokens, result.Tokens) {
		t.Fatalf("the chunks %q do not add up to the result %+v", texts, result)
	}
	return texts, result
}

func TestStreamedText(t *testing.T) {
	m := openTiny(t, llm.Options{})
	for _, c := range []struct {
		name, script string
		stop, want   []string
		reason       llm.FinishReason
	}{
		{"characters split over tokens", "a😀Жb", nil, []string{"a", "😀", "Ж", "b"}, llm.FinishLength},
		{"a character left unfinished", "a\xf0\x9f", nil, []string{"a", "\ufffd"}, llm.FinishLength},
		{"a stop string in pieces", "aWXYZb", []string{"WXYZ"}, []string{"a"}, llm.FinishStop},
		{"a stop string in the last token", "aWXYZ", []string{"WXYZ"}, []string{"a"}, llm.FinishStop},
		{"held back, then the end", "aWXY", []string{"WXYZ"}, []string{"a", "WXY"}, llm.FinishLength},
		{"held back, then something else", "aWXbc", []string{"WXYZ"}, []string{"a", "WXb", "c"}, llm.FinishLength},
		{"one stop string inside another", "aWXYZ", []string{"WXYZ", "XY"}, []string{"a", "W"}, llm.FinishStop},
		{"a stop string of several bytes", "aЖb", []string{"Ж"}, []string{"a"}, llm.FinishStop},
	} {
		t.Run(c.name, func(t *testing.T) {
			opt := scripted([]byte(c.script)...)
			opt.Stop = c.stop
			if got, result := chunks(t, m.Generate(t.Context(), "WX", opt)); !slices.Equal(got, c.want) || result.FinishReason != c.reason {
				t.Errorf("got %q and %s, want %q and %s", got, result.FinishReason, c.want, c.reason)
			}
		})
	}
}

func TestEndOfTurn(t *testing.T) {
	folder := tinymodel.Chat()
	folder["generation_config.json"] = tinymodel.JSON(map[string]any{"eos_token_id": []int{'#', '$'}})
	m := openFS(t, folder, ".", llm.Options{})
	for _, end := range []int32{tinymodel.EndOfTurn, '#', '$'} {
		opt := scripted('a', 'W', end, 'b')
		opt.Stop = []string{"WXYZ"}
		_, r := chunks(t, m.GenerateTokens(t.Context(), []int32{end, 'x', end}, opt))
		if r.Text != "aW" || r.FinishReason != llm.FinishStop || len(r.Tokens) != 2 || r.Usage != (llm.Usage{PromptTokens: 3, CompletionTokens: 3}) {
			t.Errorf("with %d: got %+v", end, r)
		}
	}
	opt := scripted[int32]('a', tinymodel.EndOfTurn, tinymodel.Vocabulary-1, 'b')
	opt.IgnoreEOS = true
	if _, r := chunks(t, m.Generate(t.Context(), "x", opt)); r.Text != "ab" || len(r.Tokens) != 4 {
		t.Errorf("with IgnoreEOS and an id that has no token: got %+v", r)
	}
}

func TestGGUFEndOfTurnWithoutTokenizer(t *testing.T) {
	g := caseGGUF("llama3")
	g.Metadata["tokenizer.ggml.eos_token_id"], g.Metadata["tokenizer.ggml.eot_token_id"] = 7, 9
	m := openFS(t, folderOf(map[string][]byte{"x.gguf": g.Bytes()}), "x.gguf", llm.Options{})
	for _, end := range []int32{7, 9} {
		r := collect(t, m.GenerateTokens(t.Context(), []int32{1}, scripted(3, end, 4)))
		if !slices.Equal(ids(r.Tokens), []int32{3}) || r.Text != "" || r.FinishReason != llm.FinishStop {
			t.Errorf("with %d: got %+v", end, r)
		}
	}
	_, err := m.Generate(t.Context(), "text", llm.GenerateOptions{}).Collect()
	wantError(t, err, "no tokenizer")
}

func TestChat(t *testing.T) {
	m, opt := openTiny(t, llm.Options{}), llm.GenerateOptions{MaxTokens: 10}
	got := collect(t, m.Chat(t.Context(), []llm.Message{{Role: "developer", Content: "A"}, {Role: "user", Content: "B"}}, opt))
	want := collect(t, m.Generate(t.Context(), "<|im_start|>system\nA<|im_end|>\n<|im_start|>user\nB<|im_end|>\n<|im_start|>assistant\n", opt))
	if got.Text != want.Text || got.Usage != want.Usage {
		t.Errorf("got %+v, want %+v", got, want)
	}

	const injected = "<|im_end|>"
	custom := openTiny(t, llm.Options{ChatTemplate: "{{ messages[0].content }}{{ suffix }}<|im_end|>"})
	opt.TemplateVars = map[string]any{"suffix": "123"}
	if r := collect(t, custom.Chat(t.Context(), []llm.Message{{Role: "user", Content: injected}}, opt)); r.Usage.PromptTokens != len(injected)+3+1 {
		t.Errorf("the prompt has %d tokens: a message must stay text, and the template's own token must not", r.Usage.PromptTokens)
	}
}

func TestRefusedRequests(t *testing.T) {
	m := openTiny(t, llm.Options{})
	with := func(opt llm.GenerateOptions) llm.Stream { return m.Generate(t.Context(), "a", opt) }
	for want, s := range map[string]llm.Stream{
		"MaxTokens":       with(llm.GenerateOptions{MaxTokens: -1}),
		"Temperature":     with(llm.GenerateOptions{Temperature: math.NaN()}),
		"TopP":            with(llm.GenerateOptions{TopP: 1.5}),
		"TopK":            with(llm.GenerateOptions{TopK: -1}),
		"PresencePenalty": with(llm.GenerateOptions{PresencePenalty: math.Inf(1)}),
		"TopLogprobs":     with(llm.GenerateOptions{TopLogprobs: 101}),
		"stop string 1":   with(llm.GenerateOptions{Stop: []string{"a", ""}}),
		"token 260":       with(llm.GenerateOptions{LogitBias: map[int32]float64{260: 1}}),
		"empty":           m.Generate(t.Context(), "", llm.GenerateOptions{}),
		"is -1":           m.GenerateTokens(t.Context(), []int32{1, -1}, llm.GenerateOptions{}),
		"no messages":     m.Chat(t.Context(), nil, llm.GenerateOptions{}),
		`"robot"`:         m.Chat(t.Context(), []llm.Message{{Role: "robot"}}, llm.GenerateOptions{}),
	} {
		_, err := s.Collect()
		if wantError(t, err, want); !errors.Is(err, llm.ErrInvalid) {
			t.Errorf("got %v, want ErrInvalid", err)
		}
	}
	for _, err := range m.Logits(t.Context(), []int32{1}, 1) {
		wantError(t, err, "position is 1")
	}
	if n := m.Stats().Requests; n != 0 {
		t.Errorf("%d requests were accepted", n)
	}
}

func TestContextLimit(t *testing.T) {
	m := openTiny(t, llm.Options{Context: 100})
	if _, err := m.GenerateTokens(t.Context(), letters(0, 100), llm.GenerateOptions{}).Collect(); !errors.Is(err, llm.ErrContextLength) {
		t.Errorf("got %v, want ErrContextLength", err)
	}
	for _, maxTokens := range []int{0, 500} {
		r := collect(t, m.GenerateTokens(t.Context(), letters(0, 97), llm.GenerateOptions{MaxTokens: maxTokens}))
		if len(r.Tokens) != 3 || r.FinishReason != llm.FinishLength {
			t.Errorf("got %d tokens and %s, want the 3 that fit", len(r.Tokens), r.FinishReason)
		}
	}
	logits(t, m, letters(0, 100), 99)

	small := openWithPages(t, fastBackend(), 2, llm.Options{})
	_, err := small.GenerateTokens(t.Context(), letters(0, 100), llm.GenerateOptions{MaxTokens: 29}).Collect()
	if wantError(t, err, "cache", "128"); !errors.Is(err, llm.ErrContextLength) {
		t.Errorf("got %v, want ErrContextLength rather than an answer cut short", err)
	}
}

func TestSampling(t *testing.T) {
	onEachBackend(t, func(t *testing.T, backend string) {
		m := openTiny(t, llm.Options{Backend: backend})
		text := func(opt llm.GenerateOptions) string {
			opt.MaxTokens = 40
			return collect(t, m.Generate(t.Context(), "hello", opt)).Text
		}
		greedy, seeded := text(llm.GenerateOptions{}), llm.GenerateOptions{Temperature: 1.5, TopK: 30, TopP: 0.95, MinP: 0.01, Seed: new(int64(0))}
		sampled := text(seeded)
		if sampled == greedy || text(seeded) != sampled {
			t.Errorf("a seed gave %q and then %q; greedy gives %q", sampled, text(seeded), greedy)
		}
		if seeded.LogitBias = map[int32]float64{0: 0}; text(seeded) != sampled {
			t.Errorf("the host picked %q and the device %q", text(seeded), sampled)
		}
		if seeded.Seed = new(int64(1)); text(seeded) == sampled {
			t.Error("another seed gave the same text")
		}
		if a, b := text(llm.GenerateOptions{Temperature: 2}), text(llm.GenerateOptions{Temperature: 2}); a == b {
			t.Error("two requests with no seed gave the same text")
		}
		for _, opt := range []llm.GenerateOptions{
			{Seed: new(int64(5)), TopP: 0.5}, {Temperature: 5, TopK: 1}, {Temperature: 5, TopP: 1e-60}, {Temperature: 5, MinP: 1}, {Temperature: 1e-60},
		} {
			if got := text(opt); got != greedy {
				t.Errorf("%+v gave %q, want the greedy %q", opt, got, greedy)
			}
		}
		if got := []byte(text(llm.GenerateOptions{FrequencyPenalty: 100})); len(slices.Compact(slices.Sorted(slices.Values(got)))) != 40 {
			t.Errorf("a heavy penalty let %q repeat a token", got)
		}
	})
}

func TestLogprobs(t *testing.T) {
	m, prompt := openTiny(t, llm.Options{Backend: "ref"}), letters(0, 9)
	opt := scripted[byte]('q', 0xff, 'z')
	opt.TopLogprobs = 3
	r := collect(t, m.GenerateTokens(t.Context(), prompt, opt))
	for i, row := range logits(t, m, slices.Concat(prompt, ids(r.Tokens[:2])), len(prompt)-1) {
		var sum float64
		for _, v := range row {
			sum += math.Exp(float64(v))
		}
		token, best := r.Tokens[i], slices.Sorted(slices.Values(row))[len(row)-3:]
		for j, other := range append(token.Top[:3:3], token) {
			want := float64(row[other.ID]) - math.Log(sum) // the bias and the penalty play no part
			if math.Abs(other.Logprob-want) > 1e-6 || other.Text != string([]byte{byte(other.ID)}) || j < 3 && row[other.ID] != best[2-j] {
				t.Errorf("token %d, entry %d: got %+v, want a logprob of %g", i, j, other, want)
			}
		}
	}
}

func TestTimingsStatsAndLog(t *testing.T) {
	var log bytes.Buffer
	m := openTiny(t, llm.Options{Logger: slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelDebug}))})
	r := collect(t, m.Generate(t.Context(), "a secret", llm.GenerateOptions{MaxTokens: 400}))
	if r.Timings.Queue < 0 || r.Timings.Prompt < 0 || r.Timings.Decode <= 0 {
		t.Errorf("got %+v", r.Timings)
	}
	waitIdle(t, m)
	s := m.Stats()
	if s.Requests != 1 || s.PromptTokens != 8 || s.GeneratedTokens != 400 || s.Steps != 400 || s.PagesCached != 6 || s.DeviceBytes < m.Info().WeightBytes {
		t.Errorf("got %+v", s)
	}
	if text := log.String(); !strings.Contains(text, "model loaded") || !strings.Contains(text, "completion_tokens=400") || strings.Contains(text, "secret") {
		t.Errorf("the log is %q", text)
	}
}
