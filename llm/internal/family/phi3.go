package family

import (
	"github.com/weft/weft/llm/internal/config"
	"github.com/weft/weft/llm/internal/nn"
)

// phi3 is Phi-3, Phi-3.5, Phi-4 and Phi-4-mini: Llama with Q, K and V in one matrix, and the gate and up in another. Some
// have a window in every layer, rotate only a part of each head, or use LongRoPE.
type phi3 struct{}

func (*phi3) readJSON(f *config.JSON) config.Decoder {
	keys := llamaKeys()
	keys.Vocab = 32064
	keys.Context, keys.OriginalContext = 4096, 4096
	keys.Eps = 1e-5
	keys.RotatesPart = true
	f.Decode(&keys)
	keys.ReadYaRNAsLong()
	keys.LayerTypes = nil // all layers are alike, whatever the file says
	c := f.Decoder(&keys)
	f.Windows(&c, &keys, config.EveryLayer)
	return c
}

func (*phi3) readGGUF(f *config.GGUF) config.Decoder {
	c := f.Decoder()
	c.SetWindow(f.Int("attention.sliding_window", 0), config.EveryLayer)
	return c
}

func (*phi3) build(b *nn.Builder) nn.Network {
	b.MagnifiesRounding() // LongRoPE scales its attention scores up
	names := findLlamaNames(b)
	return b.Decoder(names.decoder(), func(i int) nn.Layer {
		attention, feedForward := names.attention(i), names.feedForward(i)
		attention.QKV = names.inLayer(i, "attn_qkv", "self_attn.qkv_proj")
		attention.Window = b.Config.Windows[i]
		feedForward.GateUp = names.inLayer(i, "ffn_up", "mlp.gate_up_proj")
		return llamaLayer(b, attention, feedForward)
	})
}
