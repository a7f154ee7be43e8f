package main

import (
	"bytes"
	"fmt"
	"math"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/weft/weft/internal/float16"
	"github.com/weft/weft/llm"
	"github.com/weft/weft/tools/modeltest"
)

func succeed(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// shrunk keeps a model's heads, and one layer of each kind.
func shrunk(m model) model {
	m.hidden, m.vocab, m.layers = 64, 100, 1
	m.dense, m.expertWidth, m.experts = min(m.dense, 256), min(m.expertWidth, 32), min(m.experts, 10)
	if m.deltaHeads > 0 {
		m.layers = deltaPeriod
	} else if m.architecture == gemma4 {
		m.layers = gemmaPeriod
	}
	return m
}

// checkRuns saves a shrunk model, and has Weft work out some logits.
func checkRuns(t *testing.T, m model, name string) llm.Info {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	succeed(t, shrunk(m).save(path))
	opened, err := llm.Open(t.Context(), path, llm.Options{Backend: "cpu", Context: 64, MaxBatch: 1, NoTokenizer: true})
	succeed(t, err)
	defer func() { succeed(t, opened.Close()) }()
	for logits, err := range opened.Logits(t.Context(), []int32{1, 2, 3}, 0) {
		succeed(t, err)
		if spread := slices.Max(logits) - slices.Min(logits); !(spread > 0 && spread < math.MaxFloat32) {
			t.Errorf("the logits are %v", logits)
		}
	}
	return opened.Info()
}

func TestWeftRunsEveryShape(t *testing.T) {
	types := slices.DeleteFunc(strings.Split(names(recipes), ", "), func(name string) bool { return recipes[name].fp8 != nil })
	for i, name := range strings.Split(names(shapes), ", ") {
		t.Run(name, func(t *testing.T) {
			m, err := parse([]string{name, types[(i+2)%len(types)], ""}) // this gives gpt-oss its MXFP4
			succeed(t, err)
			checkRuns(t, m, []string{"model.gguf", "model-00001-of-00003.gguf"}[i%2])
		})
	}
}

func TestWeftRunsFP8Folders(t *testing.T) {
	for _, args := range []string{"llama-8b FP8", "llama-1b FP8_BLOCK", "qwen3-30b-a3b FP8_BLOCK"} {
		m, err := parse(append(strings.Fields(args), ""))
		succeed(t, err)
		if info := checkRuns(t, m, "folder"); !info.DeclaresFP8Products || info.LeftOut != nil {
			t.Errorf("%s: got %+v", args, info)
		}
	}
}

func TestCodesHaveTheirSpreadAndNoNaN(t *testing.T) {
	const n = 1 << 16
	var sum, squares float64
	for _, code := range drawCodes(rand.New(rand.NewPCG(1, 2)), n) {
		value := float64(float16.FromE4M3(code))
		if math.Abs(value) > 448 {
			t.Fatalf("drew the code %#x", code)
		}
		sum, squares = sum+value, squares+value*value
	}
	if mean, spread := sum/n, math.Sqrt(squares/n); math.Abs(mean) > 2 || math.Abs(spread-codeSpread) > 2 {
		t.Errorf("the mean is %g, and the spread %g", mean, spread)
	}
}

// The figures are those of the files that llama.cpp was measured on.
func TestATokenizerIsCopied(t *testing.T) {
	vocabulary := modeltest.GGUF{Metadata: map[string]any{
		"tokenizer.ggml.model": "llama", "tokenizer.ggml.tokens": []string{"<unk>", "<s>", "</s>", "▁a"},
		"tokenizer.ggml.scores": []float32{0, 0, 0, -1}, "tokenizer.ggml.token_type": []int32{2, 3, 3, 1}, "tokenizer.ggml.eos_token_id": uint32(2),
	}}
	source := modeltest.WriteFile(t, t.TempDir(), "vocab.gguf", vocabulary.Bytes())
	_, err := readTokenizer(source, 3)
	modeltest.WantError(t, err, "has 4 tokens")

	m, err := parse([]string{"llama-135m", "Q8_0", ""})
	succeed(t, err)
	m.tokenizer, err = readTokenizer(source, m.vocab)
	succeed(t, err)
	path := filepath.Join(t.TempDir(), "model.gguf")
	succeed(t, shrunk(m).save(path))
	copied, err := llm.OpenTokenizer(t.Context(), path, llm.Options{})
	succeed(t, err)
	if id, _ := copied.ID("▁a"); id != 3 || !slices.Contains(copied.StopIDs(), 2) {
		t.Errorf("got the id %d, and the ends %v", id, copied.StopIDs())
	}
}

func TestBytesForAToken(t *testing.T) {
	for args, want := range map[string]string{
		"qwen3-30b-a3b Q4_K_M": "1.920", "qwen3.5-35b-a3b Q4_K_M": "1.976", "qwen3.5-27b Q4_K_M": "15.821",
		"gpt-oss-20b MXFP4": "2.575", "gemma4-26b-a4b Q4_K_M": "2.590",
	} {
		m, err := parse(append(strings.Fields(args), ""))
		succeed(t, err)
		if _, perToken := m.sizes(); fmt.Sprintf("%.3f", float64(perToken)/1e9) != want {
			t.Errorf("%s: a token reads %d bytes; want %s GB", args, perToken, want)
		}
	}
}

func TestCommandLine(t *testing.T) {
	path := filepath.Join(t.TempDir(), "model.gguf")
	for _, c := range []struct {
		args   []string
		status int
		says   string
	}{
		{nil, exitUsage, "gpt-oss-20b"},
		{[]string{"llama-2b", "Q8_0", path}, exitUsage, `"llama-2b"`},
		{[]string{"llama-1b", "Q9_0", path}, exitUsage, `"Q9_0"`},
		{[]string{"llama-1b", "Q8_0", path, "0"}, exitUsage, "1 to 16"},
		{[]string{"llama-1b", "Q8_0", path, "17"}, exitUsage, "1 to 16"},
		{[]string{"llama-1b", "Q8_0", filepath.Join(path, "below")}, exitFailure, "below"},
		{[]string{"llama-135m", "Q4_0", path + "-00001-of-00000.gguf", "1"}, exitFailure, "want 2 to 11"},
		{[]string{"gpt-oss-20b", "FP8", path}, exitUsage, "llama, qwen3moe"},
		{[]string{"-vocab", path, "llama-1b", "FP8", path}, exitUsage, "-vocab is for GGUF"},
		{[]string{"llama-135m", "FP8", filepath.Dir(path)}, exitFailure, "exists"},
		{[]string{"llama-135m", "Q4_0", path, "1"}, 0, "0.02 GB"},
	} {
		var output bytes.Buffer
		if status := run(c.args, &output, &output); status != c.status || !strings.Contains(output.String(), c.says) {
			t.Errorf("%q: status %d and %q; want %d and %q", c.args, status, &output, c.status, c.says)
		}
	}
}
