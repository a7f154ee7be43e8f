package family

import (
	"fmt"

	"github.com/weft/weft/llm/internal/config"
	"github.com/weft/weft/llm/internal/nn"
)

// smolLM3 is Llama with no position embedding in every fourth layer.
type smolLM3 struct {
	hasRope config.Pattern
}

func (s *smolLM3) readJSON(f *config.JSON) config.Decoder {
	keys := config.Keys{
		Layers: 36, Hidden: 2048, FeedForward: 11008, Heads: 16, KVHeads: 4,
		Vocab: 128256, Context: 32768, Eps: 1e-6, Theta: 2e6, Activation: "silu", Tied: true,
	}
	own := struct {
		HasRope     []int `json:"no_rope_layers"` // in spite of the name, 1 marks a layer that has one
		NoRopeEvery int   `json:"no_rope_layer_interval"`
		UseWindow   bool  `json:"use_sliding_window"`
	}{NoRopeEvery: 4}
	f.Decode(&keys, &own)
	if !own.UseWindow {
		keys.Window = nil
	}
	c := f.Decoder(&keys)

	s.hasRope = config.AllButEvery(own.NoRopeEvery)
	if own.HasRope != nil {
		s.hasRope = func(layer int) bool { return own.HasRope[layer] != 0 }
		if len(own.HasRope) < c.Layers {
			f.Fail(fmt.Errorf("no_rope_layers has %d entries for %d layers", len(own.HasRope), c.Layers))
		}
	}
	f.Windows(&c, &keys, func(layer int) bool { return !s.hasRope(layer) })
	return c
}

func (s *smolLM3) readGGUF(f *config.GGUF) config.Decoder {
	c := f.Decoder()
	c.Interleaved = true
	s.hasRope = f.Pattern("attention.rope_pattern", c.Layers, 4)
	return c
}

func (s *smolLM3) build(b *nn.Builder) nn.Network {
	names := findLlamaNames(b)
	return b.Decoder(names.decoder(), func(i int) nn.Layer {
		attention := names.attention(i)
		attention.NoRope = !s.hasRope(i)
		attention.Window = b.Config.Windows[i]
		return llamaLayer(b, attention, names.feedForward(i))
	})
}
