//go:build cuda && cgo

package weft

// #include "cuda/cuda_backend.h"
import "C"

import "github.com/weft/weft/internal/op"

func (g *gpu) Sample(s *op.Sample) error {
	return check(func() C.weft_status {
		return C.weft_op_sample(g.handle, cTensor(s.IDs), cTensor(s.Logits), cTensor(s.Settings))
	})
}

func (g *gpu) Adjust(a *op.Adjust) error {
	args := C.weft_adjust_args{
		size: C.sizeof_weft_adjust_args, out: cTensor(a.Out), logits: cTensor(a.Logits),
		edits: cTensor(a.Edits), edit_ends: cTensor(a.EditEnds), masks: cTensor(a.Masks), mask_rows: cTensor(a.MaskRows),
	}
	return check(func() C.weft_status { return C.weft_op_adjust(g.handle, &args) })
}

func (g *gpu) Logprobs(l *op.Logprobs) error {
	return check(func() C.weft_status {
		return C.weft_op_logprobs(g.handle, cTensor(l.Out), cTensor(l.Top), cTensor(l.Logits), cTensor(l.IDs))
	})
}
