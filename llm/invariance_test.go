package llm_test

import (
	"slices"
	"testing"

	"github.com/weft/weft/llm"
)

// The witnesses compare the bits. This shows what the option costs a chat.
func TestAnInvariantModelReusesPromptsButNoAnswer(t *testing.T) {
	for invariant, want := range map[bool]int{false: 128, true: 64} {
		m := openTiny(t, llm.Options{Backend: fastBackend(), BatchInvariant: invariant})
		prompt, opt := letters(1, 100), llm.GenerateOptions{MaxTokens: 40, IgnoreEOS: true}
		answer := ids(collect(t, m.GenerateTokens(t.Context(), prompt, opt)).Tokens)
		next := collect(t, m.GenerateTokens(t.Context(), slices.Concat(prompt, answer), opt))
		if got := next.Usage.CachedTokens; got != want {
			t.Errorf("with BatchInvariant %v, the next turn reused %d tokens, want %d", invariant, got, want)
		}
	}
}
