package llm_test

import (
	"errors"
	"io/fs"
	"log/slog"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/weft/weft/gguf"
	"github.com/weft/weft/hub"
	"github.com/weft/weft/llm"
	"github.com/weft/weft/safetensors"
	"github.com/weft/weft/tools/modeltest"
	"github.com/weft/weft/tools/tinymodel"
)

const ballastBytes = 1 << 20

// withBallast puts a large tensor of no use before a model's own, so that they lie well past its header.
func withBallast(g modeltest.GGUF) []byte {
	ballast := gguf.Tensor{Name: "v.ballast", Type: gguf.F32, Shape: []int{ballastBytes / 4}, Data: make([]byte, ballastBytes)}
	g.Tensors = append([]gguf.Tensor{ballast}, g.Tensors...)
	return g.Bytes()
}

func tinyChatFiles() map[string][]byte {
	files := map[string][]byte{}
	for name, file := range tinymodel.Chat() {
		files[name] = file.Data
	}
	return files
}

func TestAnUnsupportedModelIsRefusedBeforeItsWeights(t *testing.T) {
	mamba, smallTypes := caseGGUF("llama3"), caseGGUF("llama3")
	mamba.Metadata["general.architecture"] = "mamba"
	for i, tensor := range smallTypes.Tensors {
		if tensor.Name == "token_embd.weight" {
			smallTypes.Tensors[i].Type = gguf.Q8_1
		}
	}
	for _, tc := range []struct {
		tag, want string
		config    map[string]any
		gguf      modeltest.GGUF
	}{
		{want: `"mamba"`, config: map[string]any{"model_type": "mamba"}},
		{want: "hqq", config: map[string]any{"quantization_config": map[string]any{"quant_method": "hqq"}}},
		{want: `"mamba"`, tag: ":Q8_0", gguf: mamba},
		{want: "Q8_1", tag: ":Q8_0", gguf: smallTypes},
	} {
		files := tinyChatFiles()
		files["config.json"] = editedCase(t, "llama3", with(tc.config))["config.json"].Data
		files["repo-Q8_0.gguf"] = withBallast(tc.gguf)
		h := modeltest.ServeHub(t, files)
		_, err := llm.Open(t.Context(), "org/repo"+tc.tag, llm.Options{Backend: "cpu"})
		if wantError(t, err, tc.want); !errors.Is(err, llm.ErrUnsupported) {
			t.Errorf("%v is not ErrUnsupported", err)
		}
		if a, b := h.Sent("model.safetensors"), h.Sent("repo-Q8_0.gguf"); a > 0 || b > ballastBytes/8 {
			t.Errorf("%v, after %d and %d bytes of weights", err, a, b)
		}
	}
}

func TestTheHubRefusesWhatAFolderDoes(t *testing.T) {
	adapter := map[string][]byte{"adapter_config.json": []byte(`{"peft_type": "LORA"}`), "adapter_model.safetensors": make([]byte, ballastBytes)}
	withConfig := maps.Clone(adapter)
	withConfig["config.json"] = caseFile("llama3", "config.json")
	modelOpt := map[string][]byte{
		"config.json": withConfig["config.json"], "hf_quant_config.json": []byte(`{"quantization": {"quant_algo": "NVFP4_AWQ"}}`),
		"model.safetensors": modeltest.Safetensors(safetensors.Tensor{Name: "x", Type: "U8", Shape: []int{ballastBytes}, Data: make([]byte, ballastBytes)}),
	}
	for _, files := range []map[string][]byte{adapter, withConfig, modelOpt} {
		h, dir := modeltest.ServeHub(t, files), modeltest.WriteFiles(t, files)
		_, local := llm.Inspect(t.Context(), dir, llm.Options{})
		_, err := llm.Open(t.Context(), "org/repo", llm.Options{Backend: "cpu"})
		if wantError(t, err, strings.Replace(local.Error(), dir, "org/repo", 1)); !errors.Is(err, llm.ErrUnsupported) {
			t.Errorf("%v is not ErrUnsupported", err)
		}
		if n := h.Sent("adapter_model.safetensors") + h.Sent("model.safetensors"); n > ballastBytes/8 {
			t.Errorf("%v, after %d bytes of weights", err, n)
		}
	}
	modeltest.ServeHub(t, modelOpt)
	must((&hub.Client{}).Pull(t.Context(), "org/repo"))
	_, err := llm.Inspect(t.Context(), "org/repo", llm.Options{Hub: &hub.Client{Offline: true}})
	wantError(t, err, `ModelOpt "NVFP4_AWQ"`)
}

