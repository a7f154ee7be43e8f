package chat

import (
	"fmt"
	"strings"
	"testing"

	"github.com/weft/weft/gguf"
	"github.com/weft/weft/tokenizer"
	"github.com/weft/weft/tools/modeltest"
)

// withMarkers returns a tokenizer of bytes and some markers.
func withMarkers(markers string) *tokenizer.Tokenizer {
	tokens := append(strings.Fields(markers), "▁")
	for b := range 256 {
		tokens = append(tokens, fmt.Sprintf("<0x%02X>", b))
	}
	metadata := map[string]any{"tokenizer.ggml.model": "llama", "tokenizer.ggml.tokens": tokens, "tokenizer.ggml.add_space_prefix": false}
	return must(tokenizer.FromGGUF(must(gguf.Parse(modeltest.GGUF{Metadata: metadata}.Bytes()))))
}

const (
	gptOSSMarkers = "<|start|> <|channel|> <|message|> <|end|> <|return|>"
	gemmaMarkers  = "<|channel> <channel|>"
	reasoned      = "<think>\nHm.\n</think>\n\nYes, é."
)

func TestChannels(t *testing.T) {
	for _, c := range []struct{ markers, answer, want string }{
		{gptOSSMarkers, "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant<|channel|>final<|message|>Yes, é.", reasoned},
		{gptOSSMarkers, "<|channel|>final<|message|>analysis", "analysis"},
		{gptOSSMarkers, "<|channel|>analysis<|message|>Hm", "<think>\nHm"},
		{gptOSSMarkers, "Yes.", "Yes."},
		{gemmaMarkers, "<|channel>thought\nHm.<channel|>Yes, é.", reasoned},
		{gemmaMarkers, "<|channel>thought\n<channel|>Yes.", "Yes."},
		{gemmaMarkers, "thought\nYes.", "thought\nYes."},
	} {
		tok := withMarkers(c.markers)
		channels, decoder := NewChannels(tok), tok.NewDecoder(tokenizer.DecodeOptions{SkipSpecial: true})
		var got strings.Builder
		for _, id := range must(tok.Encode(c.answer, tokenizer.EncodeOptions{ParseSpecial: true})) {
			got.WriteString(channels.Next(id, decoder.Next(id)))
		}
		if got.String() != c.want {
			t.Errorf("%q shows as %q, want %q", c.answer, got.String(), c.want)
		}
	}
	if NewChannels(withMarkers("<|end|> <|user|>")) != nil {
		t.Error("Phi's markers are taken for channels")
	}
}

func TestEarlierReasoningIsLeftOut(t *testing.T) {
	messages := []Message{{Role: "user", Content: reasoned}, {Role: "assistant", Content: reasoned}, {Role: "assistant", Content: "<think>\nHm"}, {Role: "assistant", Content: "No."}}
	for markers, want := range map[string]string{
		gptOSSMarkers: reasoned + "|Yes, é.||No.",
		"<|im_end|>":  reasoned + "|" + reasoned + "|<think>\nHm|No.",
	} {
		template := must(New("{{ messages | join('|', attribute='content') }}", withMarkers(markers)))
		if got := must(template.Render(messages, Options{})); got != want {
			t.Errorf("with %s: got %q, want %q", markers, got, want)
		}
	}
}
