package tokenizer

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/weft/weft/gguf"
)

const tinyMergesText = "#version: 0.2\r\nh e\r\nl l\r\nhe ll\r\n3 3\r\n"

func byteLevelMetadata() map[string]any {
	vocab := byteVocab()
	tokens := make([]string, len(vocab))
	for token, id := range vocab {
		tokens[id] = token
	}
	return map[string]any{"model": "gpt2", "pre": "gpt-2", "tokens": tokens, "merges": []string{"h e", "3 3"}, "bos_token_id": 262}
}

func TestVocabAndMerges(t *testing.T) {
	with := func(files ...string) *Tokenizer {
		return must(FromFS(folder(append(files, "vocab.json", "\ufeff"+jsonOf(byteVocab()), "merges.txt", tinyMergesText)...)))
	}
	checkTokens(t, with(), "hell3333", parse, "hell 33 33")
	checkTokens(t, with("tokenizer_config.json", `{"tokenizer_class": "Qwen2Tokenizer"}`), "3333", parse, "3 3 3 3")
	checkTokens(t, with("config.json", `{"model_type": "qwen2"}`), "3333", parse, "3 3 3 3")
	tok := with("added_tokens.json", `{"<end>": 300, "<b>": 301}`,
		"special_tokens_map.json", `{"eos_token": {"content": "<end>"}, "bos_token": "<s>"}`,
		"tokenizer_config.json", `{"add_bos_token": true, "unk_token": null, "added_tokens_decoder": {"302": {"content": "<|eot_id|>", "special": true}}}`)
	checkTokens(t, tok, "<end><b><|eot_id|>", EncodeOptions{AddSpecial: true, ParseSpecial: true}, "<s> <end> <b> <|eot_id|>")
	checkTokens(t, tok, "<end><b>", EncodeOptions{}, "< e n d > <b>")
	if got := tok.StopIDs(); !slices.Equal(got, []int32{300, 302}) {
		t.Errorf("StopIDs: %v", got)
	}
}

func TestAddSpecial(t *testing.T) {
	add := EncodeOptions{AddSpecial: true}
	for name, tok := range tiny() {
		if name != "byte-level" {
			checkTokens(t, tok, "an", add, "<s> ▁an")
		}
	}
	checkTokens(t, tiny()["byte-level"], "a", add, "a")
	overruled := folder("tokenizer.json", tinySentencePieceJSON("first"), "tokenizer_config.json", `{"add_eos_token": true, "eos_token": "</s>"}`)
	checkTokens(t, must(FromFS(overruled)), "an", add, "<s> ▁an")
	pieces := sentencePieceMetadata(tinyPieces())
	checkTokens(t, must(fromMetadata(pieces, map[string]any{"add_bos_token": false, "add_eos_token": true})), "an", add, "▁an </s>")
}

func TestGGUFPreTokenizers(t *testing.T) {
	for pre, want := range map[string]string{
		"gpt-2":          "33 33 Ġ w o r l d",
		"llama-bpe":      "<s> 33 3 3 Ġworld",
		"pixtral":        "<s> 3 3 3 3 Ġworld",
		"falcon3":        "<s> 33 3 3 Ġworld",
		"glm4":           "33 3 3 Ġworld",
		"minicpm5":       "33 3 3 Ġworld",
		"chatglm-bpe":    "33 3 3 Ġ w o r l d",
		"llama4":         "33 3 3 Ġ w o r l d",
		"hunyuan-dense":  "33 3 3 Ġ w o r l d",
		"olmo":           "33 33 Ġ w o r l d",
		"command-r":      "3 3 3 3 Ġ w o r l d",
		"stablelm2":      "3 3 3 3 Ġ w o r l d",
		"qwen2":          "3 3 3 3 Ġ w o r l d",
		"smollm":         "3 3 3 3 Ġ w o r l d",
		"tekken":         "<s> 3 3 3 3 Ġworld",
		"deepseek-llm":   "33 33 Ġ w o r l d",
		"deepseek-coder": "3 3 3 3 Ġ w o r l d",
	} {
		checkTokens(t, must(fromMetadata(byteLevelMetadata(), map[string]any{"pre": pre})), "3333 world", EncodeOptions{AddSpecial: true}, want)
	}
}

