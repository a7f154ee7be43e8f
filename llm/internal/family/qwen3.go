package family

import (
	"github.com/weft/weft/llm/internal/config"
	"github.com/weft/weft/llm/internal/nn"
)

// qwen3 is the dense Qwen3: Qwen2 with a norm on each head of Q and K.
type qwen3 struct{}

func (*qwen3) readJSON(f *config.JSON) config.Decoder {
	keys := qwenKeys()
	keys.HeadDim = 128
	return readQwenJSON(f, keys)
}

func (*qwen3) readGGUF(f *config.GGUF) config.Decoder { return f.Decoder() }

func (*qwen3) build(b *nn.Builder) nn.Network {
	names := findLlamaNames(b)
	return b.Decoder(names.decoder(), func(i int) nn.Layer {
		return llamaLayer(b, qwen3Attention(b, names, i), names.feedForward(i))
	})
}

func qwen3Attention(b *nn.Builder, names llamaNames, i int) nn.AttentionSpec {
	attention := names.attention(i)
	attention.QNorm = names.inLayer(i, "attn_q_norm", "self_attn.q_norm")
	attention.KNorm = names.inLayer(i, "attn_k_norm", "self_attn.k_norm")
	attention.Window = b.Config.Windows[i]
	return attention
}
