// Package config reads a model's hyperparameters from config.json or from GGUF metadata.
package config

import (
	"errors"
	"fmt"
	"math"

	"github.com/weft/weft"
)

// ErrUnsupported marks what a model needs and Weft lacks.
var ErrUnsupported = errors.New("not supported")

// Unsupported refuses a feature by name. supported, if not empty, lists the alternatives.
func Unsupported(feature, supported string) error {
	if supported == "" {
		return fmt.Errorf("%s is %w", feature, ErrUnsupported)
	}
	return fmt.Errorf("%s is %w (supported: %s)", feature, ErrUnsupported, supported)
}

// The architectures.
const (
	Llama   = "llama"
	Mistral = "mistral"
	Qwen2   = "qwen2"
	Qwen3   = "qwen3"
	Gemma3  = "gemma3"
)

// Limits on a model's sizes, each well above any published model. They are checked before
// anything is allocated by them.
const (
	maxLayers  = 1024
	maxWidth   = 1 << 18
	maxHeads   = 1024
	maxHeadDim = 256
	maxVocab   = 1 << 22
	// MaxContext is where float32 stops telling positions apart.
	MaxContext = 1 << 24
)

// Config is what the forward pass needs to know, whichever format it came from.
type Config struct {
	Architecture string

	Layers, Hidden, FeedForward int
	Heads, KVHeads, HeadDim     int
	Vocab, Context              int

	Eps            float32
	Activation     weft.Activation
	AttentionScale float32 // 0 means 1/√HeadDim
	Windows        []int   // for each layer, how many positions it sees; 0 means all

	Rope        Rope // of the layers that see everything
	WindowRope  Rope // of the others
	Interleaved bool // the file has permuted Q and K so that a rotated pair lies side by side

	NormOffset float32 // added to every norm weight of the file
	Tied       bool    // the output matrix may be left out in favour of the embedding
	AWQGroup   int     // 0 unless the checkpoint is AWQ; negative for one group a row
	EOS        []int32
}

// checkSizes runs before Windows is allocated or a size is divided by. It fills in the sizes that
// follow from others.
func (c *Config) checkSizes() error {
	if c.KVHeads == 0 {
		c.KVHeads = c.Heads
	}
	if c.HeadDim == 0 && c.Heads > 0 {
		c.HeadDim = c.Hidden / c.Heads
	}
	for _, size := range []struct {
		name         string
		value, limit int
	}{
		{"number of layers", c.Layers, maxLayers},
		{"hidden size", c.Hidden, maxWidth},
		{"feed-forward size", c.FeedForward, maxWidth},
		{"number of heads", c.Heads, maxHeads},
		{"number of key/value heads", c.KVHeads, maxHeads},
		{"head size", c.HeadDim, maxHeadDim},
		{"vocabulary size", c.Vocab, maxVocab},
		{"context length", c.Context, math.MaxInt},
	} {
		if size.value < 1 {
			return fmt.Errorf("the %s is %d or missing", size.name, size.value)
		}
		if size.value > size.limit {
			return fmt.Errorf("the %s is %d; the limit is %d", size.name, size.value, size.limit)
		}
	}
	if c.Heads%c.KVHeads != 0 {
		return fmt.Errorf("%d heads cannot share %d key/value heads evenly", c.Heads, c.KVHeads)
	}
	if c.HeadDim%2 != 0 {
		return fmt.Errorf("the head size is %d; a rotary embedding needs an even one", c.HeadDim)
	}
	return nil
}

// finish checks the rest, and stretches the context as far as the rotary scaling does.
func (c *Config) finish() error {
	if !(c.Eps >= 0 && c.Eps <= 1) {
		return fmt.Errorf("the norm's epsilon is %v", c.Eps)
	}
	for _, window := range c.Windows {
		if window < 0 {
			return fmt.Errorf("the sliding window is %d", window)
		}
	}
	for _, rope := range []*Rope{&c.Rope, &c.WindowRope} {
		if err := rope.check(c.HeadDim); err != nil {
			return err
		}
	}
	context := float64(c.Context)
	switch {
	case c.Rope.Kind == ropeYaRN:
		context = max(context, c.Rope.Factor*c.Rope.OriginalContext)
	case c.Rope.Kind == ropeLinear && c.Architecture != Gemma3: // Gemma 3 states the stretched length
		context = max(context, c.Rope.Factor*context)
	}
	c.Context = int(min(context, MaxContext))
	return nil
}

// windows gives the layers for which sliding holds that window, and the others none.
func windows(layers, window int, sliding func(layer int) bool) []int {
	list := make([]int, layers)
	for i := range list {
		if sliding(i) {
			list[i] = window
		}
	}
	return list
}

// allButEvery is Gemma's pattern: every nth layer sees everything.
func allButEvery(n int) func(layer int) bool {
	return func(layer int) bool { return n < 1 || (layer+1)%n != 0 }
}

func everyLayer(int) bool { return true }
