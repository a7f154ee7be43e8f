//go:build cuda && cgo

package weft

// #include "cuda/cuda_backend.h"
import "C"

import "github.com/weft/weft/internal/op"

func cLayerNorm(n op.CentredNorm) C.weft_layer_norm {
	return C.weft_layer_norm{weight: cTensor(n.Weight), bias: cTensor(n.Bias), eps: C.float(n.Eps)}
}

func cLinear(l op.Linear) C.weft_linear {
	return C.weft_linear{weight: cWeight(l.Weight), bias: cTensor(l.Bias)}
}

func (g *gpu) LayerNorm(n *op.LayerNorm) error {
	return check(func() C.weft_status {
		return C.weft_op_layer_norm(g.handle, cTensor(n.Out), cTensor(n.X), cLayerNorm(n.Norm))
	})
}

func (g *gpu) EncoderAttention(a *op.EncoderAttention) error {
	args := C.weft_encoder_attention_args{
		size: C.sizeof_weft_encoder_attention_args, x: cTensor(a.X), work: cTensor(a.Work), batch: cBatch(a.Batch),
		norm: cLayerNorm(a.Norm), q: cLinear(a.Q), k: cLinear(a.K), v: cLinear(a.V), out: cLinear(a.Out),
		position_bias: cTensor(a.PositionBias), heads: C.int32_t(a.Heads),
	}
	return check(func() C.weft_status { return C.weft_op_encoder_attention(g.handle, &args) })
}

func (g *gpu) EncoderFeedForward(f *op.EncoderFeedForward) error {
	args := C.weft_encoder_feed_forward_args{
		size: C.sizeof_weft_encoder_feed_forward_args, x: cTensor(f.X), inner: cTensor(f.Inner), norm: cLayerNorm(f.Norm),
		up: cLinear(f.Up), down: cLinear(f.Down), activation: C.weft_activation(f.Activation),
	}
	return check(func() C.weft_status { return C.weft_op_encoder_feed_forward(g.handle, &args) })
}

func (g *gpu) Pool(p *op.Pool) error {
	args := C.weft_pool_args{
		size: C.sizeof_weft_pool_args, out: cTensor(p.Out), x: cTensor(p.X), first: cTensor(p.First), last: cTensor(p.Last),
		max: cFlag(p.Max),
	}
	return check(func() C.weft_status { return C.weft_op_pool(g.handle, &args) })
}
