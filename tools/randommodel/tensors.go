package main

import (
	"cmp"
	"fmt"

	"github.com/weft/weft/gguf"
)

// The standard deviations of random values. What a layer adds is small beside a token's own row of the table. Otherwise
// attention would make all positions alike, and a router would send them all to the same experts.
const (
	usualSpread  = 0.02
	branchSpread = 0.002
	unitSpread   = 1
)

// tensor is a tensor without its data. Its values are random if it has a spread, and otherwise all that constant.
type tensor struct {
	gguf.Tensor
	spread   float64
	constant float32
	routed   bool // it has a part for each expert
}

// plan lists tensors. Their shapes have the outermost size first.
type plan struct {
	shape
	recipe  recipe
	tensors []tensor

	prefix string
	mixed  gguf.Type // the type of those matrices of this layer that the recipe may make finer
}

// narrowTypes stand in for K-quants where a row is no multiple of their blocks, as in llama.cpp's quantiser.
var narrowTypes = map[gguf.Type]gguf.Type{gguf.Q4_K: gguf.Q5_0, gguf.Q6_K: gguf.Q8_0}

func (p *plan) random(name string, stored gguf.Type, spread float64, shape ...int) {
	if block, _ := stored.Block(); shape[len(shape)-1]%block != 0 {
		stored = narrowTypes[stored]
	}
	p.tensors = append(p.tensors, tensor{Tensor: gguf.Tensor{Name: p.prefix + name + ".weight", Type: stored, Shape: shape}, spread: spread})
}

func (p *plan) constant(fullName string, value float32, shape ...int) {
	p.tensors = append(p.tensors, tensor{Tensor: gguf.Tensor{Name: p.prefix + fullName, Type: gguf.F32, Shape: shape}, constant: value})
}

func (p *plan) norm(name string, width int) { p.constant(name+".weight", 1, width) }

// linear is a layer's matrix, or one for each expert. In gpt-oss they all have biases.
func (p *plan) linear(name string, stored gguf.Type, spread float64, shape ...int) {
	p.random(name, stored, spread, shape...)
	if p.architecture == gptOSS {
		p.constant(name+".bias", 0, shape[:len(shape)-1]...)
	}
}

func (m model) tensors() []tensor {
	p := &plan{shape: m.shape, recipe: m.recipe}
	if m.tied {
		p.random("token_embd", m.recipe.fine, usualSpread, m.vocab, m.hidden)
	} else {
		p.random("token_embd", m.recipe.base, unitSpread, m.vocab, m.hidden)
		p.random("output", m.recipe.fine, usualSpread, m.vocab, m.hidden)
	}
	// With positive weights here, a tied table would make each token predict itself.
	p.random("output_norm", gguf.F32, unitSpread, m.hidden)
	if m.architecture == gemma4 {
		p.constant("rope_freqs.weight", 1, gemmaGlobalWidth/2)
	}
	for layer := range m.layers {
		p.layer(layer)
	}
	return p.tensors
}

// isFine picks the layers as llama.cpp's Q4_K_M does: the first and the last eighth, and every third between them.
func (s shape) isFine(layer int) bool {
	first, last := s.layers/8, 7*s.layers/8
	return layer < first || layer >= last || (layer-first)%3 == 2
}

func (p *plan) layer(layer int) {
	p.prefix, p.mixed = fmt.Sprintf("blk.%d.", layer), p.recipe.base
	if p.isFine(layer) {
		p.mixed = p.recipe.fine
	}
	p.norm("attn_norm", p.hidden)
	if p.isDelta(layer) {
		p.deltaNet()
	} else {
		p.attention(p.isGlobal(layer))
	}
	switch p.architecture {
	case qwen35, qwen35Experts, gptOSS:
		p.norm("post_attention_norm", p.hidden)
	case gemma4:
		for _, name := range []string{"post_attention_norm", "ffn_norm", "post_ffw_norm", "post_ffw_norm_1", "pre_ffw_norm_2", "post_ffw_norm_2"} {
			p.norm(name, p.hidden)
		}
		p.constant("ffn_gate_inp.scale", 1, p.hidden)
	default:
		p.norm("ffn_norm", p.hidden)
	}
	if p.dense > 0 {
		p.feedForward()
	}
	if p.experts > 0 {
		p.mixture()
	}
}