func TestGGUFSaysWhetherToNormalize(t *testing.T) {
	for _, c := range []struct {
		pre  string
		nfc  any
		want string
	}{{"qwen2", nil, "é"}, {"qwen2", false, "e\u0301"}, {"olmo", nil, "e\u0301"}, {"olmo", true, "é"}} {
		tok := must(fromMetadata(byteLevelMetadata(), map[string]any{"pre": c.pre, "normalizer.nfc": c.nfc}))
		if got := tok.Decode(encode(tok, "e\u0301"), DecodeOptions{}); got != c.want {
			t.Errorf("%+v: got %+q", c, got)
		}
	}
}

func TestOtherKindsAreRefusedByName(t *testing.T) {
	for _, model := range []string{`"vocab": {"a": 0}, "type": "WordLevel"`, `"vocab": {"a": 0}`} {
		for _, other := range []string{`"normalizer": {"type": "Nmt"}`, `"pre_tokenizer": {"type": 3}`, `"added_tokens": [1]`} {
			_, err := FromFS(folder("tokenizer.json", `{`+other+`, "model": {`+model+`}}`))
			checkError(t, err, `model "WordLevel" is not supported`)
		}
	}
}

func TestGGUFSpecialIDs(t *testing.T) {
	pieces := append(tinyPieces(), piece{"<turn>", 0, pieceNormal}, piece{"[PAD]", 0, pieceUnused})
	turn := int32(len(pieces) - 2)
	tok := must(fromMetadata(sentencePieceMetadata(pieces), map[string]any{"eot_token_id": turn, "bos_token_id": uint32(1<<32 - 1)}))
	_, hasBOS := tok.BOS()
	if eos, _ := tok.EOS(); hasBOS || eos != 2 || !slices.Equal(tok.StopIDs(), []int32{2, turn}) {
		t.Errorf("BOS %v, EOS %d, StopIDs %v", hasBOS, eos, tok.StopIDs())
	}
	checkTokens(t, tok, "<turn>", parse, "<turn>")
	if got := tok.Decode([]int32{turn, turn + 1}, DecodeOptions{SkipSpecial: true}); got != "" {
		t.Errorf("got %q", got)
	}
}

func TestNoTokenizer(t *testing.T) {
	_, inFolder := FromFS(folder("config.json", "{}"))
	_, inGGUF := fromMetadata()
	_, noVocab := fromMetadata(map[string]any{"model": "no_vocab"})
	_, noMerges := FromFS(folder("vocab.json", `{"a": 0}`))
	if !errors.Is(inFolder, ErrNotFound) || !errors.Is(inGGUF, ErrNotFound) || !errors.Is(noVocab, ErrNotFound) || errors.Is(noMerges, ErrNotFound) {
		t.Error(inFolder, inGGUF, noVocab, noMerges)
	}
}

func checkError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %.300v, want %q", err, want)
	}
}

func withSteps(extra string) fstest.MapFS {
	return folder("tokenizer.json", byteLevelJSON(tinyMerges, "", ", "+extra))
}

func withModel(model string) fstest.MapFS {
	return folder("tokenizer.json", `{"model": {`+model+`}}`)
}

