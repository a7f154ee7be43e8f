package family

import (
	"github.com/weft/weft/llm/internal/config"
	"github.com/weft/weft/llm/internal/nn"
)

// qwen35MoE is Qwen3.5 with a mixture of experts in every layer. Every token also goes through a shared expert, whose
// width stands as the model's feed-forward size.
type qwen35MoE struct {
	qwen35
	experts nn.ExpertSizes
}

func (q *qwen35MoE) readJSON(f *config.JSON) config.Decoder {
	keys := qwen35Keys()
	keys.Layers, keys.Hidden, keys.KVHeads = 40, 2048, 2
	experts := expertKeys{Count: 256, Active: 8}
	own := struct {
		Width       int `json:"moe_intermediate_size"`
		SharedWidth int `json:"shared_expert_intermediate_size"`
	}{Width: 512, SharedWidth: 512}
	f.DecodeText(&keys)
	f.Decode(&experts, &own)
	keys.FeedForward = own.SharedWidth
	q.experts = experts.sizes(own.Width)
	return q.readJSONLayers(f, &keys)
}

func (q *qwen35MoE) readGGUF(f *config.GGUF) (c config.Decoder) {
	c, q.experts = readGGUFMixture(f)
	c.FeedForward = f.Int("expert_shared_feed_forward_length", c.FeedForward)
	f.InRange("the size of the shared expert", float64(c.FeedForward), 1, config.MaxWidth)
	q.readGGUFLayers(f, c.Layers)
	return c
}

func (q *qwen35MoE) build(b *nn.Builder) nn.Network {
	return q.buildWith(b, func(names llamaNames, i int, dense nn.FeedForwardSpec) block {
		spec := names.experts(i, "mlp", q.experts)
		spec.Norm = dense.Norm
		spec.Shared = &nn.FeedForwardSpec{
			Norm: dense.Norm,
			Gate: names.inLayer(i, "ffn_gate_shexp", "mlp.shared_expert.gate_proj"),
			Up:   names.inLayer(i, "ffn_up_shexp", "mlp.shared_expert.up_proj"),
			Down: names.inLayer(i, "ffn_down_shexp", "mlp.shared_expert.down_proj"),
		}
		spec.SharedRouter = names.inLayer(i, "ffn_gate_inp_shexp", "mlp.shared_expert_gate")
		return b.Experts(spec)
	})
}
