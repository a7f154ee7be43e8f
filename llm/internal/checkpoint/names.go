package checkpoint

import (
	"maps"
	"strings"

	"github.com/weft/weft/llm/internal/config"
)

// layerNames gives transformers' name for each module of a GGUF block.
var layerNames = map[string]string{
	"attn_norm": "input_layernorm", "ffn_norm": "post_attention_layernorm",
	"attn_q": "self_attn.q_proj", "attn_k": "self_attn.k_proj", "attn_v": "self_attn.v_proj",
	"attn_q_norm": "self_attn.q_norm", "attn_k_norm": "self_attn.k_norm", "attn_output": "self_attn.o_proj",
	"ffn_gate": "mlp.gate_proj", "ffn_up": "mlp.up_proj", "ffn_down": "mlp.down_proj",
}

// gemmaNames overrides them: Gemma gives Llama's post_attention_layernorm another job.
var gemmaNames = map[string]string{
	"post_attention_norm": "post_attention_layernorm",
	"ffn_norm":            "pre_feedforward_layernorm",
	"post_ffw_norm":       "post_feedforward_layernorm",
}

// transformersNames returns the spelling of a safetensors checkpoint.
func transformersNames(architecture string, tensors map[string]tensor) func(string) string {
	layer := maps.Clone(layerNames)
	if architecture == config.Gemma3 {
		maps.Copy(layer, gemmaNames)
	}
	// A checkpoint with a vision tower nests the text model, in one of two ways.
	body, head := "model.", "lm_head"
	if _, ok := tensors["language_model.model.norm.weight"]; ok {
		body, head = "language_model.model.", "language_model.lm_head"
	} else if _, ok := tensors["model.language_model.norm.weight"]; ok {
		body = "model.language_model."
	}
	top := map[string]string{"token_embd": body + "embed_tokens", "output_norm": body + "norm", "output": head}
	return func(name string) string {
		rest, inLayer := strings.CutPrefix(name, "blk.")
		if !inLayer {
			return top[name]
		}
		index, module, _ := strings.Cut(rest, ".")
		return body + "layers." + index + "." + layer[module]
	}
}
