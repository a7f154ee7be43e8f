package tokenizer

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/weft/weft/gguf"
)

// testdata returns a public test file, decompressed.
func testdata(tb testing.TB, name string) []byte {
	tb.Helper()
	data := must(os.ReadFile(filepath.Join(need(tb, "WEFT_TESTDATA"), name)))
	if strings.HasSuffix(name, ".gz") {
		data = must(io.ReadAll(must(gzip.NewReader(bytes.NewReader(data)))))
	}
	return data
}

func lines(data []byte) []string { return strings.Split(strings.TrimSuffix(string(data), "\n"), "\n") }

func llama3Folder(tb testing.TB) fstest.MapFS {
	return folder("tokenizer.json", fmt.Sprintf(`{
		"pre_tokenizer": {"type": "Sequence", "pretokenizers": [
			{"type": "Split", "pattern": {"Regex": %s}, "behavior": "Isolated", "invert": false},
			{"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": true, "use_regex": false}]},
		"decoder": {"type": "ByteLevel", "add_prefix_space": true, "trim_offsets": true},
		"model": {"type": "BPE", "ignore_merges": true, "vocab": %s, "merges": %s}}`,
		jsonOf(llama3Pattern), testdata(tb, "vocab/llama3/encoder.json.gz"), jsonOf(lines(testdata(tb, "vocab/llama3/vocab.bpe.gz")))))
}

func qwenFolder(tb testing.TB) fstest.MapFS {
	return folder("vocab.json", string(testdata(tb, "vocab/qwen/vocab.json.gz")),
		"merges.txt", string(testdata(tb, "vocab/qwen/merges.txt.gz")),
		"tokenizer_config.json", string(testdata(tb, "vocab/qwen/tokenizer_config.json")))
}

var publishedNames = []string{"gpt-2", "llama-bpe", "qwen2", "deepseek-coder", "llama-spm"}

var loaded = map[string]*Tokenizer{}

func published(tb testing.TB, name string) *Tokenizer {
	if loaded[name] == nil {
		switch name {
		case "llama-bpe":
			loaded[name] = must(FromFS(llama3Folder(tb)))
		case "qwen2":
			loaded[name] = must(FromFS(qwenFolder(tb)))
		default:
			loaded[name] = must(FromGGUF(must(gguf.Parse(testdata(tb, "vocab/ggml-vocab-"+name+".gguf")))))
		}
	}
	return loaded[name]
}

func checkPublishedCases(t *testing.T, tok *Tokenizer, name string) {
	base := "vocab/ggml-vocab-" + name + ".gguf"
	checkCases(t, tok, testdata(t, base+".inp"), testdata(t, base+".out"))
}

// checkCases takes the two files of llama.cpp's cases.
func checkCases(t *testing.T, tok *Tokenizer, inputs, outputs []byte) {
	const separator = "\n__ggml_vocab_test__\n"
	texts, wants := strings.Split(strings.TrimSuffix(string(inputs), separator), separator), lines(outputs)
	if len(wants) < 40 || len(texts) != len(wants) {
		t.Fatalf("%d texts for %d results", len(texts), len(wants))
	}
	for i, want := range wants {
		ids := encode(tok, texts[i])
		if got := fmt.Sprint(ids); got != fmt.Sprint(strings.Fields(want)) {
			t.Errorf("%q:\n got %s\nwant %s", texts[i], got, want)
		}
		if got := tok.Decode(ids, DecodeOptions{}); got != texts[i] {
			t.Errorf("%q decodes to %q", texts[i], got)
		}
	}
}

func TestPublishedCases(t *testing.T) {
	for _, name := range publishedNames {
		t.Run(name, func(t *testing.T) { checkPublishedCases(t, published(t, name), name) })
	}
}

func TestCasesInLlamaCppsSource(t *testing.T) {
	for _, name := range []string{"gemma-4", "qwen35"} {
		base := filepath.Join(need(t, "WEFT_TEST_LLAMA_CPP"), "models", "ggml-vocab-"+name+".gguf")
		tok := must(FromGGUF(must(gguf.Parse(must(os.ReadFile(base))))))
		if name == "qwen35" { // llama.cpp leaves out the model's NFC
			tok.normalizers = nil
		}
		checkCases(t, tok, must(os.ReadFile(base+".inp")), must(os.ReadFile(base+".out")))
	}
}

