//go:build cuda && cgo

package weft

// #include "cuda/cuda_backend.h"
import "C"

import "github.com/weft/weft/internal/op"

func cWeight(r op.Resource) C.weft_weight {
	if r == nil {
		return C.weft_weight{}
	}
	return r.(*gpuWeight).handle
}

func cNorm(n op.Norm) C.weft_norm { return C.weft_norm{weight: cTensor(n.Weight), eps: C.float(n.Eps)} }

func cFlag(on bool) C.int32_t {
	if on {
		return 1
	}
	return 0
}

func cRope(r op.Rope) C.weft_rope {
	return C.weft_rope{freqs: cTensor(r.Freqs), interleaved: cFlag(r.Interleaved), scale: C.float(r.Scale)}
}

func (g *gpu) MatMul(m *op.MatMul) error {
	args := C.weft_matmul_args{
		size: C.sizeof_weft_matmul_args, x: cTensor(m.X), norm: cNorm(m.Norm), part_count: C.int32_t(len(m.Parts)),
		gate: cWeight(m.Gate), activation: C.weft_activation(m.Activation), residual: cTensor(m.Residual), cap: C.float(m.Cap),
	}
	for i, p := range m.Parts {
		part := C.weft_projection{out: cTensor(p.Out), weight: cWeight(p.Weight), bias: cTensor(p.Bias)}
		if i < len(args.parts) {
			args.parts[i] = part
		} else {
			args.fourth_part = part
		}
	}
	return check(func() C.weft_status { return C.weft_op_matmul(g.handle, &args) })
}

func (g *gpu) FeedForward(gated, down *op.MatMul) error {
	args := C.weft_feed_forward_args{
		size: C.sizeof_weft_feed_forward_args, out: cTensor(down.Parts[0].Out), x: cTensor(gated.X),
		residual: cTensor(down.Residual), inner: cTensor(down.X), activation: C.weft_activation(gated.Activation),
		weights: C.weft_feed_forward{
			norm: cNorm(gated.Norm), gate: cWeight(gated.Gate), up: cWeight(gated.Parts[0].Weight), down: cWeight(down.Parts[0].Weight),
		},
	}
	return check(func() C.weft_status { return C.weft_op_feed_forward(g.handle, &args) })
}

func (g *gpu) Embed(e *op.Embed) error {
	return check(func() C.weft_status {
		return C.weft_op_embed(g.handle, cTensor(e.Out), cTensor(e.IDs), cWeight(e.Table), C.float(e.Scale))
	})
}

func (g *gpu) Gather(a *op.Gather) error {
	return check(func() C.weft_status { return C.weft_op_gather(g.handle, cTensor(a.Out), cTensor(a.X), cTensor(a.Rows)) })
}

func (g *gpu) Permute(p *op.Permute) error {
	return check(func() C.weft_status {
		return C.weft_op_permute(g.handle, cTensor(p.Out), cTensor(p.X), cNorm(p.Norm), cTensor(p.Order))
	})
}

func (g *gpu) RMSNorm(n *op.RMSNorm) error {
	return check(func() C.weft_status {
		return C.weft_op_rmsnorm(g.handle, cTensor(n.Out), cTensor(n.X), cNorm(n.Norm), cTensor(n.Residual))
	})
}

func (g *gpu) Join(j *op.Join) error {
	args := C.weft_join_args{
		size: C.sizeof_weft_join_args, out: cTensor(j.Out), residual: cTensor(j.Residual),
		branch_count: C.int32_t(len(j.Branches)), norm: cNorm(j.Norm), scale: C.float(j.Scale),
	}
	for i, b := range j.Branches {
		args.branches[i] = C.weft_branch{x: cTensor(b.X), norm: cNorm(b.Norm)}
	}
	return check(func() C.weft_status { return C.weft_op_join(g.handle, &args) })
}

func (g *gpu) Copy(c *op.Copy) error {
	return check(func() C.weft_status {
		return C.weft_op_copy(g.handle, cTensor(c.Out), cTensor(c.X), C.int64_t(c.FirstCol))
	})
}

func (g *gpu) Add(a *op.Add) error {
	return check(func() C.weft_status { return C.weft_op_add(g.handle, cTensor(a.Out), cTensor(a.A), cTensor(a.B)) })
}

func (g *gpu) Gate(a *op.Gate) error {
	return check(func() C.weft_status {
		return C.weft_op_gate(g.handle, cTensor(a.Out), cTensor(a.Gate), cTensor(a.Up), C.weft_activation(a.Activation))
	})
}

func (g *gpu) Rotate(r *op.Rotate) error {
	return check(func() C.weft_status {
		return C.weft_op_rotate(g.handle, cTensor(r.X), cTensor(r.Positions), C.int32_t(r.HeadDim), cRope(r.Rope))
	})
}

func (g *gpu) Attention(a *op.Attention) error {
	args := C.weft_attention_args{
		size: C.sizeof_weft_attention_args, out: cTensor(a.Out), q: cTensor(a.Q), k: cTensor(a.K), v: cTensor(a.V),
		cache: a.Cache.(*gpuCache).handle, batch: cBatch(a.Batch), q_norm: cNorm(a.QNorm), k_norm: cNorm(a.KNorm),
		rope: cRope(a.Rope), scale: C.float(a.Scale), window: C.int32_t(a.Window),
		v_norm: cNorm(a.VNorm), long_rows: cTensor(a.Long), long_freqs: cTensor(a.LongFreqs), sinks: cTensor(a.Sinks),
		growth: C.float(a.Growth), growth_period: C.int32_t(a.GrowthPeriod),
		gated: cFlag(a.Gated), bidirectional: C.int64_t(cFlag(a.Bidirectional)),
	}
	return check(func() C.weft_status { return C.weft_op_attention(g.handle, &args) })
}
