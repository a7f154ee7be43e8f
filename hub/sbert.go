package hub

import (
	"context"
	"os"
	"slices"

	"github.com/weft/weft/internal/jsonfile"
	"github.com/weft/weft/internal/sbert"
)

// embeddingTypes are the values of model_type with which package llm can embed or rerank. Only such a model is asked for the
// files of sentence-transformers, so that no other pays for the request.
var embeddingTypes = []string{"bert", "roberta", "xlm-roberta", "camembert", "mpnet", "qwen3", "gemma3", "gemma3_text"}

func (s snapshot) mayEmbed() bool {
	var config struct {
		Type string `json:"model_type"`
	}
	return jsonfile.DecodeFile(os.DirFS(s.path(".")), configFile, &config) == nil && slices.Contains(embeddingTypes, config.Type)
}

// sbertFiles lists the files of sentence-transformers that the model may have, as far as the cached ones tell.
func (s snapshot) sbertFiles() (settings, weights []string) {
	if !s.mayEmbed() {
		return nil, nil
	}
	settings = []string{sbert.ModulesFile}
	modules, _ := sbert.Modules(os.DirFS(s.path("."))) // whoever opens the model reports a damaged file
	if len(modules) == 0 {
		return settings, nil
	}
	settings = append(settings, sbert.ModelFile)
	for _, module := range modules {
		switch module.Kind() {
		case sbert.Pooling:
			settings = append(settings, module.ConfigFile())
		case sbert.Dense:
			settings, weights = append(settings, module.ConfigFile()), append(weights, module.WeightsFile())
		}
	}
	for _, file := range sbert.TransformerFiles {
		if settings = append(settings, file); s.has(file) {
			break
		}
	}
	return settings, weights
}

func (s snapshot) allSBERTFiles() []string { return slices.Concat(s.sbertFiles()) }

// fetchSBERTFiles downloads them. Each may add to their list, or shorten it.
func (r *remote) fetchSBERTFiles(ctx context.Context) error {
	for done := 0; ; done++ {
		files := r.snapshot.allSBERTFiles()
		if done >= len(files) {
			return nil
		}
		if err := r.fetch(ctx, files[done]); err != nil {
			return err
		}
	}
}

// topUpSBERT is topUp for these files, which a cached model may lack if another program or an earlier release fetched it.
// Without modules.json the model is opened as one that has none. With only some of the files it would give wrong vectors, so
// then a failure counts, unless another program has noted that the others do not exist.
func (r *remote) topUpSBERT(ctx context.Context) error {
	s := r.snapshot
	if !slices.ContainsFunc(s.allSBERTFiles(), func(file string) bool { return !s.settled(file) }) {
		return nil
	}
	isWhole := func() bool {
		return !s.has(sbert.ModulesFile) ||
			!slices.ContainsFunc(s.allSBERTFiles(), func(file string) bool { return !s.has(file) && !s.marked(file) })
	}
	r.setOptional(isWhole())
	err := r.fetchSBERTFiles(ctx)
	r.markMissing()
	if ctx.Err() == nil && (isWhole() || r.Offline) {
		return nil
	}
	return err
}
