//go:build cuda && cgo

package weft

// #include "cuda/cuda_backend.h"
import "C"

import "github.com/weft/weft/internal/op"

func (g *gpu) StoreKeys(s *op.StoreKeys) error {
	return check(func() C.weft_status {
		return C.weft_op_store_keys(g.handle, cTensor(s.Keys), cTensor(s.X), cTensor(s.Positions))
	})
}

func (g *gpu) IndexScores(s *op.IndexScores) error {
	return check(func() C.weft_status {
		return C.weft_op_index_scores(g.handle, cTensor(s.Scores), cTensor(s.Q), cTensor(s.Weights), cTensor(s.Keys), cTensor(s.Positions))
	})
}

func (g *gpu) TopK(t *op.TopK) error {
	return check(func() C.weft_status {
		return C.weft_op_top_k(g.handle, cTensor(t.Selected), cTensor(t.Scores), cTensor(t.Positions))
	})
}

func (g *gpu) SparseAttention(a *op.SparseAttention) error {
	args := C.weft_sparse_attention_args{
		size: C.sizeof_weft_sparse_attention_args, out: cTensor(a.Out), q: cTensor(a.Q), keys: cTensor(a.Keys),
		selected: cTensor(a.Selected), scale: C.float(a.Scale),
	}
	return check(func() C.weft_status { return C.weft_op_sparse_attention(g.handle, &args) })
}
