package llm_test

import (
	"slices"
	"strings"
)

// The families here have a recurrent layer first, and attention in the others.

func (s *sketch) asQwen35() {
	const keyHeads, valueHeads, dim, taps = 1, 2, 2, 2
	const channels = (2*keyHeads + valueHeads) * dim
	s.addOwnKey("ssm.group_count", "linear_num_key_heads", keyHeads)
	s.addOwnKey("ssm.time_step_rank", "linear_num_value_heads", valueHeads)
	s.addOwnKey("ssm.state_size", "linear_key_head_dim", dim)
	s.addOwnKey("ssm.inner_size", "", valueHeads*dim)
	s.addOwnKey("", "linear_value_head_dim", dim)
	s.addOwnKey("ssm.conv_kernel", "linear_conv_kernel_dim", taps)
	s.addOwnKey("attention.recurrent_layers", "", firstLayerIs(s.layers, true, false))
	s.addOwnKey("", "layer_types", firstLayerIs(s.layers, "linear_attention", "full_attention"))
	s.addOwnKey("", "partial_rotary_factor", 1)

	s.removeFirstAttention()
	add := s.layer(0)
	add("attn_qkv.weight", "linear_attn.in_proj_qkv.weight", channels, s.hidden)
	add("attn_gate.weight", "linear_attn.in_proj_z.weight", valueHeads*dim, s.hidden)
	add("ssm_beta.weight", "linear_attn.in_proj_b.weight", valueHeads, s.hidden)
	add("ssm_alpha.weight", "linear_attn.in_proj_a.weight", valueHeads, s.hidden)
	add("ssm_conv1d.weight", "linear_attn.conv1d.weight", channels, taps)
	add("ssm_a", "linear_attn.A_log", valueHeads)
	add("ssm_dt.bias", "linear_attn.dt_bias", valueHeads)
	add("ssm_norm.weight", "linear_attn.norm.weight", dim)
	add("ssm_out.weight", "linear_attn.out_proj.weight", s.hidden, valueHeads*dim)
	s.respell("ffn_norm", "post_attention_norm")
	for _, t := range s.tensors {
		if strings.HasSuffix(t.name, s.spell("attn_q.weight", "q_proj.weight")) {
			t.shape[0] *= 2 // for the gates
		}
	}
}

func (s *sketch) asLFM2() {
	const taps = 2
	s.addOwnKey("shortconv.l_cache", "conv_L_cache", taps)
	s.addOwnKey("attention.head_count_kv", "", firstLayerIs(s.layers, 0, s.kvHeads))
	s.addOwnKey("", "layer_types", firstLayerIs(s.layers, "conv", "full_attention"))
	s.addOwnKey("", "block_ff_dim", 3*s.inner)
	s.addOwnKey("", "block_ffn_dim_multiplier", 0.5)
	s.addOwnKey("", "block_multiple_of", 1)

	s.removeFirstAttention()
	add := s.layer(0)
	add("shortconv.in_proj.weight", "conv.in_proj.weight", 3*s.hidden, s.hidden)
	add("shortconv.conv.weight", "conv.conv.weight", s.hidden, taps)
	add("shortconv.out_proj.weight", "conv.out_proj.weight", s.hidden, s.hidden)
	s.respell("output_norm", "token_embd_norm", "model.norm", "model.embedding_norm",
		"input_layernorm", "operator_norm", "post_attention_layernorm", "ffn_norm",
		"attn.q_norm", "attn.q_layernorm", "attn.k_norm", "attn.k_layernorm", "o_proj", "out_proj",
		"mlp.gate_proj", "feed_forward.w1", "mlp.up_proj", "feed_forward.w3", "mlp.down_proj", "feed_forward.w2")
}

func (s *sketch) qwen35Experts(add sketchLayer) {
	s.addOwnKey("expert_shared_feed_forward_length", "shared_expert_intermediate_size", s.inner)
	separateExperts("mlp", "gate_proj", "up_proj", "down_proj")(s, add)
	add("ffn_gate_shexp.weight", "mlp.shared_expert.gate_proj.weight", s.inner, s.hidden)
	add("ffn_up_shexp.weight", "mlp.shared_expert.up_proj.weight", s.inner, s.hidden)
	add("ffn_down_shexp.weight", "mlp.shared_expert.down_proj.weight", s.hidden, s.inner)
	add("ffn_gate_inp_shexp.weight", "mlp.shared_expert_gate.weight", s.hidden)
}

func (s *sketch) lfm2Experts(add sketchLayer) {
	s.addOwnKey("leading_dense_block_count", "num_dense_layers", 0)
	s.addOwnKey("expert_weights_scale", "routed_scaling_factor", 0.5)
	separateExperts("feed_forward", "w1", "w3", "w2")(s, add)
	add("exp_probs_b.bias", "feed_forward.expert_bias", sketchExperts)
}

func (s *sketch) asMistral3() {
	s.addOwnKey("attention.temperature_scale", "", 0.1)
}

func firstLayerIs[T any](layers int, first, others T) []T {
	return append([]T{first}, slices.Repeat([]T{others}, layers-1)...)
}

func (s *sketch) removeFirstAttention() {
	s.tensors = slices.DeleteFunc(s.tensors, func(t sketchTensor) bool {
		return strings.HasPrefix(t.name, s.spell("blk.0.attn_", "model.layers.0.self_attn.")) && t.name != "blk.0.attn_norm.weight"
	})
}

// addOwnKey sets a key that the edits may change too. It is left out of a format in which it has no name.
func (s *sketch) addOwnKey(inGGUF, inJSON string, value any) {
	if key := s.spell(inGGUF, inJSON); key != "" {
		s.keys[key] = value
		s.ownKeys = append(s.ownKeys, key)
	}
}

// respell replaces parts of the tensors' names, given in pairs of old and new.
func (s *sketch) respell(pairs ...string) {
	replacer := strings.NewReplacer(pairs...)
	for i, t := range s.tensors {
		s.tensors[i].name = replacer.Replace(t.name)
	}
}
