package family

import (
	"fmt"

	"github.com/weft/weft/llm/internal/checkpoint"
	"github.com/weft/weft/llm/internal/config"
	"github.com/weft/weft/llm/internal/nn"
)

// expertKeys are the keys of config.json that mixtures of experts share.
type expertKeys struct {
	Count      int  `json:"num_local_experts"`
	CountAlias *int `json:"num_experts"` // transformers takes either name for Count
	Active     int  `json:"num_experts_per_tok"`
}

func (k expertKeys) sizes(width int) nn.ExpertSizes {
	if k.CountAlias != nil {
		k.Count = *k.CountAlias
	}
	return nn.ExpertSizes{Count: k.Count, Active: k.Active, Width: width}
}

// readGGUFMixture is GGUF.Decoder for a model that may have experts.
func readGGUFMixture(f *config.GGUF) (config.Decoder, nn.ExpertSizes) {
	f.Allow("expert_count")
	c := f.Decoder()
	return c, nn.ExpertSizes{
		Count:  f.Int("expert_count", 0),
		Active: f.Int("expert_used_count", 0),
		Width:  f.Int("expert_feed_forward_length", c.FeedForward),
	}
}

// experts names the mixture of layer i, which safetensors has under module.
func (n llamaNames) experts(i int, module string, sizes nn.ExpertSizes) nn.ExpertsSpec {
	return nn.ExpertsSpec{
		ExpertSizes: sizes,
		Norm:        n.feedForward(i).Norm,
		Router:      n.inLayer(i, "ffn_gate_inp", module+".gate"),
		Names:       n.expertNames(i, module+".experts"),
	}
}

// expertNames names the experts under module: stacked, as transformers holds them in memory, or with a module each.
func (n llamaNames) expertNames(i int, module string) checkpoint.ExpertNames {
	return checkpoint.ExpertNames{
		GateUp: n.inLayer(i, "ffn_gate_up_exps", module+".gate_up_proj"),
		Gate:   n.inLayer(i, "ffn_gate_exps", module+".gate_proj"),
		Up:     n.inLayer(i, "ffn_up_exps", module+".up_proj"),
		Down:   n.inLayer(i, "ffn_down_exps", module+".down_proj"),
		Each:   n.eachExpert(i, module, "gate_proj", "up_proj", "down_proj"),
	}
}

// eachExpert names the modules of one expert, given what safetensors calls them. Only early GGUF files have such modules.
func (n llamaNames) eachExpert(i int, module, gate, up, down string) func(int) (_, _, _ checkpoint.Name) {
	return func(expert int) (_, _, _ checkpoint.Name) {
		name := func(gguf, safetensors string) checkpoint.Name {
			return n.inLayer(i, fmt.Sprintf("%s.%d", gguf, expert), fmt.Sprintf("%s.%d.%s", module, expert, safetensors))
		}
		return name("ffn_gate", gate), name("ffn_up", up), name("ffn_down", down)
	}
}