func (p *plan) deltaNet() {
	values := p.deltaHeads * deltaDim
	channels := 2*deltaKeyHeads*deltaDim + values
	p.linear("attn_qkv", p.mixed, usualSpread, channels, p.hidden)
	p.linear("attn_gate", p.recipe.base, usualSpread, values, p.hidden)
	p.linear("ssm_alpha", p.recipe.base, usualSpread, p.deltaHeads, p.hidden)
	p.linear("ssm_beta", p.recipe.base, usualSpread, p.deltaHeads, p.hidden)
	p.constant("ssm_conv1d.weight", 1.0/deltaTaps, channels, deltaTaps)
	p.constant("ssm_a", -0.1, p.deltaHeads)
	p.constant("ssm_dt.bias", 0, p.deltaHeads)
	p.norm("ssm_norm", deltaDim)
	p.linear("ssm_out", p.recipe.base, branchSpread, p.hidden, values)
}

func (p *plan) attention(global bool) {
	headDim, kvHeads := p.headDim, p.kvHeads
	if global {
		headDim, kvHeads = gemmaGlobalWidth, gemmaGlobalHeads
	}
	queries := p.heads * headDim
	if p.deltaHeads > 0 {
		queries *= 2 // each head comes with a gate
	}
	p.linear("attn_q", p.recipe.base, usualSpread, queries, p.hidden)
	p.linear("attn_k", p.recipe.base, usualSpread, kvHeads*headDim, p.hidden)
	if !global {
		p.linear("attn_v", p.mixed, usualSpread, kvHeads*headDim, p.hidden)
	}
	p.linear("attn_output", p.recipe.base, branchSpread, p.hidden, p.heads*headDim)
	switch p.architecture {
	case llama:
	case gptOSS:
		p.constant("attn_sinks.weight", 0, p.heads)
	default:
		p.norm("attn_q_norm", headDim)
		p.norm("attn_k_norm", headDim)
	}
}

func (p *plan) feedForward() {
	suffix := ""
	if p.architecture == qwen35Experts {
		suffix = "_shexp"
		p.random("ffn_gate_inp_shexp", gguf.F32, usualSpread, p.hidden)
	}
	p.linear("ffn_gate"+suffix, p.recipe.base, usualSpread, p.dense, p.hidden)
	p.linear("ffn_up"+suffix, p.recipe.base, usualSpread, p.dense, p.hidden)
	p.linear("ffn_down"+suffix, p.mixed, branchSpread, p.hidden, p.dense)
}

func (p *plan) mixture() {
	p.linear("ffn_gate_inp", gguf.F32, usualSpread, p.experts, p.hidden)
	first := len(p.tensors)
	p.linear("ffn_gate_exps", cmp.Or(p.recipe.experts, p.recipe.base), usualSpread, p.experts, p.expertWidth, p.hidden)
	p.linear("ffn_up_exps", cmp.Or(p.recipe.experts, p.recipe.base), usualSpread, p.experts, p.expertWidth, p.hidden)
	p.linear("ffn_down_exps", cmp.Or(p.recipe.experts, p.mixed), branchSpread, p.experts, p.hidden, p.expertWidth)
	for i := first; i < len(p.tensors); i++ {
		p.tensors[i].routed = true
	}
}

func countValues(t gguf.Tensor) int64 {
	values := int64(1)
	for _, size := range t.Shape {
		values *= int64(size)
	}
	return values
}

func countBytes(t gguf.Tensor) int64 {
	values, bytes := t.Type.Block()
	return countValues(t) / int64(values) * int64(bytes)
}

// bytes returns what a tensor takes in the recipe's files.
func (r recipe) bytes(t tensor) (bytes int64) {
	if r.fp8 == nil {
		return countBytes(t.Tensor)
	}
	for _, p := range r.fp8.parts(t) {
		bytes += p.size()
	}
	return bytes
}

// sizes returns the bytes of all the tensors, and of those parts that one token is multiplied by.
func (m model) sizes() (all, perToken int64) {
	for _, t := range m.tensors() {
		bytes := m.recipe.bytes(t)
		all += bytes
		switch {
		case t.routed:
			perToken += bytes / int64(m.experts) * int64(m.active)
		case m.tied || t.Name != "token_embd.weight":
			perToken += bytes
		}
	}
	return all, perToken
}
