package main

import (
	"runtime/debug"
	"strings"
	"testing"

	"github.com/weft/weft/tools/modeltest"
)

// wantRun runs a command line in the environment as it is, and looks for words in all that it writes.
func wantRun(t *testing.T, line string, status int, words ...string) string {
	t.Helper()
	var text strings.Builder
	got := run(t.Context(), strings.Fields(line), &console{out: &text, err: &text})
	for _, word := range words {
		if got != status || !strings.Contains(text.String(), word) {
			t.Errorf("weft %s: got %d and %q, want %d and %q", line, got, text.String(), status, word)
		}
	}
	return text.String()
}

func TestPullListAndRemove(t *testing.T) {
	modeltest.ServeHub(t, map[string][]byte{"repo-Q4_K_M.gguf": make([]byte, 4000), "repo-Q8_0.gguf": make([]byte, 8000)})
	wantRun(t, "list", 0, "no models")
	wantRun(t, "pull hf.co/org/repo", 0, "downloading repo-Q4_K_M.gguf: 4.0 kB of 4.0 kB")
	t.Setenv("HF_HUB_DISABLE_PROGRESS_BARS", "1")
	if text := wantRun(t, "pull org/repo:Q8_0", 0, "repo-Q8_0.gguf\n"); strings.Contains(text, "downloading") {
		t.Errorf("with no progress bars got %q", text)
	}
	wantRun(t, "list", 0, "org/repo:Q4_K_M  4.0 kB", "org/repo:Q8_0    8.0 kB")
	wantRun(t, "rm", 2, "name a model")
	wantRun(t, "rm org/repo", 1, "several models")
	wantRun(t, "rm org/none org/repo:Q4_K_M", 1, "org/none: not found", "freed 4.0 kB")
	wantRun(t, "rm org/repo:Q4_K_M", 1, "not found in the cache, which has org/repo:Q8_0")
	wantRun(t, "rm -m org/repo", 0, "freed 8.0 kB")
	wantRun(t, "list", 0, "no models")
}

func TestPullWarnsOfAModelThatCannotRun(t *testing.T) {
	modeltest.ServeHub(t, map[string][]byte{"config.json": []byte(`{"model_type": "mamba"}`), "model.safetensors": {1}})
	wantRun(t, "info org/repo", 1, `"mamba" is not supported`)
	wantRun(t, "list", 0, "org/repo  0.0 kB  incomplete")
	text := wantRun(t, "pull org/repo", 0, `"mamba" is not supported`, "downloading model.safetensors")
	if strings.Index(text, "warning") > strings.Index(text, "downloading model.safetensors") {
		t.Errorf("the warning comes too late: %q", text)
	}
}

func TestPullRefusesAnAdapter(t *testing.T) {
	modeltest.ServeHub(t, map[string][]byte{"adapter_config.json": []byte("{}")})
	wantRun(t, "pull org/repo", 1, "it is a LoRA adapter")
}

func TestVersion(t *testing.T) {
	if a, b := wantRun(t, "version", 0, "weft ", "go1."), wantRun(t, "--version", 0, "weft "); a != b {
		t.Errorf("got %q and %q", a, b)
	}
	build := &debug.BuildInfo{Main: debug.Module{Version: "v1.2.3"}, Settings: []debug.BuildSetting{{Key: "-tags", Value: "netgo,cuda"}}}
	if got := describeBuild(build); !strings.HasPrefix(got, "weft v1.2.3,") || !strings.HasSuffix(got, "cuda") {
		t.Errorf("got %q", got)
	}
}
