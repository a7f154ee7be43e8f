package llm

import (
	"errors"
	"testing"

	"github.com/weft/weft"
	"github.com/weft/weft/llm/internal/checkpoint"
	"github.com/weft/weft/llm/internal/config"
	"github.com/weft/weft/llm/internal/nn"
	"github.com/weft/weft/llm/internal/state"
)

// demandFor is that of a large model with a context of 262,144, whose layers declare what they keep.
func demandFor(layers int, declare func(b *nn.Builder, layer int)) demand {
	model := nn.Build(&checkpoint.Loader{}, &config.Decoder{Hidden: 5120, Vocab: 250000}, func(b *nn.Builder) nn.Network {
		b.Buffer("all the rest", 32768)
		for layer := range layers {
			declare(b, layer)
		}
		return nil
	})
	return demand{needs: &model.Needs, cache: state.NewCosts(model.Needs.State, halfPageBytes), weightBytes: 16 * gb, context: 262144}
}

func deviceWith(backend string, free int64) weft.Info {
	return weft.Info{Backend: backend, Name: "a device", TotalMemory: free, FreeMemory: free}
}

// The slot is that of Qwen3.5-27B, 150 MiB.
const slotValues = 48*128*128 + 4*10240

func TestSlotsFitTheDevice(t *testing.T) {
	qwen := demandFor(64, func(b *nn.Builder, layer int) {
		if layer%4 == 3 {
			b.Cache(state.CacheNeed{Shape: state.Shape{KVHeads: 4, HeadDim: 256}})
		} else {
			b.Slot(slotValues)
		}
	})
	for _, c := range []struct {
		device                weft.Info
		opt                   Options
		context, batch, slots int
	}{
		{deviceWith("cuda", 80*gb), Options{}, 254784, 79, 105},
		{deviceWith("cuda", 80*gb), Options{MaxBatch: 128}, 196608, 128, 129},
		{deviceWith("cuda", 80*gb), Options{MaxBatch: 1}, 262144, 1, 17},
		{deviceWith("cuda", 24*gb), Options{}, 26368, 8, 10},
		{deviceWith("cuda", 24*gb), Options{MaxBatch: 24}, 21824, 24, 25},
		{deviceWith("cuda", 24*gb), Options{Context: 65536}, 65536, 3, 4},
		{deviceWith("cuda", 18*gb), Options{}, 4864, 1, 2},
		{deviceWith("cpu", 24*gb), Options{}, 32448, 10, 13},
		{deviceWith("cpu", 24*gb), Options{CacheBytes: gb / 4}, 1664, 1, 1},
	} {
		l, err := chooseLimits(qwen, c.opt, c.device)
		cache := l.CacheBytes + int64(l.Slots)*qwen.cache.SlotBytes()
		fits := qwen.weightBytes+qwen.needs.WorkBytes(l.StepSize())+cache < c.device.FreeMemory && (c.opt.CacheBytes == 0 || cache <= c.opt.CacheBytes)
		if err != nil || !fits || l.Context != c.context || l.Batch != c.batch || l.Slots != c.slots {
			t.Errorf("%d GB of %s with %+v: got %+v and %v", c.device.FreeMemory/gb, c.device.Backend, c.opt, l, err)
		}
	}
	if _, err := chooseLimits(qwen, Options{CacheBytes: 100 << 20}, deviceWith("cpu", 0)); !errors.Is(err, ErrInvalid) {
		t.Errorf("a budget below one slot gave %v", err)
	}
}

func TestAModelWithoutAttentionHasItsWholeContext(t *testing.T) {
	l, err := chooseLimits(demandFor(48, func(b *nn.Builder, _ int) { b.Slot(slotValues) }), Options{CacheBytes: gb}, deviceWith("cpu", 0))
	if err != nil || l.Context != 262144 || l.Slots != 6 || l.Batch != 5 {
		t.Errorf("got %+v and %v", l, err)
	}
}

// Gemma 4's windows cannot borrow the pages of its full layers, which have another shape.
func TestWindowsInAPoolOfTheirOwnGetRoom(t *testing.T) {
	gemma := demandFor(30, func(b *nn.Builder, layer int) {
		if layer%6 == 5 {
			b.Cache(state.CacheNeed{Shape: state.Shape{KVHeads: 2, HeadDim: 512}})
		} else {
			b.Cache(state.CacheNeed{Shape: state.Shape{KVHeads: 8, HeadDim: 256}, Window: 1024})
		}
	})
	const window = 17 // pages
	for _, c := range []struct {
		free             int64
		opt              Options
		context, windows int // at least
	}{
		{80 * gb, Options{}, 262144, 64},
		{80 * gb, Options{MaxBatch: 1}, 262144, 4},
		{24 * gb, Options{}, 65536, 6},
		{24 * gb, Options{Context: 200000}, 200000, 1},
		{80 * gb, Options{CacheBytes: gb / 2}, 4096, 1},
	} {
		l, err := chooseLimits(gemma, c.opt, deviceWith("cuda", c.free))
		pools := gemma.cache.Layout(l.CacheBytes, l.Context, 0).Pools
		allocated := int64(pools[0].Pages)*pools[0].PageBytes + int64(pools[1].Pages)*pools[1].PageBytes
		if err != nil || l.Context < c.context || pools[0].Pages <= c.windows*window || allocated > l.CacheBytes {
			t.Errorf("%d GB with %+v: got a context of %d, the pools %+v and %v", c.free/gb, c.opt, l.Context, pools, err)
		}
	}
}