// Open relies on this too: a family whose survey reads values that a preview lacks would be refused wrongly.
func TestInspectGivesTheSameFromHeadersAlone(t *testing.T) {
	for _, entry := range must(os.ReadDir(toyCases)) {
		toy := entry.Name()
		files := map[string][]byte{"config.json": caseFile(toy, "config.json"), "model.safetensors": caseFile(toy, "model.safetensors")}
		paths := map[string]string{"org/repo": "."}
		if _, err := os.Stat(filepath.Join(toyCases, toy, "model.gguf")); err == nil {
			files["x.gguf"], paths["org/repo:x.gguf"] = withBallast(caseGGUF(toy)), "x.gguf"
		}
		h, dir := modeltest.ServeHub(t, files), modeltest.WriteFiles(t, files)
		for name, path := range paths {
			want := must(llm.Inspect(t.Context(), filepath.Join(dir, path), llm.Options{}))
			want.Name = name
			if got, err := llm.Inspect(t.Context(), name, llm.Options{}); !reflect.DeepEqual(got, want) {
				t.Errorf("%s as %s: got %+v (%v), want %+v", toy, name, got, err, want)
			}
		}
		if a, b := h.Sent("model.safetensors"), h.Sent("x.gguf"); a > len(files["model.safetensors"])/2 || b > ballastBytes/8 {
			t.Errorf("%s took %d and %d bytes of weights", toy, a, b)
		}
	}
}

func TestOpenFromTheHub(t *testing.T) {
	h := modeltest.ServeHub(t, tinyChatFiles())
	tokenizer := must(llm.OpenTokenizer(t.Context(), "org/repo", llm.Options{}))
	if n := h.Sent("model.safetensors"); n > 0 || len(tokenizer.StopIDs()) == 0 {
		t.Errorf("the tokenizer took %d bytes of weights, and stops at %v", n, tokenizer.StopIDs())
	}
	want := logits(t, openTiny(t, llm.Options{}), letters(1, 4), 0)
	for _, name := range []string{"https://huggingface.co/org/repo/tree/main", "hf.co/org/repo", os.Getenv("HF_ENDPOINT") + "/org/repo"} {
		m := openPath(t, name, llm.Options{})
		if got := logits(t, m, letters(1, 4), 0); !reflect.DeepEqual(got, want) || !m.Info().HasChatTemplate {
			t.Errorf("%s is not the model: %+v", name, m.Info())
		}
		t.Setenv("HF_HUB_OFFLINE", "1")
	}
}

func TestOpenThroughAMirrorThatLimitsAndRefusesRanges(t *testing.T) {
	h := modeltest.ServeHub(t, tinyChatFiles())
	var requests atomic.Int32
	mirror := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case requests.Add(1) == 1:
			w.WriteHeader(http.StatusTooManyRequests)
		case r.Header.Get("Range") != "":
			w.WriteHeader(http.StatusNotImplemented)
		default:
			h.ServeHTTP(w, r)
		}
	}))
	defer mirror.Close()
	t.Setenv("HF_ENDPOINT", mirror.URL)
	var log strings.Builder
	openPath(t, "org/repo", llm.Options{Logger: slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelWarn}))})
	if !strings.Contains(log.String(), "rate limit") {
		t.Errorf("the log has %q", log.String())
	}
}

func TestAWrongNameSaysHowToNameAModel(t *testing.T) {
	t.Setenv("HF_HUB_OFFLINE", "1")
	for name, want := range map[string]string{
		"llama3.2:3b": "org/repo:Q4_K_M", "llama3.2": "org/repo:Q4_K_M", "registry.ollama.ai/library/qwen3:8b": "org/repo:Q4_K_M",
		"models/none.gguf": "file does not exist", "./none": "file does not exist",
	} {
		_, err := llm.Inspect(t.Context(), name, llm.Options{})
		if wantError(t, err, name, want); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("%v is not ErrNotExist", err)
		}
	}
	_, err := llm.Inspect(t.Context(), "https://ollama.com/library/llama3.2", llm.Options{})
	wantError(t, err, "want org/repo")
}

func TestAFilesWordsAreShownAsText(t *testing.T) {
	g := caseGGUF("llama3")
	g.Tensors = append(g.Tensors, gguf.Tensor{Name: "blk.0.\x1b[2J", Type: gguf.F32, Shape: []int{1}, Data: make([]byte, 4)})
	modeltest.ServeHub(t, map[string][]byte{"x.gguf": g.Bytes()})
	_, err := llm.Inspect(t.Context(), "org/repo:x.gguf", llm.Options{})
	wantError(t, err, `blk.0.\x1b[2J`)
}
