package llm_test

import (
	"context"
	"errors"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/weft/weft/llm"
	"github.com/weft/weft/tools/tinymodel"
)

// runAll returns each choice's pieces as one Result, and the scored tokens that came with each.
func runAll(t *testing.T, m *llm.Model, r llm.Request) (results []llm.Result, scored [][]llm.Token) {
	t.Helper()
	choices := len(r.Prompts) * max(r.Choices, 1)
	results, scored = make([]llm.Result, choices), make([][]llm.Token, choices)
	for piece, err := range m.Run(t.Context(), r) {
		result := &results[piece.Choice]
		switch {
		case err != nil || result.FinishReason != "":
			t.Fatalf("after %+v came %+v and %v", result, piece, err)
		case piece.InPrompt:
			scored[piece.Choice] = append(scored[piece.Choice], piece.Tokens...)
		default:
			result.Text, result.Tokens = result.Text+piece.Text, append(result.Tokens, piece.Tokens...)
		}
		if piece.Result != nil {
			result.FinishReason, result.Usage = piece.Result.FinishReason, piece.Result.Usage
		}
	}
	return results, scored
}

func TestChoicesAreTheAnswersOfTheirSeeds(t *testing.T) {
	for _, private := range []bool{false, true} {
		m := openTiny(t, llm.Options{Backend: "ref", MaxBatch: 3})
		texts := []string{"a short one", strings.Repeat("longer ", 20)}
		opt := llm.GenerateOptions{MaxTokens: 30, Temperature: 1, Seed: new(int64(7)), Stop: []string{"e"}, NoPrefixCache: private}
		results, _ := runAll(t, m, llm.Request{Prompts: []llm.Prompt{{Text: texts[0]}, {Text: texts[1]}}, Choices: 5, Options: opt})
		if s := m.Stats(); s.PromptTokens != int64(len(texts[0])+len(texts[1])) {
			t.Errorf("the prompts were computed more than once: %+v", s)
		}
		for i, got := range results {
			opt.Seed, opt.NoPrefixCache = new(int64(7+i%5)), false
			want := collect(t, m.Generate(t.Context(), texts[i/5], opt))
			if got.Text != want.Text || got.FinishReason != want.FinishReason || i == 5 && private != (want.Usage.CachedTokens == 0) {
				t.Errorf("choice %d is %+v, and alone %+v", i, got, want)
			}
		}
	}
}

func TestPromptLogprobsAreThoseOfTheLogits(t *testing.T) {
	onEachBackend(t, func(t *testing.T, backend string) {
		m := openTiny(t, llm.Options{Backend: backend, Context: 300})
		prompts := []llm.Prompt{{Tokens: letters(0, 300)}, {Tokens: letters(0, 300)[:70]}, {Tokens: letters(1, 1)}}
		results, scored := runAll(t, m, llm.Request{
			Prompts: prompts, Choices: 2, PromptLogprobs: true, NoAnswer: true, Options: llm.GenerateOptions{TopLogprobs: 1},
		})
		for i, prompt := range prompts {
			if !slices.Equal(ids(scored[2*i]), prompt.Tokens) || scored[2*i+1] != nil || results[2*i].Tokens != nil ||
				results[2*i+1].FinishReason != llm.FinishLength {
				t.Fatalf("prompt %d gave %v and %+v", i, ids(scored[2*i]), results[2*i])
			}
			rows := logits(t, m, prompt.Tokens, 0)
			for at, token := range scored[2*i][1:] {
				var sum float64
				for _, logit := range rows[at] {
					sum += math.Exp(float64(logit))
				}
				want, best := float64(rows[at][token.ID])-math.Log(sum), float64(slices.Max(rows[at]))-math.Log(sum)
				if !(math.Abs(token.Logprob-want) < 0.05 && math.Abs(token.Top[0].Logprob-best) < 0.05) {
					t.Fatalf("token %d of prompt %d is %+v; want %g, and %g for the best", at+1, i, token, want, best)
				}
			}
		}
	})
}

