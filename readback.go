package weft

// Readback brings ids to the program without draining the device: ops called after Start run on
// while Wait returns. With two of them, a step can be queued before the last one's ids are read.
type Readback struct {
	res     *resource
	impl    readback
	ids     []int32
	pending int
}

// NewReadback makes a readback for up to capacity ids.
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

// Start takes a copy of an I32 tensor as the ops called so far leave it. It replaces a copy
// that was never waited for.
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
	case ids.DType() != I32 || ids.data.Rows*ids.data.Cols > len(r.ids):
		return errorf(ErrInvalid, "Readback.Start: ids is %v %d×%d; want I32 with at most %d values",
			ids.DType(), ids.data.Rows, ids.data.Cols, len(r.ids))
	}
	r.pending = ids.data.Rows * ids.data.Cols
	return r.impl.start(&ids.data)
}

// Wait returns the copy that Start took. The slice is valid until the next Wait.
func (r *Readback) Wait() ([]int32, error) {
	if err := r.resource().lock("Readback.Wait", "readback"); err != nil {
		return nil, err
	}
	defer r.res.unlock()
	if r.pending == 0 {
		return nil, errorf(ErrInvalid, "Readback.Wait: Start was not called")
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
