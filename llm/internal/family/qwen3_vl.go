package family

import "github.com/weft/weft/llm/internal/config"

// qwen3VL is the text model of Qwen3-VL. It is Qwen3, since a token of text has the same position in every section of the
// rotary embedding.
type qwen3VL struct{ qwen3 }

func (*qwen3VL) readJSON(f *config.JSON) config.Decoder {
	keys := config.Keys{
		Layers: 32, Hidden: 4096, FeedForward: 22016, Heads: 32, KVHeads: 32, HeadDim: 128,
		Vocab: 151936, Context: 128000, Eps: 1e-6, Theta: 5e5, Activation: "silu",
	}
	f.DecodeText(&keys)
	return f.Decoder(&keys)
}

// qwen3VLMoE is the same with experts. The published files have those transposed, and transformers saves them plainly.
type qwen3VLMoE struct{ qwen3MoE }

func (q *qwen3VLMoE) readJSON(f *config.JSON) config.Decoder {
	keys := config.Keys{
		Layers: 24, Hidden: 2048, FeedForward: 5632, Heads: 16, KVHeads: 16,
		Vocab: 151936, Context: 128000, Eps: 1e-6, Theta: 5e5, Activation: "silu",
	}
	f.DecodeText(&keys)
	q.readJSONExperts(f, expertKeys{Count: 60, Active: 4}, 1408)
	q.normalised, q.mayBeTransposed = true, true // transformers does not read norm_topk_prob here
	return f.Decoder(&keys)
}
