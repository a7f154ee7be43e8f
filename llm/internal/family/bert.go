package family

import (
	"fmt"

	"github.com/weft/weft/llm/internal/checkpoint"
	"github.com/weft/weft/llm/internal/config"
	"github.com/weft/weft/llm/internal/nn"
)

// bert is BERT, and the many small encoders that are published under its name. GGUF files call RoBERTa a BERT too. The other
// encoders start from its keys and its tensor names. A layer is:
//
//	x = norm(x + attention(x))
//	x = norm(x + feedForward(x))
type bert struct {
	types         int // of token: the two texts of a pair are told apart if there are two
	firstPosition int // the row of the position table that a text's first token takes
}

// bertKeys returns the defaults that transformers gives BERT's keys.
func bertKeys() config.EncoderKeys {
	return config.EncoderKeys{
		Layers: 12, Hidden: 768, FeedForward: 3072, Heads: 12, Vocab: 30522, Positions: 512, Types: 2, Eps: 1e-12,
	}
}

func (e *bert) readJSON(f *config.JSON) config.Decoder {
	keys := bertKeys()
	f.Decode(&keys)
	e.types = keys.Types
	return f.Encoder(&keys, 0)
}

func (e *bert) readGGUF(f *config.GGUF) config.Decoder {
	c := f.Encoder()
	// The converter has cut RoBERTa's position table to the rows that are used, and keeps a table of one type as a vector.
	e.types = 1
	if shape := f.TensorShape("token_types.weight"); len(shape) == 2 {
		e.types = shape[0]
	}
	f.InRange("the number of token types", float64(e.types), 1, config.MaxTokenTypes)
	if shape := f.TensorShape("cls.output.weight"); shape != nil {
		if c.Labels = 1; len(shape) == 2 {
			c.Labels = shape[0]
		}
		if !f.HasTensor("cls.weight") {
			f.Fail(fmt.Errorf("a classifier without its pooler layer, which llama.cpp's converter drops from BERT, is %w: "+
				"its scores would be wrong, so open the model's safetensors", config.ErrUnsupported))
		}
	}
	return c
}

func (e *bert) build(b *nn.Builder) nn.Network {
	names := findBERTNames(b, "bert.")
	pooler := checkpoint.Name{GGUF: "cls", Safetensors: names.body + "pooler.dense"}
	return e.encoder(b, names, pooler, checkpoint.Name{GGUF: "cls.output", Safetensors: "classifier"})
}

// encoder builds the network. hidden and output are the two layers of the classifier, if it is used.
func (e *bert) encoder(b *nn.Builder, names bertNames, hidden, output checkpoint.Name) nn.Network {
	spec := names.encoder()
	spec.Types, spec.FirstPosition = e.types, e.firstPosition
	spec.ClassifierHidden, spec.ClassifierOutput = hidden, output
	return b.Encoder(spec, names.layer)
}

// bertNames spells the names of BERT's tensors.
type bertNames struct {
	body string // the prefix of the safetensors names, but for those of a head
}

// findBERTNames looks for the encoder, which has that prefix if it was saved with a head.
func findBERTNames(b *nn.Builder, prefix string) bertNames {
	names := bertNames{body: prefix}
	if !b.HasWeight(names.encoder().Tokens) {
		names.body = ""
	}
	// Heads that were for training, and buffers that older checkpoints save.
	for _, spare := range []string{"cls", "lm_head", names.body + "embeddings.position_ids", names.body + "embeddings.token_type_ids"} {
		b.Ignore(checkpoint.Name{Safetensors: spare})
	}
	b.Ignore(names.named("", "pooler"))
	return names
}

func (n bertNames) named(gguf, safetensors string) checkpoint.Name {
	return checkpoint.Name{GGUF: gguf, Safetensors: n.body + safetensors}
}

// inLayer names a module of layer i.
func (n bertNames) inLayer(i int, gguf, safetensors string) checkpoint.Name {
	return n.named(fmt.Sprintf("blk.%d.%s", i, gguf), fmt.Sprintf("encoder.layer.%d.%s", i, safetensors))
}

func (n bertNames) encoder() nn.EncoderSpec {
	return nn.EncoderSpec{
		Tokens:     n.named("token_embd", "embeddings.word_embeddings"),
		Positions:  n.named("position_embd", "embeddings.position_embeddings"),
		TokenTypes: n.named("token_types", "embeddings.token_type_embeddings"),
		Norm:       n.named("token_embd_norm", "embeddings.LayerNorm"),
	}
}

func (n bertNames) layer(i int) nn.EncoderLayerSpec {
	return nn.EncoderLayerSpec{
		Q:              n.inLayer(i, "attn_q", "attention.self.query"),
		K:              n.inLayer(i, "attn_k", "attention.self.key"),
		V:              n.inLayer(i, "attn_v", "attention.self.value"),
		Out:            n.inLayer(i, "attn_output", "attention.output.dense"),
		AfterAttention: n.inLayer(i, "attn_output_norm", "attention.output.LayerNorm"),

		Up:               n.inLayer(i, "ffn_up", "intermediate.dense"),
		Down:             n.inLayer(i, "ffn_down", "output.dense"),
		AfterFeedForward: n.inLayer(i, "layer_output_norm", "output.LayerNorm"),
	}
}
