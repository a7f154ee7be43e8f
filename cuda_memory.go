//go:build cuda && cgo

package weft

// #include "cuda/cuda_backend.h"
import "C"

import (
	"unsafe"

	"github.com/weft/weft/internal/op"
)

func cTensor(t op.Tensor) C.weft_tensor {
	return C.weft_tensor{id: C.uint64_t(t.Handle), first_row: C.int64_t(t.FirstRow), rows: C.int64_t(t.Rows)}
}

func (g *gpu) newTensor(t *op.Tensor) error {
	var handle C.weft_tensor
	err := check(func() C.weft_status {
		return C.weft_tensor_new(g.handle, C.weft_dtype(t.Type), C.int64_t(t.Rows), C.int64_t(t.Cols), &handle)
	})
	t.Handle = uint64(handle.id)
	return err
}

func (g *gpu) freeTensor(t *op.Tensor) error {
	return check(func() C.weft_status { return C.weft_tensor_close(g.handle, cTensor(*t)) })
}

func (g *gpu) write(t *op.Tensor, data []byte) error {
	return check(func() C.weft_status {
		return C.weft_tensor_write(g.handle, cTensor(*t), unsafe.Pointer(&data[0]), C.size_t(len(data)))
	})
}

func (g *gpu) read(t *op.Tensor, data []byte) error {
	return check(func() C.weft_status {
		return C.weft_tensor_read(g.handle, cTensor(*t), unsafe.Pointer(&data[0]), C.size_t(len(data)))
	})
}

type gpuReadback struct {
	device C.weft_device
	handle C.weft_readback
}

func (g *gpu) newReadback(ids int) (readback, error) {
	r := &gpuReadback{device: g.handle}
	return r, check(func() C.weft_status { return C.weft_readback_new(g.handle, C.size_t(4*ids), &r.handle) })
}

func (r *gpuReadback) start(t *op.Tensor) error {
	return check(func() C.weft_status { return C.weft_readback_start(r.device, r.handle, cTensor(*t)) })
}

func (r *gpuReadback) wait(ids []int32) error {
	return check(func() C.weft_status {
		return C.weft_readback_wait(r.device, r.handle, unsafe.Pointer(&ids[0]), C.size_t(4*len(ids)))
	})
}

func (r *gpuReadback) free() error {
	return check(func() C.weft_status { return C.weft_readback_close(r.device, r.handle) })
}

type gpuWeight struct {
	device C.weft_device
	handle C.weft_weight
}

func (g *gpu) NewWeight(data op.WeightData) (op.Resource, error) {
	w := &gpuWeight{device: g.handle}
	rows, cols := C.int64_t(data.Rows), C.int64_t(data.Cols)
	return w, check(func() C.weft_status {
		if data.Type == op.AWQ {
			return C.weft_weight_new_awq(g.handle, rows, cols, C.int64_t(data.Group),
				unsafe.Pointer(&data.Data[0]), unsafe.Pointer(&data.Zeros[0]), unsafe.Pointer(&data.Scales[0]), &w.handle)
		}
		return C.weft_weight_new(g.handle, C.weft_dtype(data.Type), rows, cols, unsafe.Pointer(&data.Data[0]), C.size_t(len(data.Data)), &w.handle)
	})
}

// Bytes is 0 here and for a cache: the library counts GPU memory itself.
func (w *gpuWeight) Bytes() int64 { return 0 }

func (w *gpuWeight) allowFP8Products() error {
	return check(func() C.weft_status { return C.weft_weight_allow_fp8_products(w.device, w.handle) })
}

func (w *gpuWeight) Free() error {
	return check(func() C.weft_status { return C.weft_weight_close(w.device, w.handle) })
}

type gpuCache struct {
	device C.weft_device
	handle C.weft_cache
}

func (g *gpu) NewCache(shape op.CacheShape) (op.Cache, error) {
	c := &gpuCache{device: g.handle}
	pages, kvHeads, headDim := C.int64_t(shape.Pages), C.int32_t(shape.KVHeads), C.int32_t(shape.HeadDim)
	return c, check(func() C.weft_status {
		if shape.FP8 {
			return C.weft_cache_new_fp8(g.handle, pages, kvHeads, headDim, &c.handle)
		}
		return C.weft_cache_new(g.handle, pages, kvHeads, headDim, &c.handle)
	})
}

func (g *gpu) CacheBytes(shape op.CacheShape) int64 {
	padded := int64(64)
	for padded < int64(min(shape.HeadDim, maxHeadDim)) {
		padded *= 2
	}
	headBytes := 2 * padded
	if shape.FP8 {
		headBytes = padded + 2 // the scale
	}
	return 2 * int64(shape.Pages) * PageSize * int64(shape.KVHeads) * headBytes
}

func (c *gpuCache) Bytes() int64 { return 0 }

func (c *gpuCache) CopyPage(to, from int32) error {
	return check(func() C.weft_status {
		return C.weft_cache_copy_page(c.device, c.handle, C.int32_t(to), C.int32_t(from))
	})
}

func (c *gpuCache) Free() error {
	return check(func() C.weft_status { return C.weft_cache_close(c.device, c.handle) })
}

func cBatch(b *op.Batch) C.weft_batch { return C.weft_batch{id: C.uint64_t(b.Handle)} }

func (g *gpu) newBatch(b *op.Batch, limits BatchLimits) error {
	var handle C.weft_batch
	err := check(func() C.weft_status {
		return C.weft_batch_new(g.handle, C.int32_t(limits.Spans), C.int32_t(limits.Rows), C.int32_t(limits.Pages), &handle)
	})
	b.Handle = uint64(handle.id)
	return err
}

func (g *gpu) setBatch(b *op.Batch) error {
	g.spans, g.pages = g.spans[:0], g.pages[:0]
	for _, s := range b.Spans {
		g.spans = append(g.spans, C.weft_span{start: C.int32_t(s.Start), rows: C.int32_t(s.Rows), first_page: C.int32_t(len(g.pages))})
		g.pages = append(g.pages, s.Pages...)
	}
	spans, pages := &g.spans[0], (*C.int32_t)(unsafe.Pointer(&g.pages[0]))
	return check(func() C.weft_status {
		return C.weft_batch_set(g.handle, cBatch(b), spans, C.int32_t(len(g.spans)), pages, C.int32_t(len(g.pages)))
	})
}

func (g *gpu) freeBatch(b *op.Batch) error {
	return check(func() C.weft_status { return C.weft_batch_close(g.handle, cBatch(b)) })
}