func TestRefusalsNameTheCause(t *testing.T) {
	good, model := byteLevelJSON(tinyMerges, "", ""), sentencePieceModel(tinyPieces(), true, false)
	for want, fsys := range map[string]fstest.MapFS{
		`pre-tokenizer "Whitespace"`:  withSteps(`"pre_tokenizer": {"type": "Whitespace"}`),
		`normalizer "Nmt"`:            withSteps(`"normalizer": {"type": "Nmt"}`),
		`expression " +"`:             withSteps(`"normalizer": {"type": "Replace", "pattern": {"Regex": " +"}}`),
		"charsmap is damaged":         withSteps(unigramSteps(tinyCharMap[:2000])),
		"illegal base64":              withSteps(`"normalizer": {"type": "Precompiled", "precompiled_charsmap": "?"}`),
		`decoder "CTC"`:               withSteps(`"decoder": {"type": "CTC"}`),
		`post-processor "New"`:        withSteps(`"post_processor": {"type": "New"}`),
		`behavior "Odd"`:              withSteps(`"pre_tokenizer": ` + splitStep("String", "a", "Odd", false)),
		"pre-tokenizer pattern":       withSteps(`"pre_tokenizer": ` + splitStep("Regex", "(", "Isolated", false)),
		"&& in a character class":     withSteps(`"pre_tokenizer": ` + splitStep("Regex", "[a-z&&[^b]]", "Isolated", false)),
		"token 999":                   withSteps(`"post_processor": {"type": "BertProcessing", "cls": ["a", 999], "sep": ["b", 1]}`),
		"for unknown characters":      withModel(`"vocab": [["a", 0]], "unk_id": 1`),
		"score must be a number":      withModel(`"vocab": [["a", "0"]], "unk_id": 0`),
		"for unknown words":           withModel(`"continuing_subword_prefix": "##", "vocab": {"a": 0}, "unk_token": "b"`),
		"with a ByteLevel step":       folder("tokenizer.json", wordPieceJSON(`"decoder": {"type": "ByteLevel"}`)),
		"end_of_word_suffix":          withModel(`"type": "BPE", "end_of_word_suffix": "</w>"`),
		"both have id 0":              withModel(`"vocab": {"a": 0, "b": 0}, "merges": []`),
		"must be an integer":          withModel(`"vocab": {"a": 0.5}, "merges": []`),
		"vocabulary is empty":         withModel(`"vocab": {}, "merges": []`),
		`merge 0, of "a" and "a"`:     withModel(`"vocab": {"a": 0}, "merges": ["a a"]`),
		"is not two tokens":           withModel(`"vocab": {"a": 0}, "merges": ["a"]`),
		"not valid JSON":              withModel(`"vocab" {}`),
		`no "model"`:                  folder("tokenizer.json", `{}`),
		"tokenizer.json: the JSON is": folder("tokenizer.json", good[:len(good)/2]),
		"HTML":                        folder("tokenizer.json", "<html>404</html>"),
		"tokenizer_config.json":       folder("tokenizer.json", good, "tokenizer_config.json", `{"legacy": 3}`),
		`"<x>" as eos_token`:          folder("tokenizer.json", good, "tokenizer_config.json", `{"eos_token": "<x>"}`),
		"eos_token must be":           folder("tokenizer.json", good, "tokenizer_config.json", `{"eos_token": 2}`),
		"merges.txt":                  folder("vocab.json", `{"a": 0}`),
		`class "CLIPTokenizer"`:       folder("vocab.json", "{}", "tokenizer_config.json", `{"tokenizer_class": "CLIPTokenizer"}`),
		"Git LFS":                     folder("tokenizer.model", "version https://git-lfs.github.com/spec/v1\n"),
		"tiktoken":                    folder("tokenizer.model", "IQ== 0\nIg== 1\n"),
		"is cut off":                  folder("tokenizer.model", model[:len(model)-3]),
		"has no settings":             folder("tokenizer.model", protoBytes(1, protoBytes(1, "a"))),
		`Piece model "Unigram"`:       folder("tokenizer.model", model+protoBytes(2, protoInt(3, 1))),
		`normalizer "nmt_nfkc"`:       folder("tokenizer.model", model+protoBytes(3, protoBytes(1, "nmt_nfkc")+protoBytes(2, "map"))),
	} {
		_, err := FromFS(fsys)
		checkError(t, err, want)
	}
	for want, change := range map[string]map[string]any{
		`pre-tokenizer "novel"`: {"pre": "novel"},
		"pre is missing":        {"pre": nil},
		`model "rwkv"`:          {"model": "rwkv"},
		"such as [CLS]":         {"model": "bert"},
		"charsmap is damaged":   {"model": "t5", "precompiled_charsmap": []byte{1}},
		"ggml.merges":           {"merges": nil},
		"ggml.tokens":           {"tokens": "a"},
		"1 token types":         {"token_type": []int32{1}},
		"1 scores":              {"model": "llama", "scores": []float32{1}},
		"eos_token_id is 999":   {"eos_token_id": 999},
	} {
		_, err := fromMetadata(byteLevelMetadata(), change)
		checkError(t, err, want)
	}
}

