package llm_test

import (
	"encoding/binary"
	"encoding/json"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/weft/weft/hub"
	"github.com/weft/weft/llm"
	"github.com/weft/weft/llm/internal/family"
)

const toyCases = "../tools/toymodels/testdata"

// expectation is what transformers computed for a model: see tools/fixtures/architectures.py.
type expectation struct {
	Tokens  []int32
	From    int
	Prompts map[int][]int32 // of a mixture of experts, by their lengths
	rows    [][]float32
}

func readExpectation(t *testing.T, folder string) (e expectation) {
	t.Helper()
	if err := json.Unmarshal(must(os.ReadFile(filepath.Join(folder, "expected.json"))), &e); err != nil {
		t.Fatal(err)
	}
	data := must(os.ReadFile(filepath.Join(folder, "expected.f32")))
	values := make([]float32, len(data)/4)
	must(binary.Decode(data, binary.LittleEndian, values))
	e.rows = slices.Collect(slices.Chunk(values, len(values)/(len(e.Tokens)-e.From)))
	return e
}

// prompt returns a prompt to generate from. A mixture has its own, whose answers no rounding can send to other experts.
func (e expectation) prompt(length int) []int32 {
	if e.Prompts != nil {
		return e.Prompts[length]
	}
	return e.Tokens[:length]
}

// rowTolerance is the relative L2 error allowed in the logits of any one position.
//
// A GPU multiplies most dense models' BF16 weights in bfloat16, which rounds each activation by 0.17%. Over the 30 or
// more roundings on a token's way that makes about 1%. In a model of real width every position is near that figure. One
// that is 32 wide does not, and its worst position has been seen at 4%, as in transformers' own bfloat16. There the usual
// tolerance holds for all the positions together, and one alone may have three times as much.
func rowTolerance(m *llm.Model) float64 {
	info, backend := m.Info(), m.Device().Backend
	becomesF16 := info.Experts > 0 || info.CacheBytes(0) > 0 || strings.HasPrefix(info.Architecture, "gemma4")
	if backend == "cuda" && info.Hidden <= 32 && !becomesF16 && slices.Contains(info.WeightTypes, "BF16") {
		return 3 * tolerance(backend)
	}
	return tolerance(backend)
}

// errorsOf returns the relative L2 error of the logits of all positions together, and of the worst.
func (e expectation) errorsOf(t *testing.T, m *llm.Model) (overall, worst float64) {
	t.Helper()
	rows := logits(t, m, e.Tokens, e.From)
	return worstError([][]float32{slices.Concat(rows...)}, [][]float32{slices.Concat(e.rows...)}), worstError(rows, e.rows)
}

func (e expectation) check(t *testing.T, m *llm.Model) {
	t.Helper()
	overall, worst := e.errorsOf(t, m)
	t.Logf("relative L2 error %.2g, and %.2g at the worst position", overall, worst)
	if limit := tolerance(m.Device().Backend); !(overall < limit && worst < rowTolerance(m)) {
		t.Errorf("the logits differ from transformers' by %g, and by %g at the worst position; the limits are %g and %g",
			overall, worst, limit, rowTolerance(m))
	}
}

// checkDecode holds the recorded one-token step to the same model's pass over a whole prompt.
func checkDecode(t *testing.T, m *llm.Model, prompt []int32) {
	t.Helper()
	result := collect(t, m.GenerateTokens(t.Context(), prompt, llm.GenerateOptions{MaxTokens: 8, IgnoreEOS: true, TopLogprobs: 20}))
	wantAsIfAlone(t, m, prompt, result.Tokens)
}

// wantAsIfAlone holds an answer's alternatives to the logits of a pass over the whole text, which reuses nothing.
func wantAsIfAlone(t *testing.T, m *llm.Model, prompt []int32, answer []llm.Token) {
	t.Helper()
	rows := logits(t, m, slices.Concat(prompt, ids(answer[:len(answer)-1])), len(prompt)-1)
	for i, token := range answer {
		for _, other := range token.Top {
			got, want := other.Logprob-token.Logprob, float64(rows[i][other.ID]-rows[i][token.ID])
			if !(math.Abs(got-want) < 3*rowTolerance(m)) {
				t.Fatalf("step %d puts token %d at %g from the best, but the whole prompt gives %g", i, other.ID, got, want)
			}
		}
	}
}

