package weft

import "unsafe"

// Readback brings ids or scores to the program without draining the device: ops called after Start run on
// while Wait returns. With two of them, a step can be queued before the last one's ids are read.
type Readback struct {
	res     *resource
	impl    readback
	ids     []int32
	pending int
	dtype   DType // of the copy that is pending
}

// NewReadback makes a readback for up to capacity values.
func (d *Device) NewReadback(capacity int) (*Readback, error) {
	const limit = 1 << 24
	if capacity < 1 || capacity > limit {
		return nil, errorf(ErrInvalid, "NewReadback: capacity is %d; it must be from 1 to %d", capacity, limit)
	}
	if err := d.lock("NewReadback"); err != nil {
		return nil, err
	}
	defer d.mu.Unlock()
	impl, err := d.backend.newReadback(capacity)
	if err != nil {
		return nil, err
	}
	return &Readback{res: d.own(0, impl.free), impl: impl, ids: make([]int32, capacity)}, nil
}

func (r *Readback) resource() *resource {
	if r == nil {
		return nil
	}
	return r.res
}

// Start takes a copy of an I32 or F32 tensor as the ops called so far leave it. It replaces a
// copy that was never waited for.
func (r *Readback) Start(ids *Tensor) error {
	if err := r.resource().lock("Readback.Start", "readback"); err != nil {
		return err
	}
	defer r.res.unlock()
	t := ids.resource()
	switch {
	case t == nil || t.device != r.res.device:
		return errorf(ErrInvalid, "Readback.Start: ids is nil or belongs to another device")
	case t.closed:
		return errorf(ErrClosed, "Readback.Start: ids is closed")
	case ids.DType() == BF16 || ids.data.Rows*ids.data.Cols > len(r.ids):
		return errorf(ErrInvalid, "Readback.Start: ids is %v %d×%d; want I32 or F32 with at most %d values",
			ids.DType(), ids.data.Rows, ids.data.Cols, len(r.ids))
	}
	r.pending, r.dtype = ids.data.Rows*ids.data.Cols, ids.DType()
	return r.impl.start(&ids.data)
}

// Wait returns the copy that Start took of an I32 tensor. The slice is valid until the next wait.
func (r *Readback) Wait() ([]int32, error) { return r.wait("Readback.Wait", I32) }

// WaitFloats is Wait for an F32 tensor.
func (r *Readback) WaitFloats() ([]float32, error) {
	words, err := r.wait("Readback.WaitFloats", F32)
	return unsafe.Slice((*float32)(unsafe.Pointer(unsafe.SliceData(words))), len(words)), err
}

func (r *Readback) wait(name string, dtype DType) ([]int32, error) {
	if err := r.resource().lock(name, "readback"); err != nil {
		return nil, err
	}
	defer r.res.unlock()
	if r.pending == 0 {
		return nil, errorf(ErrInvalid, "%s: Start was not called", name)
	}
	if r.dtype != dtype {
		return nil, errorf(ErrInvalid, "%s: the tensor was %v, not %v", name, r.dtype, dtype)
	}
	ids := r.ids[:r.pending]
	r.pending = 0
	if err := r.impl.wait(ids); err != nil {
		return nil, err
	}
	return ids, nil
}

// Close frees the readback. Closing twice does nothing.
func (r *Readback) Close() error { return r.resource().close() }
