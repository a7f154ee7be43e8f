package checkpoint

import (
	"strings"
	"testing"
)

func TestPartsLeftOut(t *testing.T) {
	for tensors, want := range map[string]string{
		"": "",
		"model.visual.blocks.0.norm1.bias mtp.fc.weight mtp.layers.0.mlp.gate.weight": "vision tower, draft head",
		"multi_modal_projector.norm.weight vision_tower.ln_pre.weight":                "vision tower",
		"model.audio_tower.output_proj.bias model.embed_vision.projection.weight":     "audio tower, vision tower",
		"a.blk.0.ln1.weight mm.a.fc.weight":                                           "audio tower",
		"blk.40.attn_q.weight blk.40.nextn.enorm.weight blk.41.attn_q.weight":         "draft head",
		"blk.40.attn_k.weight blk.40.attn_q.weight v.post_ln.weight":                  `vision tower, 2 tensors such as "blk.40.attn_k.weight"`,
		"model.layers.2.mlp.up_proj.weight mtp.fc.weight":                             `draft head, tensor "model.layers.2.mlp.up_proj.weight"`,
	} {
		usage := Usage{LeftOut: strings.Fields(tensors)}
		if got := strings.Join(usage.PartsLeftOut(), ", "); got != want {
			t.Errorf("%s: got %q, want %q", tensors, got, want)
		}
	}
}
