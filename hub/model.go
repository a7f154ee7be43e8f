package hub

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/weft/weft/internal/jsonfile"
	"github.com/weft/weft/internal/sniff"
	"github.com/weft/weft/safetensors"
)

const (
	configFile          = "config.json"
	generationFile      = "generation_config.json"
	tokenizerFile       = "tokenizer.json"
	tokenizerConfigFile = "tokenizer_config.json"
	templateFile        = "chat_template.jinja"
	weightsFile         = "model.safetensors"
	indexFile           = "model.safetensors.index.json"
	pickleFile          = "pytorch_model.bin"
)

// Files that a model may lack.
var (
	companionFiles = []string{
		generationFile, tokenizerFile, tokenizerConfigFile, templateFile,
		"chat_template.json", "special_tokens_map.json", "quantize_config.json", "quant_config.json",
	}
	olderTokenizerFiles = []string{"tokenizer.model", "vocab.json", "merges.txt", "added_tokens.json"}
)

func (r *remote) pull(ctx context.Context) (string, error) {
	if cached := r.cache.lookup(r.name.revision); !r.Refresh {
		if path, ok := cached.gguf(r.name.tag); ok {
			return path, nil
		}
		if r.name.tag == "" && cached.has(configFile) && cached.hasWeights() {
			return r.topUp(ctx, cached)
		}
	}
	path, err := r.pullFiles(ctx)
	if err != nil {
		return "", err
	}
	return path, cacheError(r.publish())
}

func (r *remote) pullFiles(ctx context.Context) (string, error) {
	if r.name.tag != "" {
		return r.pullGGUF(ctx)
	}
	found, err := r.fetch(ctx, configFile)
	if found {
		found, err = r.pullFolder(ctx)
	}
	if found || err != nil {
		return r.snapshot.path("."), err
	}
	path, err := r.pullGGUF(ctx)
	if errors.Is(err, ErrNotFound) && r.snapshot.has(configFile) {
		return "", r.explainNoWeights(ctx, err)
	}
	return path, err
}

// pullFolder downloads a safetensors model. The weights come last, so that a
// later run which finds them knows that the other files are there too.
func (r *remote) pullFolder(ctx context.Context) (found bool, err error) {
	if err := r.fetchCompanions(ctx); err != nil {
		return false, err
	}
	if found, err := r.fetch(ctx, weightsFile); found || err != nil {
		return found, err
	}
	if found, err := r.fetch(ctx, indexFile); !found {
		return false, err
	}
	shards, err := r.snapshot.shards()
	if err != nil {
		return false, err
	}
	return true, r.require(ctx, shards...)
}

func (r *remote) fetchCompanions(ctx context.Context) error {
	for _, file := range slices.Concat(companionFiles, olderTokenizerFiles) {
		if slices.Contains(olderTokenizerFiles, file) && r.snapshot.has(tokenizerFile) {
			break
		}
		if _, err := r.fetch(ctx, file); err != nil {
			return err
		}
	}
	return nil
}

// topUp returns the folder of a cached model, after downloading any small files
// that it lacks. Python fetches only what a script touches, so its snapshot may
// have weights and no tokenizer. A failed download is ignored if the snapshot has
// tokenizer.json or the client is offline.
func (r *remote) topUp(ctx context.Context, cached snapshot) (string, error) {
	if !cached.hasCompanions() {
		r.snapshot, r.optional = cached, cached.has(tokenizerFile)
		if r.optional {
			r.stall = min(r.stall, 3*time.Second)
		}
		err := r.fetchCompanions(ctx)
		if err == nil {
			err = r.publish()
		}
		if err != nil && (ctx.Err() != nil || !r.optional && !r.Offline) {
			return "", err
		}
	}
	return cached.path("."), nil
}

func (r *remote) explainNoWeights(ctx context.Context, cause error) error {
	for _, file := range []string{pickleFile, pickleFile + ".index.json"} {
		if _, err := r.stat(ctx, file); err == nil {
			return fmt.Errorf("the weights (%s) are a PyTorch pickle: %s", pickleFile, sniff.PickleAdvice)
		}
	}
	return cause
}

func (s snapshot) shards() ([]string, error) {
	data, err := jsonfile.Read(os.DirFS(s.path(".")), indexFile)
	if err != nil {
		return nil, err
	}
	index, err := safetensors.ParseIndex(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", indexFile, err)
	}
	return slices.Compact(slices.Sorted(maps.Values(index))), nil
}

func (s snapshot) hasWeights() bool {
	if s.has(weightsFile) {
		return true
	}
	if !s.has(indexFile) {
		return false
	}
	shards, err := s.shards()
	return err == nil && s.hasAll(shards)
}

// hasCompanions reports whether the tokenizer, the chat template and the
// generation settings are each either cached or known not to exist.
func (s snapshot) hasCompanions() bool {
	if !s.settled(generationFile) || !s.settled(tokenizerFile) || !s.settled(tokenizerConfigFile) {
		return false
	}
	if !s.has(tokenizerFile) && !slices.ContainsFunc(olderTokenizerFiles, s.settled) {
		return false
	}
	if s.settled(templateFile) {
		return true
	}
	var config struct {
		Template any `json:"chat_template"`
	}
	return jsonfile.DecodeFile(os.DirFS(s.path(".")), tokenizerConfigFile, &config) == nil && config.Template != nil
}
