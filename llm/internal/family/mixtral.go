package family

import (
	"github.com/weft/weft/llm/internal/config"
	"github.com/weft/weft/llm/internal/nn"
)

// mixtral is Mistral with a mixture of experts in place of each feed-forward block. Its GGUF files say that it is a Llama.
type mixtral struct{ experts nn.ExpertSizes }

func (m *mixtral) readJSON(f *config.JSON) config.Decoder {
	keys := config.Keys{
		Layers: 32, Hidden: 4096, FeedForward: 14336, Heads: 32, KVHeads: 8,
		Vocab: 32000, Context: 131072, Eps: 1e-5, Theta: 1e6, Activation: "silu",
	}
	experts := expertKeys{Count: 8, Active: 2}
	f.Decode(&keys, &experts)
	m.experts = experts.sizes(keys.FeedForward)
	keys.LayerTypes = nil // a window is in every layer, whatever the file says
	c := f.Decoder(&keys)
	f.Windows(&c, &keys, config.EveryLayer)
	return c
}

func (m *mixtral) readGGUF(f *config.GGUF) (c config.Decoder) {
	c, m.experts = readGGUFMixture(f)
	c.Interleaved = true
	c.SetWindow(f.Int("attention.sliding_window", 0), config.EveryLayer)
	return c
}

func (m *mixtral) build(b *nn.Builder) nn.Network {
	names := findLlamaNames(b)
	module := "block_sparse_moe" // as published
	if b.HasWeight(names.inLayer(0, "", "mlp.gate")) {
		module = "mlp"
	}
	return b.Decoder(names.decoder(), func(i int) nn.Layer {
		attention := names.attention(i)
		attention.Window = b.Config.Windows[i]
		experts := names.experts(i, module, m.experts)
		experts.Names.Each = names.eachExpert(i, module+".experts", "w1", "w3", "w2")
		return preNormLayer(b.Attention(attention), b.Experts(experts))
	})
}
