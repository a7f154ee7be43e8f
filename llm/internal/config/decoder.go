package config

import (
	"cmp"
	"fmt"
	"math"

	"github.com/weft/weft"
)

// Limits on a model's sizes, each well above any published model. They are checked before
// anything is allocated by them.
const (
	maxLayers  = 1024
	maxHeadDim = 512
	maxVocab   = 1 << 22
	// MaxHeads bounds the heads of a layer.
	MaxHeads = 1024
	// MaxWidth bounds the hidden and feed-forward sizes.
	MaxWidth = 1 << 18
	// MaxContext is where float32 stops telling positions apart.
	MaxContext = 1 << 24
)

// Decoder holds the settings that every causal decoder has, whichever format they came from. An encoder has some of them.
type Decoder struct {
	Layers, Hidden, FeedForward int
	Heads, KVHeads, HeadDim     int
	Vocab, Context              int

	Eps        float32
	Activation weft.Activation
	Windows    []int // for each layer, how many positions it sees; 0 means all

	Rope       Rope // of the layers that see everything
	WindowRope Rope // of the others
	// Interleaved is set if the file has permuted Q and K so that a rotated pair lies side by side.
	Interleaved bool
	// ContextIsStretched is set if Context already counts in the factor of a linear rotary scaling.
	ContextIsStretched bool

	Tied bool // the output matrix may be left out in favour of the embedding
	EOS  []int32

	Bidirectional bool  // a token sees those after it, so the model cannot generate
	Labels        int   // of a sequence classifier; 0 for any other model
	Head          *Head // nil unless the model embeds or reranks
}

// checkSizes runs before Windows is allocated or a size is divided by. It fills in the sizes that
// follow from others.
func (c *Decoder) checkSizes() error {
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
		{"hidden size", c.Hidden, MaxWidth},
		{"feed-forward size", c.FeedForward, MaxWidth},
		{"number of heads", c.Heads, MaxHeads},
		{"number of key/value heads", c.KVHeads, MaxHeads},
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

// LayerSizes are the sizes of one layer, in a family where they differ from layer to layer.
type LayerSizes struct{ FeedForward, KVHeads, HeadDim int }

// CheckLayer holds the sizes of a layer to the limits of the model's.
func (c *Decoder) CheckLayer(s LayerSizes) error {
	if s.KVHeads == 0 || s.HeadDim == 0 { // checkSizes would fill them in
		return fmt.Errorf("a layer has %d key/value heads of size %d", s.KVHeads, s.HeadDim)
	}
	layer := *c
	layer.FeedForward, layer.KVHeads, layer.HeadDim = s.FeedForward, s.KVHeads, s.HeadDim
	return layer.checkSizes()
}

// Finish checks what a family has set, and stretches the context as far as the rotary scaling does.
func (c *Decoder) Finish() error {
	if !(c.Eps >= 0 && c.Eps <= 1) {
		return fmt.Errorf("the norm's epsilon is %v", c.Eps)
	}
	for _, window := range c.Windows {
		if window < 0 {
			return fmt.Errorf("the sliding window is %d", window)
		}
	}
	for _, rope := range []*Rope{&c.Rope, &c.WindowRope} {
		if err := rope.check(cmp.Or(rope.HeadDim, c.HeadDim)); err != nil {
			return err
		}
	}
	context := float64(c.Context)
	switch {
	case c.Rope.Kind == ropeYaRN:
		context = max(context, c.Rope.Factor*c.Rope.OriginalContext)
	case c.Rope.Kind == ropeLinear && !c.ContextIsStretched:
		context = max(context, c.Rope.Factor*context)
	}
	c.Context = int(min(context, MaxContext))
	return nil
}

// Pattern picks some of a model's layers.
type Pattern func(layer int) bool

// EveryLayer is the pattern that picks them all.
func EveryLayer(int) bool { return true }

// AllButEvery leaves out every nth layer, counting from 1. With n below 1 it leaves out none.
func AllButEvery(n int) Pattern {
	return func(layer int) bool { return n < 1 || (layer+1)%n != 0 }
}

// SetWindow gives that window to the layers of a pattern.
func (c *Decoder) SetWindow(window int, sliding Pattern) {
	for layer := range c.Windows {
		if sliding(layer) {
			c.Windows[layer] = window
		}
	}
}
