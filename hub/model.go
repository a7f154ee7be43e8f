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
	olderTemplateFile   = "chat_template.json"
	piecesFile          = "tokenizer.model"
	vocabularyFile      = "vocab.json"
	mergesFile          = "merges.txt"
	wordListFile        = "vocab.txt"
	weightsFile         = "model.safetensors"
	indexFile           = "model.safetensors.index.json"
	pickleFile          = "pytorch_model.bin"

	// modelOptFile matters only to quantised weights, so a cached model need not have it.
	modelOptFile = "hf_quant_config.json"
)

var (
	// Files that a model may lack. The last two are for other programs, which read a quantisation's settings there.
	companionFiles = []string{
		generationFile, tokenizerFile, tokenizerConfigFile, templateFile,
		olderTemplateFile, "special_tokens_map.json", "quantize_config.json", "quant_config.json",
	}
	olderTokenizerFiles = []string{piecesFile, vocabularyFile, mergesFile, wordListFile, "added_tokens.json"}

	// modelFiles are all that are looked for by name, but for those of sentence-transformers.
	modelFiles = slices.Concat([]string{configFile, weightsFile, indexFile, modelOptFile}, companionFiles, olderTokenizerFiles)

	errPickle = fmt.Errorf("the weights (%s) are a PyTorch pickle: %s", pickleFile, sniff.PickleAdvice)
)

// cachedWeights returns what findWeights would, if the cache holds the whole model and can tell that it is the one meant.
func (r *remote) cachedWeights(cached snapshot) (weights string, ok bool) {
	if r.name.tag != "" {
		return cached.gguf(r.name.tag)
	}
	if cached.hasFolderModel() {
		return cached.folderWeights(), true
	}
	switch file := cached.defaultGGUF(); {
	case file != "" && cached.hasAll(sniff.SplitParts(file)):
		return file, true
	case file != "" && !r.Offline:
		return "", false
	}
	// Choose among what is cached: another program filled the cache, or the noted file is out of reach.
	noFolder := cached.marked(configFile) || cached.marked(weightsFile) && cached.marked(indexFile)
	if noFolder || r.Offline {
		return cached.gguf("")
	}
	return "", false
}

// findWeights asks the server which file the model's weights start from: a GGUF file, model.safetensors or its index.
func (r *remote) findWeights(ctx context.Context) (string, error) {
	if r.name.tag != "" {
		return r.findGGUF(ctx)
	}
	hasConfig, err := r.exists(ctx, configFile)
	if err != nil {
		return "", err
	}
	if !hasConfig {
		return r.findGGUF(ctx)
	}
	for _, file := range []string{weightsFile, indexFile} {
		if found, err := r.exists(ctx, file); found || err != nil {
			return file, err
		}
	}
	file, err := r.findGGUF(ctx)
	if errors.Is(err, ErrNotFound) && r.hasPickle(ctx) {
		return "", errPickle
	}
	return file, err
}

func (r *remote) hasPickle(ctx context.Context) bool {
	return slices.ContainsFunc([]string{pickleFile, pickleFile + ".index.json"}, func(file string) bool {
		_, err := r.stat(ctx, file)
		return err == nil
	})
}

// pull downloads the model that findWeights found. The weights come last, so that
// a later run which finds them knows that the other files are there too.
func (r *remote) pull(ctx context.Context, weights string) error {
	if !sniff.IsGGUFName(weights) {
		if err := r.require(ctx, configFile); err != nil {
			return err
		}
		if err := r.fetchCompanions(ctx); err != nil {
			return err
		}
		if err := r.fetch(ctx, modelOptFile); err != nil {
			return err
		}
		if err := r.fetchSBERTFiles(ctx); err != nil {
			return err
		}
	}
	parts, err := r.partsOf(ctx, weights)
	if err != nil {
		return err
	}
	if err := r.require(ctx, parts...); err != nil {
		return err
	}
	// No lock is held between two files, so another process may have removed the earlier ones meanwhile.
	if err := r.require(ctx, slices.Sorted(maps.Keys(r.required))...); err != nil {
		return err
	}
	if sniff.IsGGUFName(weights) && r.name.tag == "" {
		// The cache may be read-only, and without the note the next run merely asks again.
		_ = r.cache.write(r.snapshot.defaultNote(), weights)
	}
	return cacheError(r.publish())
}

// partsOf lists the files that hold a model's tensors.
func (r *remote) partsOf(ctx context.Context, weights string) ([]string, error) {
	if weights != indexFile {
		return sniff.SplitParts(weights), nil
	}
	if err := r.require(ctx, indexFile); err != nil {
		return nil, err
	}
	return r.snapshot.shards()
}

func (r *remote) fetchCompanions(ctx context.Context) error {
	for _, file := range slices.Concat(companionFiles, olderTokenizerFiles) {
		if slices.Contains(olderTokenizerFiles, file) && r.snapshot.has(tokenizerFile) {
			break
		}
		if err := r.fetch(ctx, file); err != nil {
			return err
		}
	}
	return nil
}

// topUp downloads any small files that the pinned snapshot, which is a cached one, may lack. Python fetches only what a
// script touches, so its snapshot may have weights and no tokenizer. A failure is ignored if the question of the
// tokenizer has an answer already, or the client is offline.
func (r *remote) topUp(ctx context.Context) error {
	if r.snapshot.hasCompanions() {
		return nil
	}
	r.setOptional(r.snapshot.hasTokenizer() || r.snapshot.marked(tokenizerFile))
	err := r.fetchCompanions(ctx)
	r.markMissing()
	if ctx.Err() == nil && (r.optional || r.Offline) {
		return nil
	}
	return err
}

// setOptional says whether the model can run without the answers to the next requests, which then get little time.
func (r *remote) setOptional(optional bool) {
	if r.optional = optional; optional {
		const patience = 3 * time.Second
		r.stall, r.headStall = min(r.stall, patience), min(r.headStall, patience)
	}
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

// folderWeights returns model.safetensors or its index, if all the weights are cached, and otherwise "".
func (s snapshot) folderWeights() string {
	if s.has(weightsFile) {
		return weightsFile
	}
	if s.has(indexFile) {
		if shards, err := s.shards(); err == nil && s.hasAll(shards) {
			return indexFile
		}
	}
	return ""
}

func (s snapshot) hasFolderModel() bool { return s.has(configFile) && s.folderWeights() != "" }

func (s snapshot) hasTokenizer() bool {
	return s.has(tokenizerFile) || s.has(piecesFile) || s.has(wordListFile) || s.has(vocabularyFile) && s.has(mergesFile)
}

// hasCompanions reports whether the tokenizer, the chat template and the
// generation settings are each either cached or known not to exist.
func (s snapshot) hasCompanions() bool {
	needed := []string{generationFile, tokenizerFile, tokenizerConfigFile}
	if !s.hasTokenizer() {
		needed = append(needed, olderTokenizerFiles...)
	}
	if !s.hasTemplate() {
		needed = append(needed, templateFile, olderTemplateFile)
	}
	return !slices.ContainsFunc(needed, func(file string) bool { return !s.settled(file) })
}

func (s snapshot) hasTemplate() bool {
	if s.has(templateFile) {
		return true
	}
	var config struct {
		Template any `json:"chat_template"`
	}
	return jsonfile.DecodeFile(os.DirFS(s.path(".")), tokenizerConfigFile, &config) == nil && config.Template != nil
}
