package llm_test

import (
	"encoding/json"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/weft/weft/gguf"
	"github.com/weft/weft/llm"
	"github.com/weft/weft/safetensors"
	"github.com/weft/weft/tokenizer"
	"github.com/weft/weft/tools/modeltest"
)

func TestInspectCountsActiveExperts(t *testing.T) {
	const table, expert, layers = 51 * 32, 3 * 16 * 32, 2
	for _, path := range []string{"mixtral", "mixtral/model.gguf"} {
		info := must(llm.Inspect(t.Context(), filepath.Join(toyCases, path), llm.Options{}))
		if info.Architecture != "mixtral" || info.Experts != 4 || info.ActiveExperts != 2 || info.ExpertWidth != 16 {
			t.Errorf("got %+v", info)
		}
		// Of four experts, one token leaves out two, two tokens one, and many none.
		whole := info.WeightBytes - 2*table
		got := []int64{info.Parameters - info.ActiveParameters, whole - info.StepBytes, whole - info.BatchBytes(2), whole - info.BatchBytes(99)}
		if want := []int64{2 * expert * layers, 2 * 2 * expert * layers, 2 * expert * layers, 0}; !slices.Equal(got, want) {
			t.Errorf("%s leaves out %v, want %v", path, got, want)
		}
	}
}

func ggufFolder(g modeltest.GGUF) fstest.MapFS { return fstest.MapFS{"x.gguf": {Data: g.Bytes()}} }

// The first GGUF files of Mixtral have a tensor for each expert.
func TestUnstackedGGUFExperts(t *testing.T) {
	g := caseGGUF("mixtral")
	var tensors []gguf.Tensor
	for _, stack := range g.Tensors {
		module, isStack := strings.CutSuffix(stack.Name, "_exps.weight")
		if !isStack {
			tensors = append(tensors, stack)
			continue
		}
		for expert, data := range slices.Collect(slices.Chunk(stack.Data, len(stack.Data)/stack.Shape[0])) {
			tensors = append(tensors, gguf.Tensor{Name: fmt.Sprintf("%s.%d.weight", module, expert), Type: stack.Type, Shape: stack.Shape[1:], Data: data})
		}
	}
	g.Tensors = tensors
	readExpectation(t, filepath.Join(toyCases, "mixtral")).check(t, openFS(t, ggufFolder(g), ".", llm.Options{}))
}

func TestMergedGGUFExperts(t *testing.T) {
	g := caseGGUF("qwen3-moe")
	find := func(name string) int {
		return slices.IndexFunc(g.Tensors, func(t gguf.Tensor) bool { return t.Name == name })
	}
	for _, layer := range []string{"blk.0.", "blk.1."} {
		gateAt, upAt := find(layer+"ffn_gate_exps.weight"), find(layer+"ffn_up_exps.weight")
		gate, up := g.Tensors[gateAt], g.Tensors[upAt]
		merged := gguf.Tensor{Name: layer + "ffn_gate_up_exps.weight", Type: gate.Type, Shape: []int{gate.Shape[0], 2 * gate.Shape[1], gate.Shape[2]}}
		size := len(gate.Data) / gate.Shape[0]
		for at := 0; at < len(gate.Data); at += size {
			merged.Data = slices.Concat(merged.Data, gate.Data[at:at+size], up.Data[at:at+size])
		}
		g.Tensors[gateAt] = merged
		g.Tensors = slices.Delete(g.Tensors, upAt, upAt+1)
	}
	readExpectation(t, filepath.Join(toyCases, "qwen3-moe")).check(t, openFS(t, ggufFolder(g), ".", llm.Options{}))
}

// The published GGUF files of gpt-oss do not say that their YaRN has no truncation.
func TestGPTOSSWithoutItsTruncationKey(t *testing.T) {
	const scaling = "gpt-oss.rope.scaling."
	for factor, want := range map[float32]bool{32: false, 16: true} {
		g := caseGGUF("gpt-oss-mxfp4")
		g.Metadata[scaling+"factor"], g.Metadata[scaling+"original_context_length"] = factor, uint32(4096)
		lastLogits := func() []float32 {
			return logits(t, openFS(t, ggufFolder(g), ".", llm.Options{Context: 64}), []int32{1, 2, 3, 4}, 3)[0]
		}
		delete(g.Metadata, scaling+"yarn_truncate")
		unsaid := lastLogits()
		for _, truncate := range []bool{false, true} {
			g.Metadata[scaling+"yarn_truncate"] = truncate
			if same := slices.Equal(lastLogits(), unsaid); same != (truncate == want) {
				t.Errorf("with a factor of %v, is a missing key the same as %v? %v", factor, truncate, same)
			}
		}
	}
}

