package tokenizer

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/weft/weft/gguf"
	"github.com/weft/weft/hub"
	"github.com/weft/weft/tools/modeltest"
)

type oracleResult struct {
	IDs  []int32
	Text string
}

func oracle(t *testing.T, file, content string, texts []string) (results []oracleResult) {
	path := modeltest.WriteFile(t, t.TempDir(), file, []byte(content))
	cmd := exec.CommandContext(t.Context(), need(t, "WEFT_TEST_PYTHON"), filepath.FromSlash("../tools/fixtures/tokenizer_ids.py"), path)
	cmd.Stdin, cmd.Stderr = strings.NewReader(jsonOf(texts)), os.Stderr
	must(0, json.Unmarshal(must(cmd.Output()), &results))
	if len(results) != len(texts) {
		t.Fatalf("%d results for %d texts", len(results), len(texts))
	}
	return results
}

func checkResults(t *testing.T, tok *Tokenizer, texts []string, results []oracleResult, opts EncodeOptions) {
	t.Helper()
	wrong := 0
	for i, want := range results {
		ids := must(tok.Encode(texts[i], opts))
		text := tok.Decode(ids, DecodeOptions{})
		if !slices.Equal(ids, want.IDs) || text != want.Text {
			if wrong++; wrong <= 3 {
				t.Errorf("%+q:\n got %v %+q\nwant %v %+q", texts[i], ids, text, want.IDs, want.Text)
			}
		}
	}
	if wrong > 0 {
		t.Errorf("%d of %d texts differ", wrong, len(texts))
	}
}

// checkAgainstHuggingFace compares ids and decoded text on n varied strings.
func checkAgainstHuggingFace(t *testing.T, tokenizerJSON string, n int) {
	tok := must(FromFS(folder("tokenizer.json", tokenizerJSON)))
	var added []string
	for _, a := range slices.Concat(tok.raw.sorted, tok.normalized.sorted) {
		added = append(added, tok.tokens[a.ID])
	}
	texts := variedTexts(n, added...)
	for i := range 40 { // Unigram's ties
		texts = append(texts, strings.Repeat("-", i), "x"+strings.Repeat(".", i), strings.Repeat("0", i))
	}
	checkResults(t, tok, texts, oracle(t, "tokenizer.json", tokenizerJSON, texts), EncodeOptions{AddSpecial: true, ParseSpecial: true})
}

func TestHubTokenizersMatchHuggingFace(t *testing.T) {
	need(t, "WEFT_TEST_PYTHON")
	for _, repo := range []string{
		"HuggingFaceTB/SmolLM2-135M-Instruct", "HuggingFaceTB/SmolLM3-3B", "openai-community/gpt2",
		"EleutherAI/pythia-70m", "FacebookAI/roberta-base", "openai/whisper-tiny",
		"sentence-transformers/all-MiniLM-L6-v2", "sentence-transformers/all-mpnet-base-v2", "google-bert/bert-base-multilingual-cased",
		"sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2", "google/flan-t5-small",
	} {
		t.Run(repo, func(t *testing.T) {
			checkAgainstHuggingFace(t, hubFile(t, repo, "tokenizer.json"), 10_000)
		})
	}
}

func hubFile(t testing.TB, repo, name string) string {
	need(t, "WEFT_TEST_HUB")
	return string(must(os.ReadFile(must(new(hub.Client).File(t.Context(), repo, name)))))
}

// everyCharacter returns texts with all of Unicode's planes that are in use, each character after a letter.
func everyCharacter() (texts []string) {
	var b strings.Builder
	for r := range rune(unicode.MaxRune + 1) {
		if utf8.ValidRune(r) && (r < 0x34000 || r>>12 == 0xE0 || r%0x1000 < 4 || r%0x1000 > 0xFFC) {
			b.WriteString("e" + string(r))
		}
		if r%0x800 == 0x7FF {
			texts = append(texts, b.String())
			b.Reset()
		}
	}
	return texts
}

