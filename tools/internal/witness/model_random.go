package witness

import (
	"fmt"
	"math"

	"github.com/weft/weft"
)

// modelFamily is what sets one family of models apart from Llama.
type modelFamily struct {
	modelType, ggufName string // its names in config.json and in a GGUF file

	biases      bool // on Q, K and V
	headNorms   bool // on each head of Q and K
	branchNorms bool // on what attention and the feed-forward layer add, as in Gemma
	tied        bool // the token table is the output matrix too
	window      int  // how many positions a layer sees; 0 means all
	globalEvery int  // every nth layer sees all positions in spite of the window; 0 means none does
}

func (f modelFamily) withWindow(positions int) modelFamily {
	f.window = positions
	return f
}

// modelStorage is the kind of file that a model comes in, and the format of its layers' matrices.
type modelStorage struct {
	gguf    bool
	weights format
}

func inGGUF(dtype weft.DType) modelStorage { return modelStorage{true, of(dtype)} }
func inSafetensors(f format) modelStorage  { return modelStorage{false, f} }

func (s modelStorage) String() string {
	if s.gguf {
		return "gguf-" + s.weights.String()
	}
	return "safetensors-" + s.weights.String()
}

// randomModel describes a model whose weights a case draws.
type randomModel struct {
	family  modelFamily
	shape   llama
	layers  int
	storage modelStorage
}

// module is a matrix or a norm of a model.
type module struct {
	ggufName, transformersName string

	matrix matrix    // no rows if it is a norm
	bias   []float32 // optional
	norm   []float32
}

// drawModel returns the modules of m. They keep the activations near 1, and give logits with a spread of 1.
func (t *trial) drawModel(m randomModel) []module {
	hidden, vocab, f := m.shape.hidden, m.shape.vocab, m.storage.weights
	if f.dtype == weft.AWQ || f.dtype == weft.FP8_B128 { // such checkpoints quantise their layers alone
		f = of(weft.F16)
	}
	table := module{ggufName: "token_embd", transformersName: "model.embed_tokens"}
	last := module{ggufName: "output_norm", transformersName: "model.norm", norm: t.normWeight(hidden)}
	var modules []module
	if m.family.tied {
		// With positive weights here, each token would predict itself whatever the layers did.
		last.norm = t.normal(hidden, 1)
		table.matrix = t.wholeMatrix(finer(f), vocab, hidden, 1/math.Sqrt(float64(hidden)))
	} else {
		table.matrix = t.wholeMatrix(f, vocab, hidden, 1)
		output := t.wholeMatrix(finer(f), vocab, hidden, 1/math.Sqrt(float64(hidden)))
		modules = append(modules, module{ggufName: "output", transformersName: "lm_head", matrix: output})
	}
	modules = append(modules, table, last)
	for i := range m.layers {
		for _, mod := range t.drawLayer(m, i) {
			mod.ggufName = fmt.Sprintf("blk.%d.%s", i, mod.ggufName)
			mod.transformersName = fmt.Sprintf("model.layers.%d.%s", i, mod.transformersName)
			modules = append(modules, mod)
		}
	}
	return modules
}

func (t *trial) drawLayer(m randomModel, layer int) (modules []module) {
	norm := func(ggufName, transformersName string, width int) {
		modules = append(modules, module{ggufName: ggufName, transformersName: transformersName, norm: t.normWeight(width)})
	}
	linear := func(ggufName, transformersName string, f format, rows, cols int, biased bool) {
		mod := module{ggufName: ggufName, transformersName: transformersName}
		if f.dtype == weft.AWQ {
			mod.matrix = t.matrix(f, rows, cols)
		} else {
			mod.matrix = t.wholeMatrix(f, rows, cols, 1/math.Sqrt(float64(cols)))
		}
		if biased {
			mod.bias = t.normal(rows, 0.5)
		}
		modules = append(modules, mod)
	}
	s, f, sometimesFiner := m.shape, m.storage.weights, m.storage.weights
	if layer%2 == 0 {
		sometimesFiner = finer(f)
	}
	queries, keys := s.heads*s.headDim, s.kvHeads*s.headDim

	norm("attn_norm", "input_layernorm", s.hidden)
	linear("attn_q", "self_attn.q_proj", f, queries, s.hidden, m.family.biases)
	linear("attn_k", "self_attn.k_proj", f, keys, s.hidden, m.family.biases)
	linear("attn_v", "self_attn.v_proj", sometimesFiner, keys, s.hidden, m.family.biases)
	linear("attn_output", "self_attn.o_proj", f, s.hidden, queries, false)
	linear("ffn_gate", "mlp.gate_proj", f, s.ffn, s.hidden, false)
	linear("ffn_up", "mlp.up_proj", f, s.ffn, s.hidden, false)
	linear("ffn_down", "mlp.down_proj", sometimesFiner, s.hidden, s.ffn, false)
	if m.family.headNorms {
		norm("attn_q_norm", "self_attn.q_norm", s.headDim)
		norm("attn_k_norm", "self_attn.k_norm", s.headDim)
	}
	if m.family.branchNorms {
		norm("post_attention_norm", "post_attention_layernorm", s.hidden)
		norm("ffn_norm", "pre_feedforward_layernorm", s.hidden)
		norm("post_ffw_norm", "post_feedforward_layernorm", s.hidden)
	} else {
		norm("ffn_norm", "post_attention_layernorm", s.hidden)
	}
	return modules
}

// wholeMatrix returns a matrix whose rows do not repeat, so that no two tokens tie.
func (t *trial) wholeMatrix(f format, rows, cols int, sigma float64) matrix {
	return matrix{format: f, rows: rows, cols: cols, data: t.stored(f.dtype, rows*cols, sigma)}
}
