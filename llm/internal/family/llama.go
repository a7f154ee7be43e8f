package family

import (
	"fmt"

	"github.com/weft/weft/llm/internal/checkpoint"
	"github.com/weft/weft/llm/internal/config"
	"github.com/weft/weft/llm/internal/nn"
)

// llama is Llama 2 and 3, and the many models that are published under its name. Other families start from its keys, its
// tensor names and its layer.
type llama struct{}

// llamaKeys returns the defaults that transformers gives Llama's keys.
func llamaKeys() config.Keys {
	return config.Keys{Vocab: 32000, Context: 2048, Eps: 1e-6, Theta: 1e4, Activation: "silu"}
}

func (*llama) readJSON(f *config.JSON) config.Decoder {
	keys := llamaKeys()
	f.Decode(&keys)
	keys.Window = nil // Llama has none, whatever the file says
	c := f.Decoder(&keys)
	f.Windows(&c, &keys, config.EveryLayer)
	return c
}

func (*llama) readGGUF(f *config.GGUF) config.Decoder {
	c := f.Decoder()
	c.Interleaved = true
	c.SetWindow(f.Int("attention.sliding_window", 0), config.EveryLayer) // GGUF files call Mistral a Llama
	return c
}

func (*llama) build(b *nn.Builder) nn.Network {
	names := findLlamaNames(b)
	return b.Decoder(names.decoder(), func(i int) nn.Layer {
		attention := names.attention(i)
		attention.Window = b.Config.Windows[i]
		return llamaLayer(b, attention, names.feedForward(i))
	})
}

// llamaLayer is the pre-norm layer of attention and a dense feed-forward block.
func llamaLayer(b *nn.Builder, attention nn.AttentionSpec, feedForward nn.FeedForwardSpec) nn.Layer {
	return preNormLayer(b.Attention(attention), b.FeedForward(feedForward))
}

// block normalises x, and adds its result to x.
type block interface{ AddTo(p *nn.Pass, x nn.Buffer) }

// preNormLayer is:
//
//	x += mixer(norm(x))
//	x += feedForward(norm(x))
func preNormLayer(mixer, feedForward block) nn.Layer {
	return func(p *nn.Pass, x nn.Buffer) {
		mixer.AddTo(p, x)
		feedForward.AddTo(p, x)
	}
}

// llamaNames spells the names of Llama's tensors.
type llamaNames struct {
	body string          // the prefix of the safetensors names, but for the output matrix
	head string          // the safetensors name of that
	norm checkpoint.Name // the last norm, without body
}

func findLlamaNames(b *nn.Builder) llamaNames {
	return findNames(b, checkpoint.Name{GGUF: "output_norm", Safetensors: "norm"})
}

// findNames looks for the text model, whose place depends on the class that saved it, by the name of its last norm.
func findNames(b *nn.Builder, norm checkpoint.Name) llamaNames {
	usual := llamaNames{body: "model.", head: "lm_head", norm: norm}
	for _, names := range []llamaNames{
		// Beside a vision tower.
		{body: "language_model.model.", head: "language_model.lm_head"},
		{body: "model.language_model.", head: "lm_head"},
		usual,
		// A base model, as embedding models are: alone, and beside a vision tower.
		{body: "", head: "lm_head"},
		{body: "language_model.", head: "lm_head"},
	} {
		names.norm = norm
		if b.Has(names.decoder().Norm, "weight") {
			return names
		}
	}
	return usual
}

func (n llamaNames) decoder() nn.DecoderSpec {
	return nn.DecoderSpec{
		Table:  checkpoint.Name{GGUF: "token_embd", Safetensors: n.body + "embed_tokens"},
		Norm:   checkpoint.Name{GGUF: n.norm.GGUF, Safetensors: n.body + n.norm.Safetensors},
		Output: checkpoint.Name{GGUF: "output", Safetensors: n.head},
	}
}

// inLayer names a module of layer i.
func (n llamaNames) inLayer(i int, gguf, safetensors string) checkpoint.Name {
	return checkpoint.Name{
		GGUF:        fmt.Sprintf("blk.%d.%s", i, gguf),
		Safetensors: fmt.Sprintf("%slayers.%d.%s", n.body, i, safetensors),
	}
}

func (n llamaNames) attention(i int) nn.AttentionSpec {
	return nn.AttentionSpec{
		Norm: n.inLayer(i, "attn_norm", "input_layernorm"),
		Q:    n.inLayer(i, "attn_q", "self_attn.q_proj"),
		K:    n.inLayer(i, "attn_k", "self_attn.k_proj"),
		V:    n.inLayer(i, "attn_v", "self_attn.v_proj"),
		Out:  n.inLayer(i, "attn_output", "self_attn.o_proj"),
	}
}

func (n llamaNames) feedForward(i int) nn.FeedForwardSpec {
	return nn.FeedForwardSpec{
		Norm: n.inLayer(i, "ffn_norm", "post_attention_layernorm"),
		Gate: n.inLayer(i, "ffn_gate", "mlp.gate_proj"),
		Up:   n.inLayer(i, "ffn_up", "mlp.up_proj"),
		Down: n.inLayer(i, "ffn_down", "mlp.down_proj"),
	}
}