func TestPhi3(t *testing.T) {
	const base = "current/vocab/ggml-vocab-phi-3.gguf"
	tok := must(FromGGUF(must(gguf.Parse(testdata(t, base)))))
	checkCases(t, tok, testdata(t, base+".inp"), testdata(t, base+".out"))
	checkTokens(t, tok, "<s>\n<|user|>\nHi\n<|end|>\n<|assistant|>\n", parse, "<s> ▁ <0x0A> <|user|> ▁Hi <0x0A> <|end|> <|assistant|>")
	if got := spelt(tok, tok.StopIDs()); got != "<|endoftext|> <|end|>" {
		t.Errorf("stops at %s", got)
	}
}

func TestPublishedValues(t *testing.T) {
	for _, c := range []struct {
		name, text string
		want       []int32
	}{
		{"llama-bpe", " Việt", []int32{101798}},
		{"llama-bpe", "3333", []int32{8765, 18}},
		{"qwen2", "3333", []int32{18, 18, 18, 18}},
		{"qwen2", "<|im_end|>", []int32{151645}},
	} {
		if got := encode(published(t, c.name), c.text); !slices.Equal(got, c.want) {
			t.Errorf("%s, %q: got %v, want %v", c.name, c.text, got, c.want)
		}
	}
	for _, name := range publishedNames {
		checkLatin1(t, name, published(t, name))
		checkRoundTrip(t, published(t, name), strings.Repeat("thequickbrownfox", 1<<16))
	}
}

// TestPublishedCasesFromGGUF covers the vocabularies that come in another format.
func TestPublishedCasesFromGGUF(t *testing.T) {
	for name, merges := range map[string][]string{
		"llama-bpe": lines(testdata(t, "vocab/llama3/vocab.bpe.gz")),
		"qwen2":     lines(testdata(t, "vocab/qwen/merges.txt.gz"))[1:],
	} {
		metadata := map[string]any{"model": "gpt2", "pre": name, "tokens": published(t, name).tokens, "merges": merges}
		checkPublishedCases(t, must(fromMetadata(metadata)), name)
	}
}

func BenchmarkEncode(b *testing.B) {
	english := string(testdata(b, "alice29.txt"))
	letters := strings.Join(strings.FieldsFunc(english, func(r rune) bool { return r < 'a' || r > 'z' }), "")
	for _, name := range publishedNames {
		for _, input := range []struct{ name, text string }{
			{"English", english},
			{"word-100kB", letters[:100_000]},
			{"word-1MB", strings.Repeat(letters[:100_000], 10)},
			{"blanks-100kB", strings.Repeat(" ", 100_000)},
			{"blanks-1MB", strings.Repeat(" ", 1_000_000)},
		} {
			b.Run(name+"/"+input.name, func(b *testing.B) {
				tok := published(b, name)
				b.SetBytes(int64(len(input.text)))
				for b.Loop() {
					encode(tok, input.text)
				}
			})
		}
	}
}

// BenchmarkPreTokenizer runs each family over GPT-2's vocabulary.
func BenchmarkPreTokenizer(b *testing.B) {
	english := string(testdata(b, "alice29.txt"))
	for _, name := range []string{"smollm", "tekken", "gpt-4o", "deepseek-llm", "deepseek-v3"} {
		b.Run(name, func(b *testing.B) {
			tok := *published(b, "gpt-2")
			tok.splitters = nil
			must(0, tok.useFamily(families[name]))
			b.SetBytes(int64(len(english)))
			for b.Loop() {
				encode(&tok, english)
			}
		})
	}
}

func BenchmarkLoad(b *testing.B) {
	for name, fsys := range map[string]fstest.MapFS{"llama3-json": llama3Folder(b), "qwen-merges": qwenFolder(b)} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				must(FromFS(fsys))
			}
		})
	}
	b.Run("gpt2-gguf", func(b *testing.B) {
		data := testdata(b, "vocab/ggml-vocab-gpt-2.gguf")
		for b.Loop() {
			must(FromGGUF(must(gguf.Parse(data))))
		}
	})
}

func BenchmarkEncoders(b *testing.B) {
	english := string(testdata(b, "alice29.txt"))
	for name, repo := range map[string]string{"WordPiece": "sentence-transformers/all-MiniLM-L6-v2", "Unigram": "FacebookAI/xlm-roberta-base"} {
		file := hubFile(b, repo, "tokenizer.json")
		b.Run(name+"/load", func(b *testing.B) {
			for b.Loop() {
				fromJSON(file)
			}
		})
		b.Run(name+"/English", func(b *testing.B) {
			tok := fromJSON(file)
			b.SetBytes(int64(len(english)))
			for b.Loop() {
				encode(tok, english)
			}
		})
	}
}