func oversized() map[string]fstest.MapFS {
	list := func(item string, n int) string { return strings.Repeat(item+",", n) + item }
	const grow = `{"type": "Replace", "pattern": {"String": "a"}, "content": "aaaaaaaaa"}`
	var longPieces [][2]any
	for i := range maxTrieBytes/maxPieceBytes + 1 {
		longPieces = append(longPieces, [2]any{fmt.Sprintf("%0*d", maxPieceBytes, i), 0})
	}
	return map[string]fstest.MapFS{
		"too many tokens":                withModel(`"merges": [], "vocab": {` + list(`"a":0`, maxTokens) + `}`),
		"model: too many tokens":         folder("tokenizer.model", strings.Repeat("\n\x00", maxTokens)+sentencePieceModel(tinyPieces(), true, true)),
		"too many merges":                withModel(`"vocab": {"a": 0}, "merges": [` + list(`""`, maxMerges) + `]`),
		"merges.txt: too many merges":    folder("vocab.json", `{"a": 0}`, "merges.txt", strings.Repeat("a\n", maxMerges)),
		"outside the limit":              withModel(`"merges": [], "vocab": {"a": 2000000000}`),
		"bytes in token 0":               withModel(`"merges": [], "vocab": {"` + strings.Repeat("a", maxTokenBytes+1) + `": 0}`),
		"too many added tokens":          withSteps(`"added_tokens": [` + list("{}", maxAdded) + `]`),
		"bytes in added token":           withSteps(`"added_tokens": [` + addedJSON(300, strings.Repeat("a", maxAddedBytes+1)) + `]`),
		`bytes in "decoder"`:             withSteps(`"decoder": {"decoders": [` + list("{}", 1<<20) + `]}`),
		`bytes in "normalizer"`:          withSteps(`"normalizer": {"normalizers": [` + list("{}", maxNormalizerSize/3) + `]}`),
		"pre-tokenizer steps":            withSteps(`"normalizer": {"type": "Sequence", "normalizers": [` + list("{}", maxNormalizerSize/3-20) + `]}`),
		"bytes in a replacement":         withSteps(unigramSteps(charMapOf(map[string]string{"a": strings.Repeat("a", maxReplacementBytes+1)}))),
		"bytes in token 1":               withModel(`"unk_id": 0, "vocab": [["?", 0], ["` + strings.Repeat("a", maxPieceBytes+1) + `", 0]]`),
		"bytes of tokens":                withModel(`"unk_id": 0, "vocab": ` + jsonOf(longPieces)),
		"times longer":                   withSteps(`"normalizer": {"type": "Sequence", "normalizers": [` + list(grow, 2) + `]}`),
		"nested":                         withSteps(`"x": ` + strings.Repeat("[", 1<<20)),
		"config.json: too many bytes":    folder("tokenizer.json", "{}", "tokenizer_config.json", strings.Repeat(" ", maxConfigSize+1)),
		"tokens: too many added tokens:": folder("tokenizer.json", byteLevelJSON("[]", "", ""), "tokenizer_config.json", `{"additional_special_tokens": [`+list(`""`, maxConfigSize/4)+`]}`),
	}
}