// TestNormalizersMatchHuggingFace makes a token of each byte, so that the ids are the normalized text.
func TestNormalizersMatchHuggingFace(t *testing.T) {
	need(t, "WEFT_TEST_PYTHON")
	var t5 struct{ Normalizer json.RawMessage }
	must(0, json.Unmarshal([]byte(hubFile(t, "google/flan-t5-small", "tokenizer.json")), &t5))
	const bert = `{"type": "BertNormalizer", "clean_text": %t, "handle_chinese_chars": true, "strip_accents": %s, "lowercase": true}`
	for name, normalizer := range map[string]string{
		"BERT": fmt.Sprintf(bert, true, "null"), "BERT with accents": fmt.Sprintf(bert, false, "false"), "T5": string(t5.Normalizer),
	} {
		t.Run(name, func(t *testing.T) {
			const bytes = `{"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": true, "use_regex": false}`
			file := fmt.Sprintf(`{"normalizer": %s, "pre_tokenizer": %s, "decoder": %[2]s, "model": {"type": "BPE", "vocab": %s, "merges": []}}`,
				normalizer, bytes, goodVocab)
			texts := slices.Concat(everyCharacter(), variedTexts(2000))
			checkResults(t, fromJSON(file), texts, oracle(t, "tokenizer.json", file, texts), parse)
		})
	}
}

// In llama.cpp's files of two models' vocabularies, Encode finds the ids of their originals.
func TestGGUFEncodersMatchHuggingFace(t *testing.T) {
	need(t, "WEFT_TEST_PYTHON")
	for name, repo := range map[string]string{"bert-bge": "sentence-transformers/all-MiniLM-L6-v2", "nomic-bert-moe": "FacebookAI/xlm-roberta-base"} {
		t.Run(name, func(t *testing.T) {
			path := filepath.Join(need(t, "WEFT_TEST_LLAMA_CPP"), "models", "ggml-vocab-"+name+".gguf")
			tok, texts := must(FromGGUF(must(gguf.Parse(must(os.ReadFile(path)))))), variedTexts(3000)
			// XLM-RoBERTa has a token for this blank, and only its tokenizer.json splits there.
			texts = slices.DeleteFunc(texts, func(text string) bool { return strings.Contains(text, "\u0085") })
			results := oracle(t, "tokenizer.json", hubFile(t, repo, "tokenizer.json"), texts)
			checkResults(t, tok, texts, results, EncodeOptions{AddSpecial: true, ParseSpecial: true})
		})
	}
}

func llamaPieces(t *testing.T) (pieces []piece) {
	f := must(gguf.Parse(testdata(t, "vocab/ggml-vocab-llama-spm.gguf")))
	scores, types := must(f.Floats(ggufPrefix+"scores")), must(f.Ints(ggufPrefix+"token_type"))
	for id, token := range must(f.Strings(ggufPrefix + "tokens")) {
		pieces = append(pieces, piece{token, float32(scores[id]), types[id]})
	}
	return pieces
}

func TestSentencePieceMatchesItsLibrary(t *testing.T) {
	need(t, "WEFT_TEST_PYTHON")
	texts, pieces := variedTexts(10_000, "<s>", "<0x41>", "<b>"), llamaPieces(t)
	model := sentencePieceModel(pieces, true, false)
	results := oracle(t, "tokenizer.model", model, texts)
	checkResults(t, must(FromFS(folder("tokenizer.model", model))), texts, results, EncodeOptions{})
	checkResults(t, published(t, "llama-spm"), texts, results, EncodeOptions{})

	pieces = append(pieces, piece{"<b>", 0, pieceUserDefined}, piece{"\n\n", 0, pieceUserDefined}, piece{"▁\t", 0, pieceUserDefined})
	// When it squeezes spaces, the library also drops a typed ▁ that starts a decoded text.
	texts = slices.DeleteFunc(texts[:2000], func(s string) bool { return strings.HasPrefix(strings.TrimLeft(s, " "), space) })
	for _, model := range []string{sentencePieceModel(pieces, false, false), sentencePieceModel(pieces, true, true)} {
		results := oracle(t, "tokenizer.model", model, texts)
		checkResults(t, must(FromFS(folder("tokenizer.model", model))), texts, results, EncodeOptions{})
	}
}

