package weft

import (
	"time"
	"unsafe"

	"github.com/weft/weft/internal/hostmem"
	"github.com/weft/weft/internal/mmap"
	"github.com/weft/weft/internal/op"
)

// host is the backend of the "cpu" and "ref" devices: tensors are Go slices, and an op is done
// when its call returns.
type host struct {
	op.Kernels
	backend string
	counts  Stats
}

func (h *host) info() (Info, error) {
	total, free := hostmem.Sizes()
	return Info{Backend: h.backend, Name: h.Name(), TotalMemory: total, FreeMemory: free}, nil
}

func (h *host) stats() (Stats, error) { return h.counts, nil }
func (h *host) sync() error           { return nil }

// isMapped reports whether a tensor lives outside the Go heap. There its rows take memory only once they are written, which
// most of those that are meant for recurrent states never are, and they do not raise the collector's target.
func isMapped(t *op.Tensor) bool { return t.Type == op.F32 && tensorBytes(t) >= 16<<20 }

func (h *host) newTensor(t *op.Tensor) error {
	if err := checkHostRoom("NewTensor", tensorBytes(t)); err != nil {
		return err
	}
	if isMapped(t) {
		return mapTensor(t)
	}
	switch n := t.Rows * t.Cols; t.Type {
	case op.F32:
		t.F32 = make([]float32, n)
	case op.I32:
		t.I32 = make([]int32, n)
	default:
		t.BF16 = make([]uint16, n)
	}
	return nil
}

func mapTensor(t *op.Tensor) error {
	data, err := mmap.Allocate(int(tensorBytes(t)), false)
	if err != nil {
		return errorf(ErrOutOfMemory, "NewTensor: out of memory: the system refused %d MB: %v", tensorBytes(t)>>20, err)
	}
	t.F32 = unsafe.Slice((*float32)(unsafe.Pointer(&data[0])), t.Rows*t.Cols)
	return nil
}

func (h *host) NewCache(shape op.CacheShape) (op.Cache, error) {
	if err := checkHostRoom("NewCache", h.CacheBytes(shape)); err != nil {
		return nil, err
	}
	return h.Kernels.NewCache(shape)
}

// checkHostRoom refuses what could never fit, because Go cannot recover from a failed allocation.
func checkHostRoom(name string, bytes int64) error {
	if bytes < 64<<20 {
		return nil
	}
	if total, _ := hostmem.Sizes(); total > 0 && bytes > total {
		return errorf(ErrOutOfMemory, "%s: out of memory: it needs %d MB and the machine has %d MB", name, bytes>>20, total>>20)
	}
	return nil
}

func (h *host) freeTensor(t *op.Tensor) error {
	if isMapped(t) {
		return mmap.Free(hostBytes(t))
	}
	return nil
}

func (h *host) write(t *op.Tensor, data []byte) error {
	h.counts.BytesWritten += int64(copy(hostBytes(t), data))
	return nil
}

func (h *host) read(t *op.Tensor, data []byte) error {
	h.counts.BytesRead += int64(copy(data, hostBytes(t)))
	return nil
}

func hostBytes(t *op.Tensor) []byte {
	switch t.Type {
	case op.F32:
		return asBytes(t.F32)
	case op.I32:
		return asBytes(t.I32)
	default:
		return asBytes(t.BF16)
	}
}

func asBytes[T float32 | int32 | uint16](s []T) []byte {
	var element T
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(s))), len(s)*int(unsafe.Sizeof(element)))
}

func (h *host) newBatch(*op.Batch, BatchLimits) error { return nil }
func (h *host) setBatch(*op.Batch) error              { return nil }
func (h *host) freeBatch(*op.Batch) error             { return nil }

type hostReadback struct {
	host *host
	ids  []int32
}

func (h *host) newReadback(ids int) (readback, error) {
	return &hostReadback{h, make([]int32, ids)}, nil
}

func (r *hostReadback) start(t *op.Tensor) error { return r.host.read(t, asBytes(r.ids)) }
func (r *hostReadback) wait(ids []int32) error   { copy(ids, r.ids); return nil }
func (r *hostReadback) free() error              { return nil }

type hostRecording struct {
	host  *host
	calls []*call
}

func (h *host) record(calls []*call) (recording, error) { return &hostRecording{h, calls}, nil }

func (r *hostRecording) replay() error {
	if err := checkBatches(r.calls); err != nil {
		return err
	}
	r.host.counts.Replays++
	for _, c := range r.calls {
		if err := c.execute(r.host); err != nil {
			return err
		}
	}
	return nil
}

func checkBatches(calls []*call) error {
	for _, c := range calls {
		if c.batchGuard == nil {
			continue
		}
		if err := c.batchGuard(); err != nil {
			return err
		}
	}
	return nil
}

func (r *hostRecording) free() error { return nil }

func (h *host) profile(calls []*call) ([]Timing, error) {
	if err := checkBatches(calls); err != nil {
		return nil, err
	}
	timings := make([]Timing, len(calls))
	for i, c := range calls {
		start := time.Now()
		if err := c.execute(h); err != nil {
			return nil, err
		}
		timings[i] = Timing{Name: c.name, Duration: time.Since(start)}
	}
	return timings, nil
}