func TestLimits(t *testing.T) {
	for want, fsys := range oversized() {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := FromFS(fsys)
		runtime.ReadMemStats(&after)
		checkError(t, err, want)
		if used := (after.TotalAlloc - before.TotalAlloc) >> 20; used > 150 {
			t.Errorf("%s: allocated %d MiB", want, used)
		}
	}
}

func BenchmarkRefusal(b *testing.B) {
	for name, fsys := range oversized() {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if _, err := FromFS(fsys); err == nil {
					b.Fatal("not refused")
				}
			}
		})
	}
}

// seedFiles are good files, by the name that checkAnyFile takes.
func seedFiles() [][2]string {
	return [][2]string{
		{"tokenizer.json", byteLevelJSON(tinyMerges, "", "")},
		{"tokenizer.json", tinySentencePieceJSON("legacy")},
		{"tokenizer.json", tinySentencePieceJSON("always")},
		{"tokenizer.model", sentencePieceModel(tinyPieces(), true, true)},
		{"merges.txt", tinyMergesText},
		{"tokenizer_config.json", `{"bos_token": {"content": "<s>"}, "add_bos_token": true, "added_tokens_decoder": {"300": {"content": "AI", "lstrip": true}}}`},
		{"special_tokens_map.json", `{"pad_token": "<s>", "additional_special_tokens": ["hell"], "extra_special_tokens": {"a_token": {"content": "<s"}}}`},
		{"gguf", string(ggufBytes(byteLevelMetadata()))},
		{"gguf", string(ggufBytes(sentencePieceMetadata(tinyPieces())))},
		{"tokenizer.json", wordPieceJSON(bertSteps)},
		{"tokenizer.json", unigramJSON(unigramSteps(charMapOf(map[string]string{"A": "a"})), unigramPieces())},
		{"gguf", string(ggufBytes(wordPieceMetadata()))},
		{"gguf", string(ggufBytes(unigramMetadata()))},
		{"vocab.txt", strings.Join(tinyWords, "\n")},
	}
}

var goodVocab = jsonOf(byteVocab())

// checkAnyFile fails if a file panics the loader, or loads into a tokenizer that misbehaves.
func checkAnyFile(t *testing.T, name, content string) (loads bool) {
	fsys := folder(name, content)
	if !strings.HasPrefix(name, "tokenizer.") && name != "vocab.txt" {
		fsys = folder("vocab.json", goodVocab, "merges.txt", tinyMergesText, name, content)
	}
	tok, err := FromFS(fsys)
	if name == "gguf" {
		var f *gguf.File
		if f, err = gguf.Parse([]byte(content)); err == nil {
			tok, err = FromGGUF(f)
		}
	}
	if err != nil {
		return false
	}
	ids, _ := tok.Encode("<s> hello an AI é <|strip|>  3333</s>\xff", EncodeOptions{AddSpecial: true, ParseSpecial: true, Literal: []Span{{4, 12}}})
	pair, _, _ := tok.Pair(ids, ids, 9)
	if slices.ContainsFunc(append(pair, ids...), func(id int32) bool { return !tok.has(id) }) {
		t.Fatalf("ids outside the vocabulary: %v", ids)
	}
	checkStream(t, tok, ids)
	return true
}

func TestDamagedFiles(t *testing.T) {
	r := rand.New(rand.NewPCG(13, 14))
	for _, seed := range seedFiles() {
		if !checkAnyFile(t, seed[0], seed[1]) {
			t.Errorf("the good %s does not load", seed[0])
		}
		for range 200 {
			data := []byte(seed[1])
			data[r.IntN(len(data))] = data[r.IntN(len(data))]
			checkAnyFile(t, seed[0], string(data))
			checkAnyFile(t, seed[0], seed[1][:r.IntN(len(data))])
		}
	}
}

func FuzzLoad(f *testing.F) {
	seeds := seedFiles()
	for i, seed := range seeds {
		f.Add(uint8(i), seed[1])
	}
	f.Fuzz(func(t *testing.T, kind uint8, content string) {
		checkAnyFile(t, seeds[int(kind)%len(seeds)][0], content)
	})
}
