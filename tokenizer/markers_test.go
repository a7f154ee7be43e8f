package tokenizer

import (
	"slices"
	"strings"
	"testing"

	"github.com/weft/weft/gguf"
	"github.com/weft/weft/tools/modeltest"
)

// withNormalTokens loads a GGUF vocabulary that has more tokens, all typed as normal text.
func withNormalTokens(base map[string]any, tokens []string, template string) *Tokenizer {
	metadata := map[string]any{"tokenizer.chat_template": template}
	for _, key := range []string{"model", "pre", "merges"} {
		if base[key] != nil {
			metadata[ggufPrefix+key] = base[key]
		}
	}
	known, _ := base["tokens"].([]string)
	metadata[ggufPrefix+"tokens"] = slices.Concat(known, tokens)
	return must(FromGGUF(must(gguf.Parse(modeltest.GGUF{Metadata: metadata}.Bytes()))))
}

func TestMarkersTypedAsNormalText(t *testing.T) {
	ends := strings.Fields("<|im_end|> <|end|> <end_of_turn> <turn|> <｜end▁of▁sentence｜>")
	markers := append(strings.Fields("<|im_start|> <|user|> <start_of_turn> <|turn> <｜User｜> [INST] [/INST] <think> <extra_id_1>"), ends...)
	plain := strings.Fields("<|> [i] <div> <|s_1|>")
	const template = "[INST]{{ messages[i] }}[/INST]<think><extra_id_1><absent>"
	for _, base := range []map[string]any{byteLevelMetadata(), sentencePieceMetadata(tinyPieces())} {
		tok := withNormalTokens(base, slices.Concat(markers, plain), template)
		for _, token := range slices.Concat(markers, plain) {
			id, _ := tok.ID(token)
			if got := encode(tok, token); slices.Equal(got, []int32{id}) != slices.Contains(markers, token) {
				t.Errorf("%s, %s: got %v", base["model"], token, got)
			}
			if slices.Contains(must(tok.Encode(token, EncodeOptions{})), id) {
				t.Errorf("%s: plain text made %s", base["model"], token)
			}
			if stops := slices.Contains(tok.StopIDs(), id); stops != slices.Contains(ends, token) {
				t.Errorf("%s, %s: stops is %v", base["model"], token, stops)
			}
		}
		if got := tok.Decode(encode(tok, "<think><|im_end|>"), DecodeOptions{SkipSpecial: true}); got != "<think>" {
			t.Errorf("%s: an answer shows as %q", base["model"], got)
		}
	}
}

func TestEndOfAMessageIsNotEndOfTheTurn(t *testing.T) {
	tok := withNormalTokens(byteLevelMetadata(), []string{"<|end|>", "<|return|>", "<|call|>"}, "")
	if got := spelt(tok, tok.StopIDs()); got != "<|return|> <|call|>" {
		t.Errorf("stops at %s", got)
	}
}
