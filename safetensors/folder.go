package safetensors

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/weft/weft/internal/jsonfile"
	"github.com/weft/weft/internal/mmap"
	"github.com/weft/weft/internal/sniff"
)

const (
	singleName = "model.safetensors"
	indexName  = "model.safetensors.index.json"
)

func hasSuffixFold(name, suffix string) bool { return strings.HasSuffix(strings.ToLower(name), suffix) }

// findWeights prefers the single file to the index, as transformers does:
// converters that merge shards often leave the old index behind.
func findWeights(fsys fs.FS, dir string) (string, error) {
	listing, err := fs.ReadDir(fsys, dir)
	if err != nil {
		return "", err
	}
	var names, candidates []string
	for _, e := range listing {
		// macOS leaves a "._name" of attributes beside each file on foreign disks.
		if name := e.Name(); !strings.HasPrefix(name, "._") {
			names = append(names, name)
			if hasSuffixFold(name, ".safetensors") {
				candidates = append(candidates, name)
			}
		}
	}
	for _, name := range []string{singleName, indexName} {
		if slices.Contains(names, name) {
			return path.Join(dir, name), nil
		}
	}
	switch len(candidates) {
	case 0:
		return "", noWeights(names)
	case 1:
		if name := candidates[0]; !strings.Contains(name, "-of-") || strings.Contains(name, "-of-00001.") {
			return path.Join(dir, name), nil
		}
	}
	return "", fmt.Errorf("%s is missing, so it is not known which files make the model (found %s)", indexName, strings.Join(candidates, ", "))
}

func noWeights(names []string) error {
	for _, name := range names {
		if slices.Contains([]string{".bin", ".pt", ".pth"}, strings.ToLower(path.Ext(name))) && name != "training_args.bin" {
			return fmt.Errorf("the weights (%s) are a PyTorch pickle: %s", name, sniff.PickleAdvice)
		}
	}
	return fmt.Errorf("the folder has neither %s nor %s: %w", singleName, indexName, fs.ErrNotExist)
}

// ParseIndex reads the contents of a model.safetensors.index.json and returns
// the name of the shard that holds each tensor. Every shard's name is a
// slash-separated path that stays inside the index's folder.
func ParseIndex(data []byte) (map[string]string, error) {
	if len(data) > maxIndex {
		return nil, overLimit("bytes of index", maxIndex)
	}
	text, err := jsonfile.Clean(data)
	if err != nil {
		return nil, err
	}
	if _, err := survey(text, countShards()); err != nil {
		return nil, err
	}
	var index struct {
		WeightMap map[string]string `json:"weight_map"`
	}
	if err := jsonfile.Decode(text, &index); err != nil {
		return nil, err
	}
	if len(index.WeightMap) == 0 {
		return nil, errors.New("not a safetensors index: it has no weight_map")
	}
	shards := map[string]bool{}
	for tensor, shard := range index.WeightMap {
		shard = strings.TrimPrefix(shard, "./")
		if !shards[shard] && !sniff.IsLocalName(shard) {
			return nil, fmt.Errorf("the shard name %.200q is not a path inside the model's folder", shard)
		}
		shards[shard], index.WeightMap[tensor] = true, shard
	}
	return index.WeightMap, nil
}

// parseMappedIndex is ParseIndex for a file that may be cut short while it is read.
func parseMappedIndex(source *mmap.File) (map[string]string, error) {
	return mmap.Guarded(func() (map[string]string, error) { return ParseIndex(source.Bytes()) })
}

func readIndex(fsys fs.FS, name string) (map[string]string, error) {
	source, err := mmap.OpenFS(fsys, name)
	if err != nil {
		return nil, err
	}
	defer func() { _ = source.Close() }()
	index, err := parseMappedIndex(source)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return index, nil
}

func openIndex(fsys fs.FS, name string) (_ *File, err error) {
	index, err := readIndex(fsys, name)
	if err != nil {
		return nil, err
	}
	whole := &File{tensors: map[string]Tensor{}}
	defer func() {
		if err != nil {
			_ = whole.Close()
		}
	}()
	for _, shardName := range slices.Compact(slices.Sorted(maps.Values(index))) {
		shard, err := openFile(fsys, path.Join(path.Dir(name), shardName))
		if errors.Is(err, fs.ErrNotExist) {
			return nil, fmt.Errorf("a shard that %s lists is missing; download it: %w", name, err)
		}
		if err != nil {
			return nil, err
		}
		if err := whole.join(shard, shardName, index); err != nil {
			return nil, fmt.Errorf("%s: %w", shardName, err)
		}
	}
	for tensor, shardName := range index {
		if _, ok := whole.tensors[tensor]; !ok {
			return nil, fmt.Errorf("%s puts tensor %.200q in %s, which lacks it: the files come from different models", name, tensor, shardName)
		}
	}
	return whole, nil
}

// join takes ownership of shard, even when it fails. Tensors that the index
// omits are kept: dropping one, say a bias, would change the model silently.
func (f *File) join(shard *File, shardName string, index map[string]string) error {
	if len(f.shards) == 0 {
		f.metadata = shard.metadata
	}
	f.shards = append(f.shards, shard.shards...)
	if len(f.tensors)+len(shard.tensors) > maxTensors {
		return overLimit("tensors", maxTensors)
	}
	for name, t := range shard.tensors {
		if home, listed := index[name]; listed && home != shardName {
			continue
		}
		if _, ok := f.tensors[name]; ok {
			return fmt.Errorf("tensor %.200q is in two shards, and the index does not say which counts", name)
		}
		f.tensors[name] = t
	}
	return nil
}
