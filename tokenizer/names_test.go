package tokenizer

import (
	"encoding/json"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"
)

// namingFolder has settings and an old special_tokens_map.json, each the members of an object.
func namingFolder(settings, old, more string) fstest.MapFS {
	vocab := byteVocab()
	for token := range strings.FieldsSeq("<|endoftext|> <a> <b> <c>") {
		vocab[token] = len(vocab)
	}
	return folder("tokenizer_config.json", `{"tokenizer_class": "PreTrainedTokenizerFast", `+settings+`}`, "special_tokens_map.json", "{"+old+"}",
		"config.json", `{"model_type": "llama", "bos_token_id": 262}`,
		"tokenizer.json", `{"added_tokens": [`+addedJSON(262, "<s>", "special")+`], `+more+`
		"pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": true},
		"model": {"type": "BPE", "vocab": `+jsonOf(vocab)+`, "merges": []}}`)
}

const noBOS = `"bos_token": null`

var namingCases = []struct {
	settings, old, more string
	want                map[string]string
}{
	{
		settings: `"bos_token": "<s>", "eos_token": "<a>", "unk_token": "<b>", "sep_token": "<c>", "pad_token": "!", "cls_token": "<new>",
			"mask_token": {"__type": "AddedToken", "content": "<a>"}, "add_bos_token": false`,
		want: map[string]string{
			"bos_token": "<s>", "eos_token": "<a>", "unk_token": "<b>", "sep_token": "<c>", "pad_token": "!", "cls_token": "<new>", "mask_token": "<a>",
		},
	},
	{
		settings: noBOS + `, "image_token": "<a>", "extra_special_tokens": {"audio": "<b>"}`,
		want:     map[string]string{"image_token": "<a>", "audio": "<b>"},
	},
	{settings: noBOS + `, "additional_special_tokens": ["<a>"]`, want: map[string]string{}},
	{
		settings: noBOS + `, "pad_token": "<a>"`, old: `"pad_token": {"content": "<b>"}, "boi_token": "<c>"`,
		want: map[string]string{"pad_token": "<b>", "boi_token": "<c>"},
	},
	{
		settings: noBOS + `, "pad_token": "<a>", "added_tokens_decoder": {}`, old: `"pad_token": "<b>"`,
		want: map[string]string{"pad_token": "<a>"},
	},
	{
		settings: `"tokenizer_class": "Qwen2Tokenizer", "unk_token": null`,
		want:     map[string]string{"eos_token": "<|endoftext|>", "pad_token": "<|endoftext|>"},
	},
	{
		settings: noBOS,
		more:     `"padding": {"strategy": "BatchLongest", "direction": "Left", "pad_id": 265, "pad_type_id": 0, "pad_token": "<a>"},`,
		want:     map[string]string{"pad_token": "<a>"},
	},
}

func TestNamedTokens(t *testing.T) {
	for _, c := range namingCases {
		if got := must(FromFS(namingFolder(c.settings, c.old, c.more))).NamedTokens(); !maps.Equal(got, c.want) {
			t.Errorf("%s, %s:\n got %v\nwant %v", c.settings, c.old, got, c.want)
		}
	}
	tok := must(FromFS(namingFolder(`"image_token": "<a>", "extra_special_tokens": ["<b>"]`, "", "")))
	checkTokens(t, tok, "<a><b><c>", parse, "<a> <b> < c >")
	checkTokens(t, tok, "<a><b>", EncodeOptions{}, "< a > < b >")
}

func TestNamedTokensMatchTransformers(t *testing.T) {
	cmd := exec.CommandContext(t.Context(), need(t, "WEFT_TEST_PYTHON"), filepath.FromSlash("../tools/fixtures/tokenizer_names.py"))
	for _, c := range namingCases {
		dir := t.TempDir()
		must(0, os.CopyFS(dir, namingFolder(c.settings, c.old, c.more)))
		cmd.Args = append(cmd.Args, dir)
	}
	cmd.Stderr = os.Stderr
	var results []map[string]string
	must(0, json.Unmarshal(must(cmd.Output()), &results))
	for i, c := range namingCases {
		if !maps.Equal(results[i], c.want) {
			t.Errorf("%s, %s: transformers gives %v, and the case has %v", c.settings, c.old, results[i], c.want)
		}
	}
}

func TestNamedTokensOfGGUF(t *testing.T) {
	pieces := append(tinyPieces(), piece{"[PAD]", 0, pieceNormal})
	tok := must(fromMetadata(sentencePieceMetadata(pieces), map[string]any{
		"padding_token_id": len(pieces) - 1, "seperator_token_id": 2, "cls_token_id": 1, "mask_token_id": 9999,
	}))
	want := map[string]string{"bos_token": "<s>", "eos_token": "</s>", "unk_token": "<unk>", "pad_token": "[PAD]", "sep_token": "</s>", "cls_token": "<s>"}
	if got := tok.NamedTokens(); !maps.Equal(got, want) {
		t.Errorf("got %v", got)
	}
	checkTokens(t, tok, "[PAD]", parse, "[PAD]")
}