// isEncoder reports whether a family has a toy that embeds, and cannot be opened to generate.
func isEncoder(t *testing.T, name string) bool {
	_, err := llm.Inspect(t.Context(), filepath.Join(sentenceToys, name), llm.Options{Pooling: "none"})
	return err != nil && strings.Contains(err.Error(), "it is an encoder")
}

func checkCases(t *testing.T, root string) {
	paths := slices.Concat(must(filepath.Glob(filepath.Join(root, "*"))), must(filepath.Glob(filepath.Join(root, "*", "*.gguf"))))
	var families []string
	for _, path := range paths {
		families = append(families, must(llm.Inspect(t.Context(), path, llm.Options{})).Architecture)
	}
	for _, name := range family.Names() {
		if !slices.Contains(families, name) && !isEncoder(t, name) {
			t.Errorf("%s has no %s model: add a case to tools/fixtures/cases", root, name)
		}
	}
	onEachBackend(t, func(t *testing.T, backend string) {
		for _, path := range paths {
			t.Run(filepath.ToSlash(must(filepath.Rel(root, path))), func(t *testing.T) {
				folder := path
				if filepath.Ext(path) == ".gguf" {
					folder = filepath.Dir(path)
				}
				e, m := readExpectation(t, folder), openPath(t, path, llm.Options{Backend: backend, NoFP8Products: true})
				if backend == "ref" && len(e.Tokens) > 150 { // it is slow, and this is well past every window
					e.Tokens, e.rows = e.Tokens[:100], e.rows[:100]
				}
				e.check(t, m)
				checkDecode(t, m, e.prompt(30))
			})
		}
	})
}

func TestArchitecturesAtToySizes(t *testing.T) { checkCases(t, toyCases) }

func runFixture(t *testing.T, script string, args ...string) {
	t.Helper()
	args = append([]string{filepath.Join("..", "tools", "fixtures", script)}, args...)
	if out, err := exec.CommandContext(t.Context(), need(t, "WEFT_TEST_PYTHON"), args...).CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", script, err, out)
	}
}

func TestArchitecturesAtRealHeadSizes(t *testing.T) {
	root := t.TempDir()
	runFixture(t, "architectures.py", "small", root)
	checkCases(t, root)
}

// These toys have a GGUF file from our own writer, which may share our misreadings. Of the others like them, the converter
// drops a setting or wants a tokenizer.
func TestTwinsFromTheConverter(t *testing.T) {
	need(t, "WEFT_TEST_LLAMA_CPP")
	var folders []string
	for _, name := range []string{"llama2-linear", "llama3", "qwen2-yarn", "qwen3", "smollm3"} {
		folders = append(folders, filepath.Join(t.TempDir(), name))
		if err := os.CopyFS(folders[len(folders)-1], os.DirFS(filepath.Join(toyCases, name))); err != nil {
			t.Fatal(err)
		}
	}
	runFixture(t, "gguf_twin.py", folders...)
	for _, folder := range folders {
		t.Run(filepath.Base(folder), func(t *testing.T) {
			readExpectation(t, folder).check(t, openPath(t, filepath.Join(folder, "converted.gguf"), llm.Options{}))
		})
	}
}

