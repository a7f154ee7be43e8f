package llm_test

import "fmt"

const sketchExperts = 2

// sketchLayer adds tensors to a layer of a sketch, under their whole names.
type sketchLayer func(inGGUF, inFolder string, shape ...int)

// addMixture gives layer i its experts, as the family's files are published.
func (s *sketch) addMixture(i int) {
	s.keys[s.spell("expert_count", "num_local_experts")] = sketchExperts
	s.keys[s.spell("expert_used_count", "num_experts_per_tok")] = 1
	s.keys[s.spell("expert_feed_forward_length", "moe_intermediate_size")] = s.inner
	s.mixture(s, s.layer(i))
}

func (s *sketch) layer(i int) sketchLayer {
	return func(inGGUF, inFolder string, shape ...int) {
		name := s.spell(fmt.Sprintf("blk.%d.%s", i, inGGUF), fmt.Sprintf("model.layers.%d.%s", i, inFolder))
		s.tensors = append(s.tensors, sketchTensor{name, "F32", shape})
	}
}

func (s *sketch) ggufExperts(add sketchLayer) {
	add("ffn_gate_exps.weight", "", sketchExperts, s.inner, s.hidden)
	add("ffn_up_exps.weight", "", sketchExperts, s.inner, s.hidden)
	add("ffn_down_exps.weight", "", sketchExperts, s.hidden, s.inner)
}

// separateExperts have a module each in a folder.
func separateExperts(module, gate, up, down string) func(*sketch, sketchLayer) {
	return func(s *sketch, add sketchLayer) {
		add("ffn_gate_inp.weight", module+".gate.weight", sketchExperts, s.hidden)
		if s.isGGUF {
			s.ggufExperts(add)
			return
		}
		for expert := range sketchExperts {
			prefix := fmt.Sprintf("%s.experts.%d.", module, expert)
			add("", prefix+gate+".weight", s.inner, s.hidden)
			add("", prefix+up+".weight", s.inner, s.hidden)
			add("", prefix+down+".weight", s.hidden, s.inner)
		}
	}
}

func (s *sketch) transposedExperts(add sketchLayer) {
	add("ffn_gate_inp.weight", "mlp.gate.weight", sketchExperts, s.hidden)
	if s.isGGUF {
		s.ggufExperts(add)
		return
	}
	add("", "mlp.experts.gate_up_proj", sketchExperts, s.hidden, 2*s.inner)
	add("", "mlp.experts.down_proj", sketchExperts, s.inner, s.hidden)
}

func (s *sketch) graniteExperts(add sketchLayer) {
	add("ffn_gate_inp.weight", "block_sparse_moe.router.layer.weight", sketchExperts, s.hidden)
	add("ffn_gate_up_exps.weight", "block_sparse_moe.input_linear.weight", sketchExperts, 2*s.inner, s.hidden)
	add("ffn_down_exps.weight", "block_sparse_moe.output_linear.weight", sketchExperts, s.hidden, s.inner)
}

func (s *sketch) gptOSSExperts(add sketchLayer) {
	add("attn_sinks.weight", "self_attn.sinks", s.kvHeads*s.headsPerKV)
	add("ffn_gate_inp.weight", "mlp.router.weight", sketchExperts, s.hidden)
	add("ffn_down_exps.bias", "mlp.experts.down_proj_bias", sketchExperts, s.hidden)
	if s.isGGUF {
		s.ggufExperts(add)
		add("ffn_gate_exps.bias", "", sketchExperts, s.inner)
		add("ffn_up_exps.bias", "", sketchExperts, s.inner)
		return
	}
	add("", "mlp.experts.gate_up_proj", sketchExperts, s.hidden, 2*s.inner)
	add("", "mlp.experts.gate_up_proj_bias", sketchExperts, 2*s.inner)
	add("", "mlp.experts.down_proj", sketchExperts, s.inner, s.hidden)
}
