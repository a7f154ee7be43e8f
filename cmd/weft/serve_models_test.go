package main

import (
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/weft/weft/llm"
	"github.com/weft/weft/tools/modeltest"
	"github.com/weft/weft/tools/tinymodel"
)

func TestANameIsToldFromAPath(t *testing.T) {
	t.Chdir(t.TempDir())
	modeltest.WriteFile(t, ".", "lr=3/model.gguf", nil)
	for value, want := range map[string]string{
		"org/repo:Q4_K_M":                   "",
		"lr=3/model.gguf":                   "",
		"./absent=3":                        "",
		`C:\runs\lr=3`:                      "",
		"https://hf.co/a/b.gguf?download=1": "",
		"chat=org/repo":                     "chat",
		"org/name:8b=lr=3/model.gguf":       "org/name:8b",
	} {
		var list modelList
		if err := list.Set(value); err != nil || list.models[0].name != want || list.models[0].source != strings.TrimPrefix(value, want+"=") {
			t.Errorf("%s gave %+v, %v", value, list.models, err)
		}
	}
}

// startServer adds a chat model with no name to these.
func TestServeSeveralModels(t *testing.T) {
	s := startServer(t, "-m", "embed="+folderOf(t, tinymodel.Embedder()), "-m", "rerank="+folderOf(t, tinymodel.Reranker()),
		"-m", "plain="+plainEncoder(t), "-pooling", "max", "-context", "300")
	s.want(s.send("/v1/completions", shortRequest, ""), 200, `"completion_tokens":3`)
	s.want(s.send("/v1/embeddings", `{"model": "embed", "input": ["ab", "c"], "input_type": "query"}`, ""), 200, `"total_tokens":19`)
	s.want(s.send("/v1/embeddings", `{"model": "plain", "input": ["a", "`+tooLong+`"]}`, ""), 400, `text 1, \"ab ab`)
	s.want(s.send("/v1/embeddings", `{"model": "plain", "input": "`+tooLong+`", "truncate": true}`, ""), 200, `"total_tokens":128`)
	s.want(s.send("/v2/rerank", `{"query": "q", "documents": ["abcdef"], "max_tokens_per_doc": 2}`, ""), 200, `"total_tokens":6`)
	s.want(s.send("/tokenize", `{"prompt": "a"}`, ""), 200, `"max_model_len":300`)
	s.want(s.send("/metrics", "", ""), 200, `weft_prompt_tokens_total{model="embed"} 19`)
	s.signal()
	s.wantExit(0, "draining")
	loads := regexp.MustCompile(`model loaded.* context=(\d+)`).FindAllStringSubmatch(s.log.String(), -1)
	if len(loads) != 4 || loads[3][1] != "300" {
		t.Errorf("the chat model was not the last of four to load:\n%s", &s.log)
	}
}

func TestTheShareOfMemoryCoversAllModels(t *testing.T) {
	var list modelList
	for _, value := range []string{"chat=" + tinyFolder(t), "embed=" + folderOf(t, tinymodel.Embedder())} {
		if err := list.Set(value); err != nil {
			t.Fatal(err)
		}
	}
	const share = 0.05
	flags := modelFlags{options: llm.Options{Backend: "cpu", MemoryShare: share}}
	if err := list.open(t.Context(), &console{err: io.Discard}, &flags); err != nil {
		t.Fatal(err)
	}
	if taken := list.shareTaken(); taken > share || list.flagsFor(list.models[1], flags).options.MemoryShare >= share {
		t.Errorf("the models take %v of the memory", taken)
	}
	if err := list.close(); err != nil || slices.ContainsFunc(list.models, func(m *servedModel) bool { return m.model.Health() == nil }) {
		t.Errorf("a model is still open: %v", err)
	}
}

func TestServeRefusesAListOfModels(t *testing.T) {
	chat := "b=" + tinyFolder(t)
	for want, flags := range map[string][]string{
		"two models are named b": {"-m", chat, "-m", chat},
		"no model follows":       {"-m", "b="},
		"-name is for":           {"-m", chat, "-name", "a"},
		"-cache-mb":              {"-m", chat, "-memory-share", "0.5"},
		"-template is for one":   {"-m", chat, "-template", "a.jinja"},
		"-pooling is for":        {"-m", chat, "-pooling", "mean"},
	} {
		startServer(t, flags...).wantExit(2, want)
	}
	absent := fmt.Sprintf("b=%s/absent", t.TempDir())
	startServer(t, "-m", absent).wantExit(1, "-m "+absent)
}

func TestALaterPlainModelReplacesTheEarlier(t *testing.T) {
	s := startServer(t, "-m", folderOf(t, tinymodel.Embedder()))
	s.want(s.send("/v1/completions", shortRequest, ""), 400, "no model that can generate text")
	s.signal()
	s.wantExit(0, "name each as -m NAME=MODEL")
}