// The comparison is worth something only if leaving a feature out fails it.
func TestToyCasesDependOnTheirFeatures(t *testing.T) {
	plainRope := map[string]any{"rope_type": "default"}
	for _, c := range []struct {
		name string
		edit func(config map[string]any)
	}{
		{"llama2-linear", func(c map[string]any) { c["rope_scaling"] = plainRope }},
		{"llama3", func(c map[string]any) { c["rope_scaling"] = plainRope }},
		{"qwen2-yarn", func(c map[string]any) { c["rope_parameters"].(map[string]any)["attention_factor"] = 1 }},
		{"mistral", func(c map[string]any) { c["sliding_window"] = 25 }},
		{"smollm3", func(c map[string]any) { c["no_rope_layers"] = []int{1, 1, 1, 1, 1} }},
		{"granite", func(c map[string]any) { c["attention_multiplier"] = 0.25 }},
		{"granite", func(c map[string]any) { c["rms_norm_eps"] = 0.05 * 0.4 * 0.4 }},
		{"granite4", func(c map[string]any) { c["position_embedding_type"] = "nope" }},
		{"granite-moe-shared", func(c map[string]any) { c["num_experts_per_tok"] = 3 }},
		{"qwen3-moe", func(c map[string]any) { c["norm_topk_prob"] = false }},
		{"qwen3-moe-mixed", func(c map[string]any) { c["norm_topk_prob"] = true }},
		{"qwen3-moe-mixed", func(c map[string]any) { c["use_sliding_window"] = false }},
		{"gpt-oss-odd", func(c map[string]any) { delete(c, "swiglu_alpha") }},
		{"gpt-oss-odd", func(c map[string]any) { delete(c, "layer_types") }},
		{"gpt-oss-mxfp4", func(c map[string]any) { c["swiglu_limit"] = 100 }},
		{"gpt-oss-mxfp4", func(c map[string]any) { c["rope_parameters"].(map[string]any)["truncate"] = true }},
		{"gemma4", func(c map[string]any) { c["final_logit_softcapping"] = 30 }},
		{"gemma4", func(c map[string]any) {
			c["rope_parameters"].(map[string]any)["full_attention"].(map[string]any)["partial_rotary_factor"] = 0.5
		}},
		{"gemma4-shared", func(c map[string]any) { c["sliding_window"] = 25 }},
		{"gemma4-experts", func(c map[string]any) { c["top_k_experts"] = 3 }},
		{"gemma3", func(c map[string]any) { c["query_pre_attn_scalar"] = 20 }},
		{"gemma3", func(c map[string]any) {
			ropes := c["rope_parameters"].(map[string]any)
			ropes["sliding_attention"] = map[string]any{"rope_type": "linear", "factor": 8, "rope_theta": 1e4}
		}},
	} {
		e, m := readExpectation(t, filepath.Join(toyCases, c.name)), openFS(t, editedCase(t, c.name, c.edit), ".", llm.Options{})
		if overall, worst := e.errorsOf(t, m); overall < tolerance("cpu") && worst < max(rowTolerance(m), tolerance("cpu")) {
			t.Errorf("%s with a wrong configuration is within %g of transformers", c.name, worst)
		}
	}
}

func TestStoriesGivesLlamaCppsText(t *testing.T) {
	const want = ", there was a little girl named Lily. She loved to play outside in the park. One day, she saw a big, red ball."
	path := publicFile(t, "stories260K.gguf")
	onEachBackend(t, func(t *testing.T, backend string) {
		m := openPath(t, path, llm.Options{Backend: backend})
		result := collect(t, m.Generate(t.Context(), "Once upon a time", llm.GenerateOptions{MaxTokens: 40}))
		if result.Text != want {
			t.Errorf("got %q, want %q", result.Text, want)
		}
		// A SentencePiece answer keeps the space that joins it to its prompt.
		if got := collect(t, m.Generate(t.Context(), "Once upon a time, there", llm.GenerateOptions{MaxTokens: 2})).Text; got != " was a" {
			t.Errorf("got %q, want %q", got, " was a")
		}
	})
}

func TestDefaultModelMatchesTransformers(t *testing.T) {
	need(t, "WEFT_TEST_HUB")
	const prompt, length = "The capital of France is", 32
	out := t.TempDir()
	runFixture(t, "trained_model.py", must((&hub.Client{}).Pull(t.Context(), llm.DefaultModel)), prompt, "32", out)
	e := readExpectation(t, out)
	onEachBackend(t, func(t *testing.T, backend string) {
		m := openPath(t, "", llm.Options{Backend: backend})
		e.check(t, m)
		if backend != "ref" {
			answer := collect(t, m.Chat(t.Context(), []llm.Message{{Role: "user", Content: "What is the capital of France?"}},
				llm.GenerateOptions{MaxTokens: 100}))
			if answer.Text != "The capital of France is Paris." || answer.FinishReason != llm.FinishStop {
				t.Errorf("got %q, ended by %s", answer.Text, answer.FinishReason)
			}
			return
		}
		result := collect(t, m.Generate(t.Context(), prompt, llm.GenerateOptions{MaxTokens: length, IgnoreEOS: true}))
		if got, want := ids(result.Tokens), e.Tokens[len(e.Tokens)-length:]; !slices.Equal(got, want) {
			t.Errorf("got the greedy tokens %v, want %v", got, want)
		}
	})
}
