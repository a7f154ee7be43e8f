package checkpoint

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"hash"
	"maps"
	"slices"
	"strings"

	"github.com/weft/weft/internal/jsonfile"
	"github.com/weft/weft/internal/mmap"
)

// A tensor of up to wholeBytes is read in full. Of a larger one, so many samples are read, evenly spread from end to end.
const wholeBytes, samples, sampleBytes = 64 << 10, 4, 4 << 10

// Fingerprint tells one model from another, a fine-tune from its base among them, without reading all of it. It covers the
// settings, and each tensor's name, type, shape and some of its values. The checkpoint must have been surveyed.
func (c *Checkpoint) Fingerprint() (string, error) {
	sum := sha256.New()
	err := mmap.Guard(func() error {
		for _, name := range slices.Sorted(maps.Keys(c.tensors)) {
			if !strings.Contains(name, "/") { // or else it came from AddWeights, and only a leader would use it
				c.tensors[name].sample(sum)
			}
		}
		return c.hashSettings(sum)
	})
	return fmt.Sprintf("%x", sum.Sum(nil)), err
}

func (t tensor) sample(sum hash.Hash) {
	defer t.release()
	sum.Write(fmt.Appendf(nil, "%q %s %v\n", t.name, t.dtype, t.shape))
	if len(t.data) <= wholeBytes {
		sum.Write(t.data)
		return
	}
	for i := range samples {
		sum.Write(t.data[(len(t.data)-sampleBytes)/(samples-1)*i:][:sampleBytes])
	}
}

// hashSettings takes their values, whatever their order and spacing. It leaves out those that only describe the model.
func (c *Checkpoint) hashSettings(sum hash.Hash) error {
	if c.GGUF == nil {
		var settings map[string]any
		if err := jsonfile.Decode(c.ConfigJSON, &settings); err != nil {
			return err
		}
		delete(settings, "_name_or_path")
		delete(settings, "transformers_version")
		return json.NewEncoder(sum).Encode(settings)
	}
	architecture, err := c.GGUF.String("general.architecture")
	if err != nil {
		return err
	}
	for _, key := range slices.Sorted(slices.Values(c.GGUF.Keys())) {
		if !strings.HasPrefix(key, architecture+".") {
			continue
		}
		value, err := c.GGUF.Value(key)
		if err != nil {
			return err
		}
		sum.Write(fmt.Appendf(nil, "%q %v\n", key, value))
	}
	return nil
}
