package checkpoint

import (
	"context"
	"runtime"
	"slices"
	"sync/atomic"

	"github.com/weft/weft"
)

// Load runs build on a device, given the result of its survey. After an error the device still
// owns what was loaded.
//
// A CPU device repacks into the process's own memory, so each tensor's mapped pages are dropped as
// soon as it has them. With a GPU it is time that counts: see readAhead.
func (c *Checkpoint) Load(ctx context.Context, device *weft.Device, onGPU bool, survey *Usage, build func(*Loader)) error {
	l := c.newLoader(ctx)
	l.device = device
	l.loaded = func(t tensor) { t.release() }
	if onGPU {
		l.loaded = func(tensor) {}
		defer c.readAhead(survey.tensors)()
	}
	build(l)
	return l.err
}

// readAhead faults the tensors in on other cores, in order, so that the one thread that feeds the
// GPU meets no page faults. stop ends that, and drops the pages in the background.
func (c *Checkpoint) readAhead(tensors []tensor) (stop func()) {
	const pageSize, piece = 4096, 8 << 20
	var pieces [][]byte
	for _, t := range tensors {
		pieces = slices.AppendSeq(pieces, slices.Chunk(t.data, piece))
	}
	var next atomic.Int64
	for range min(runtime.GOMAXPROCS(0)/2, 8) {
		c.background.Go(func() {
			var sum byte
			for i := next.Add(1) - 1; i < int64(len(pieces)); i = next.Add(1) - 1 {
				for at := 0; at < len(pieces[i]); at += pageSize {
					sum += pieces[i][at]
				}
			}
			runtime.KeepAlive(sum)
		})
	}
	return func() {
		next.Store(int64(len(pieces)))
		c.background.Go(func() {
			for _, t := range tensors {
				t.release()
			}
		})
	}
}