// mergesOf lists every way to make each piece from two, best score first.
func mergesOf(pieces []piece) (vocab map[string]int, merges [][2]string) {
	vocab = map[string]int{}
	for id, p := range pieces {
		vocab[p.text] = id
	}
	for _, p := range slices.SortedStableFunc(slices.Values(pieces), func(a, b piece) int { return cmp.Compare(b.score, a.score) }) {
		for at := range p.text {
			if vocab[p.text[:at]] > 0 && vocab[p.text[at:]] > 0 && p.kind == pieceNormal {
				merges = append(merges, [2]string{p.text[:at], p.text[at:]})
			}
		}
	}
	return vocab, merges
}

func TestSentencePieceFormsMatchHuggingFace(t *testing.T) {
	need(t, "WEFT_TEST_PYTHON")
	vocab, merges := mergesOf(llamaPieces(t))
	for name, steps := range sentencePieceForms {
		t.Run(name, func(t *testing.T) {
			checkAgainstHuggingFace(t, sentencePieceJSON(steps, vocab, merges), 3000)
		})
	}
}

func splitStep(kind, pattern, behavior string, invert bool) string {
	return fmt.Sprintf(`{"type": "Split", "pattern": {%q: %s}, "behavior": %q, "invert": %t}`, kind, jsonOf(pattern), behavior, invert)
}

// TestPreTokenizersMatchHuggingFace runs each over Qwen's vocabulary, which has
// enough merges in every script for a wrong cut to change the ids.
func TestPreTokenizersMatchHuggingFace(t *testing.T) {
	need(t, "WEFT_TEST_PYTHON")
	const bytes = `{"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": true, "use_regex": false}`
	pipelines := map[string][]string{
		"after ByteLevel": {
			`{"type": "Punctuation", "behavior": "Contiguous"}`, `{"type": "ByteLevel", "add_prefix_space": true, "trim_offsets": true}`,
			`{"type": "Digits", "individual_digits": false}`, splitStep("Regex", "[0-9][0-9][0-9]", "Isolated", false),
		},
		"behaviors": {
			splitStep("String", " ", "MergedWithPrevious", false), splitStep("Regex", "[aeiou]n?", "MergedWithNext", false),
			splitStep("String", "t", "Removed", false), splitStep("Regex", `(?=\d)|^.|.$`, "Isolated", false), bytes,
		},
		"inverted": {splitStep("Regex", `[^\n]+`, "Removed", true), splitStep("String", "e", "MergedWithNext", true), splitStep("String", "l", "Contiguous", true), bytes},
	}
	for _, name := range []string{"qwen2", "tekken", "gpt-4o", "deepseek-coder", "deepseek-llm", "deepseek-v3"} {
		for _, expr := range families[name].patterns {
			pipelines[name] = append(pipelines[name], splitStep("Regex", expr, "Isolated", false))
		}
		pipelines[name] = append(pipelines[name], bytes)
	}
	vocab, merges := testdata(t, "vocab/qwen/vocab.json.gz"), jsonOf(lines(testdata(t, "vocab/qwen/merges.txt.gz"))[1:])
	for name, steps := range pipelines {
		t.Run(name, func(t *testing.T) {
			n, normalizer := 2000, "null"
			switch name {
			case "qwen2":
				n, normalizer = 10_000, `{"type": "NFC"}`
			case "behaviors":
				normalizer = `{"type": "Sequence", "normalizers": [{"type": "NFKC"}, {"type": "Strip", "strip_left": true, "strip_right": true}]}`
			case "inverted":
				normalizer = `{"type": "NFD"}`
			}
			checkAgainstHuggingFace(t, fmt.Sprintf(`{"normalizer": %s, "pre_tokenizer": {"type": "Sequence", "pretokenizers": [%s]},
				"decoder": %s, "model": {"type": "BPE", "vocab": %s, "merges": %s}}`, normalizer, strings.Join(steps, ","), bytes, vocab, merges), n)
		})
	}
}