func TestASpecialTokenCanBeAStopString(t *testing.T) {
	m := openTiny(t, llm.Options{Backend: "ref"})
	opt := llm.GenerateOptions{MaxTokens: 200, Temperature: 100, Seed: new(int64(1)), Logprobs: true, IgnoreEOS: true,
		LogitBias: map[int32]float64{'a': 1e4, 'b': 1e4, tinymodel.StartOfTurn: 1e4, tinymodel.EndOfTurn: 1e4}}
	var written string
	for _, token := range collect(t, m.Generate(t.Context(), "a", opt)).Tokens {
		written += token.Text
	}
	shown := strings.NewReplacer("<|im_start|>", "", "<|im_end|>", "").Replace
	for stop, stops := range map[string]bool{
		"<|im_start|>": true, "<|im_end|>": true, "b<|im_end|>": true, "<|im_start|>ab": true, "<|im_e": true,
		"<|im_start|>never": false, "end": false, "<": false,
	} {
		opt.Stop = []string{stop, "start", "<|im_end|>never"}
		want, reason := written, llm.FinishLength
		if stops {
			want, reason = written[:strings.Index(written, stop)], llm.FinishStop
		}
		if got := collect(t, m.Generate(t.Context(), "a", opt)); got.Text != shown(want) || got.FinishReason != reason {
			t.Errorf("%q gave %q and %s, want %q", stop, got.Text, got.FinishReason, shown(want))
		}
	}
}

// renderings counts how often a chat template was given it.
type renderings struct{ count *int }

func (r renderings) MarshalJSON() ([]byte, error) {
	*r.count++
	return []byte("0"), nil
}

func TestCheapChecksComeBeforeEncoding(t *testing.T) {
	m, count := openTiny(t, llm.Options{MaxBatch: 2, MaxQueue: 2}), 0
	good := llm.Request{
		Prompts: []llm.Prompt{{Messages: []llm.Message{{Role: "user", Content: "hi"}}}}, Choices: 4,
		Options: llm.GenerateOptions{MaxTokens: 2, TemplateVars: map[string]any{"v": renderings{&count}}},
	}
	if runAll(t, m, good); count != 1 {
		t.Fatalf("the prompt was rendered %d times for its choices", count)
	}
	refused := func(ctx context.Context, r llm.Request, want error) {
		t.Helper()
		for _, err := range m.Run(ctx, r) {
			if !errors.Is(err, want) || count != 1 {
				t.Errorf("got %v after %d renderings, want %v", err, count-1, want)
			}
		}
	}
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	refused(ended, good, context.Canceled)
	tooMany, badOption := good, good
	tooMany.Choices, badOption.Options.TopP = 5, 2
	refused(t.Context(), tooMany, llm.ErrInvalid)
	refused(t.Context(), badOption, llm.ErrInvalid)
	refused(t.Context(), llm.Request{}, llm.ErrInvalid)
	refused(t.Context(), llm.Request{Prompts: []llm.Prompt{{Text: "a", Tokens: []int32{1}}}}, llm.ErrInvalid)

	hold(t, m)
	go m.Generate(t.Context(), "a", llm.GenerateOptions{}).Collect() //nolint:errcheck // it only takes a place
	eventually(t, "a place is taken", func() bool { return m.Stats().Running == 1 })
	refused(t.Context(), good, llm.ErrBusy)
}

func TestEveryPromptPastTheContextIsTooLong(t *testing.T) {
	m := openTiny(t, llm.Options{Context: 64})
	for size, want := range map[int]string{64: " tokens", 100: "it has 1", 8 << 20: "more than 128 tokens"} {
		text := strings.Repeat("a", size)
		for _, stream := range []llm.Stream{
			m.Generate(t.Context(), text, llm.GenerateOptions{}),
			m.Chat(t.Context(), []llm.Message{{Role: "user", Content: text}}, llm.GenerateOptions{}),
		} {
			_, err := stream.Collect()
			if !errors.Is(err, llm.ErrContextLength) || !strings.Contains(err.Error(), "prompt is too long") || !strings.Contains(err.Error(), want) {
				t.Errorf("%d bytes: %v", size, err)
			}
		}
	}
}
