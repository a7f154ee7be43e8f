//go:build cuda && cgo

package weft

// #include "cuda/cuda_backend.h"
import "C"

import "github.com/weft/weft/internal/op"

func cRecurrence(r op.Recurrence) C.weft_recurrence {
	return C.weft_recurrence{batch: cBatch(r.Batch), states: cTensor(r.States), slots: cTensor(r.Slots)}
}

func (g *gpu) ShortConv(s *op.ShortConv) error {
	args := C.weft_short_conv_args{
		size: C.sizeof_weft_short_conv_args, out: cTensor(s.Out), x: cTensor(s.X), kernel: cTensor(s.Kernel), bias: cTensor(s.Bias),
		state: cRecurrence(s.Recurrence),
	}
	return check(func() C.weft_status { return C.weft_op_short_conv(g.handle, &args) })
}

func (g *gpu) DeltaNet(d *op.DeltaNet) error {
	args := C.weft_delta_net_args{
		size: C.sizeof_weft_delta_net_args, out: cTensor(d.Out), gate: cTensor(d.Gate), qkv: cTensor(d.QKV),
		decay: cTensor(d.Decay), strength: cTensor(d.Strength), kernel: cTensor(d.Kernel),
		decay_scale: cTensor(d.DecayScale), decay_bias: cTensor(d.DecayBias), norm: cNorm(d.Norm), state: cRecurrence(d.Recurrence),
		key_heads: C.int32_t(d.Shape.KeyHeads), value_heads: C.int32_t(d.Shape.ValueHeads),
		key_dim: C.int32_t(d.Shape.KeyDim), value_dim: C.int32_t(d.Shape.ValueDim),
	}
	if d.Cyclic {
		args.cyclic = 1
	}
	return check(func() C.weft_status { return C.weft_op_delta_net(g.handle, &args) })
}