func TestRefusedMixtures(t *testing.T) {
	config := func(name, key string, value any) fstest.MapFS {
		return editedCase(t, name, with(map[string]any{key: value}))
	}
	edited := func(name, tensor string, edit func(*safetensors.Tensor)) fstest.MapFS {
		tensors := caseTensors(name)
		edit(&tensors[slices.IndexFunc(tensors, func(t safetensors.Tensor) bool { return strings.HasSuffix(t.Name, tensor) })])
		return caseWithTensors(name, tensors)
	}
	drop := func(t *safetensors.Tensor) { t.Name = "dropped" }
	for want, folder := range map[string]fstest.MapFS{
		"number of experts is 2000":         config("mixtral", "num_local_experts", 2000),
		"number of experts is -1":           config("gpt-oss-odd", "num_experts", -1),
		"experts for each token is 5":       config("mixtral", "num_experts_per_tok", 5),
		"size of an expert is 0":            config("qwen3-moe", "moe_intermediate_size", 0),
		"decoder_sparse_step is 0":          config("qwen3-moe", "decoder_sparse_step", 0),
		"swiglu_limit is 0":                 config("gpt-oss-odd", "swiglu_limit", 0),
		"size of the shared expert is -1":   config("granite-moe-shared", "shared_intermediate_size", -1),
		"would not use":                     config("granite-moe-shared", "shared_intermediate_size", 0),
		"experts.3.w3.weight is missing":    edited("mixtral", "experts.3.w3.weight", drop),
		"self_attn.sinks is missing":        edited("gpt-oss-odd", "sinks", drop),
		"gate_up_proj_bias is missing":      edited("gpt-oss-odd", "gate_up_proj_bias", drop),
		"down_proj_scales is missing":       edited("gpt-oss-mxfp4", "down_proj_scales", drop),
		"has type I8, but MXFP4 needs U8":   edited("gpt-oss-mxfp4", "down_proj_blocks", func(t *safetensors.Tensor) { t.Type = "I8" }),
		"type I16, of tensor model.layers.": edited("gpt-oss-odd", "down_proj", func(t *safetensors.Tensor) { t.Type = "I16" }),
	} {
		_, err := llm.OpenFS(t.Context(), folder, ".", llm.Options{Backend: "ref"})
		wantError(t, err, want)
	}
}

func TestExpertsWithBF16InOneOfGateAndUp(t *testing.T) {
	for _, name := range []string{"blk.0.ffn_up_exps", "blk.0.ffn_up_shexp"} {
		g := caseGGUF("qwen3.5-moe")
		g.Tensors[slices.IndexFunc(g.Tensors, func(t gguf.Tensor) bool { return t.Name == name+".weight" })].Type = gguf.F16
		_, err := llm.OpenFS(t.Context(), ggufFolder(g), ".", llm.Options{Backend: "ref"})
		wantError(t, err, name+" is not supported")
	}
}

// TestTrainedModelMatchesTransformers runs a folder that is too large for every run of the tests, and its GGUF files.
func TestTrainedModelMatchesTransformers(t *testing.T) {
	const question, answerTokens, textTokens = "Why is the sky blue?", 48, 1000
	folder, textFile, out := need(t, "WEFT_TEST_TRAINED"), publicFile(t, "alice29.txt"), t.TempDir()
	runFixture(t, "trained_model.py", folder, question, fmt.Sprint(answerTokens), out, "--chat", "--score", textFile, fmt.Sprint(textTokens))
	var want struct {
		Answer     string
		Perplexity float64
	}
	if err := json.Unmarshal(must(os.ReadFile(filepath.Join(out, "expected.json"))), &want); err != nil {
		t.Fatal(err)
	}
	for _, path := range append(must(filepath.Glob(filepath.Join(folder, "*.gguf"))), folder) {
		t.Run(filepath.Base(path), func(t *testing.T) {
			m := openPath(t, path, llm.Options{Context: 2 * textTokens})
			answer := collect(t, m.Chat(t.Context(), []llm.Message{{Role: "user", Content: question}}, llm.GenerateOptions{MaxTokens: answerTokens}))
			if answer.Text != want.Answer {
				t.Errorf("got the answer %q, want %q", answer.Text, want.Answer)
			}
			tokens := must(m.Tokenizer().Encode(string(must(os.ReadFile(textFile))), tokenizer.EncodeOptions{AddSpecial: true}))
			got := perplexity(t, m, tokens[:textTokens])
			t.Logf("perplexity %.4f, and %.4f in transformers; the answer is %q", got, want.Perplexity, answer.Text)
			if !(math.Abs(got/want.Perplexity-1) < 0.005) {
				t.Error("the perplexities differ by more than 0.5%")
			}
		})
	}
}

func perplexity(t *testing.T, m *llm.Model, tokens []int32) float64 {
	var loss float64
	for i, row := range logits(t, m, tokens[:len(tokens)-1], 0) {
		var sum float64
		for _, logit := range row {
			sum += math.Exp(float64(logit - row[tokens[i+1]]))
		}
		loss += math.Log(sum)
	}
	return math.Exp(loss / float64(len(tokens)-1))
}
