package family

import (
	"github.com/weft/weft/llm/internal/config"
	"github.com/weft/weft/llm/internal/nn"
)

// mistral3 is the text model of Mistral 3, which is a Mistral or a Ministral 3. The second scales its queries up a little
// each time that the position passes a multiple of the context that it was first trained for.
type mistral3 struct {
	growth float64
}

func (m *mistral3) readJSON(f *config.JSON) config.Decoder {
	f.CheckTextType("mistral", "ministral3")
	isMinistral := f.ModelType == "ministral3" || f.TextType() == "ministral3"
	keys := mistralKeys()
	if isMinistral {
		keys.Layers, keys.HeadDim, keys.Vocab, keys.Context, keys.Eps, keys.Window = 34, 128, 131072, 262144, 1e-5, nil
	}
	keys.Tied = f.ModelType == "mistral3"
	f.DecodeText(&keys)
	if isMinistral {
		keys.SetRopeIfAbsent(config.Rope{Kind: "yarn", Theta: 1e6, Factor: 16, OriginalContext: 16384, MScale: 1, MScaleAllDim: 1, Growth: 0.1})
	}
	c := f.Decoder(&keys)
	f.Windows(&c, &keys, config.EveryLayer)
	if isMinistral {
		m.setGrowth(c.Rope.Growth, &c, f.InRange)
	}
	return c
}

func (m *mistral3) readGGUF(f *config.GGUF) config.Decoder {
	c := f.Decoder()
	c.Interleaved = true
	m.setGrowth(f.Float("attention.temperature_scale", 0), &c, f.InRange)
	return c
}

func (m *mistral3) setGrowth(growth float64, c *config.Decoder, inRange func(name string, value, low, high float64)) {
	m.growth = growth
	if growth != 0 {
		inRange("the scaling of the queries", growth, -100, 100)
		inRange("the original context", c.Rope.OriginalContext, 1, config.MaxContext)
	}
}

func (m *mistral3) build(b *nn.Builder) nn.Network {
	b.MagnifiesRounding() // its attention scores grow with the position
	names := findLlamaNames(b)
	return b.Decoder(names.decoder(), func(i int) nn.Layer {
		spec := names.attention(i)
		spec.Window = b.Config.Windows[i]
		attention := b.Attention(spec)
		attention.Options.Growth = float32(m.growth)
		attention.Options.GrowthPeriod = int(b.Config.Rope.OriginalContext)
		return preNormLayer(attention, b.FeedForward(names.feedForward(i)))
	})
}
