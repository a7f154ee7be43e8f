package checkpoint

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/weft/weft"
	"github.com/weft/weft/llm/internal/config"
)

// Usage is what an architecture takes from a checkpoint.
type Usage struct {
	Parameters  int64
	Bytes       int64
	LookupBytes int64 // of Bytes, the table that is only looked up in

	byType  map[string]int64
	tensors []tensor // in the order that they are taken
}

// Types lists the types of the matrices, the one with the most bytes first.
func (u *Usage) Types() []string {
	return slices.SortedFunc(maps.Keys(u.byType), func(a, b string) int {
		return cmp.Or(cmp.Compare(u.byType[b], u.byType[a]), cmp.Compare(a, b))
	})
}

func (c *Checkpoint) newLoader(ctx context.Context) *Loader {
	return &Loader{Config: c.Config, ctx: ctx, checkpoint: c, usage: Usage{byType: map[string]int64{}}}
}

// Survey runs build with no device, so that a missing tensor, a wrong shape or type and the memory
// needed are all known before anything is loaded.
func (c *Checkpoint) Survey(ctx context.Context, build func(*Loader)) (*Usage, error) {
	l := c.newLoader(ctx)
	build(l)
	if l.err != nil {
		return nil, l.err
	}
	return &l.usage, c.checkLeftovers(&l.usage)
}

// checkLeftovers refuses a tensor that the forward pass would ignore: the model would run, and be
// wrong. Every layer of these architectures is built alike, so the first stands for all.
func (c *Checkpoint) checkLeftovers(u *Usage) error {
	taken := map[string]bool{}
	for _, t := range u.tensors {
		taken[t.name] = true
	}
	layer, outputBias := c.spell("blk.0."), c.spell("output")+".bias"
	for _, name := range slices.Sorted(maps.Keys(c.tensors)) {
		derived := strings.HasSuffix(name, "rotary_emb.inv_freq") // old checkpoints save this buffer
		if (strings.HasPrefix(name, layer) || name == outputBias) && !taken[name] && !derived {
			return config.Unsupported(fmt.Sprintf("a %s model with tensor %s", c.Config.Architecture, name), "")
		}
	}
	return nil
}

// Load runs build on a device, given the result of its survey. After an error the device still
// owns what was loaded.
//
// A CPU device repacks into the process's own memory, so each tensor's mapped pages are dropped as
// soon as it has them. With a GPU it is time that counts: see readAhead.
func (c *Checkpoint) Load(ctx context.Context, device *weft.Device, onGPU bool, survey *Usage, build func(*Loader)) error {
	l := c.newLoader(ctx)
	l.device, l.loaded = device, func(t tensor) { t.release() }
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
