package llm

import (
	"cmp"
	"fmt"
	"math"
	"time"

	"github.com/weft/weft"
	"github.com/weft/weft/llm/internal/config"
	"github.com/weft/weft/llm/internal/engine"
	"github.com/weft/weft/llm/internal/nn"
	"github.com/weft/weft/llm/internal/state"
)

const (
	maxBatch     = 1024
	defaultQueue = 16384
	maxWorkBytes = 900 << 20 // a chunk is halved until its activations fit
)

// tuning is what suits one kind of device.
type tuning struct {
	engine.Limits
	cacheTokens int   // the default cache holds this many, or one full context
	reserve     int64 // the least memory that is left to the backend's own working space
}

var (
	// Large matrices keep a GPU busy.
	gpuTuning = tuning{
		Limits: engine.Limits{
			Batch: 128, Chunk: 4096, SharedChunk: 1024, LogitRows: 256, Retain: state.MaxPages, RunAhead: true, SlowMask: 4 * time.Millisecond,
		},
		cacheTokens: 128 << 10, reserve: 1 << 30,
	}
	// A CPU is at full speed with a hundred rows, and shares its memory with the caller's program.
	cpuTuning = tuning{
		Limits:      engine.Limits{Batch: 32, Chunk: 256, SharedChunk: 96, LogitRows: 128, Retain: 128, SlowMask: 40 * time.Millisecond},
		cacheTokens: 64 << 10, reserve: 32 << 20,
	}
	// The emulator takes the GPU's path, but fills all the memory that it hands out.
	emulatorTuning = tuning{
		Limits:      engine.Limits{Batch: 32, Chunk: 256, SharedChunk: 96, LogitRows: 128, Retain: state.MaxPages, RunAhead: true},
		cacheTokens: 4 << 10,
	}
)

func (o *Options) check() error {
	switch {
	case o.Context < 0 || o.Context > config.MaxContext:
		return invalid("Context is %d; want 0 to %d", o.Context, config.MaxContext)
	case o.CacheBytes < 0:
		return invalid("CacheBytes is %d", o.CacheBytes)
	case o.MaxBatch < 0 || o.MaxBatch > maxBatch:
		return invalid("MaxBatch is %d; want 0 to %d", o.MaxBatch, maxBatch)
	}
	return nil
}

// demand is what a model asks of a device.
type demand struct {
	needs       *nn.Needs
	cache       state.Costs
	weightBytes int64
	context     int // that it was trained for
}

func tuningFor(device weft.Info) tuning {
	switch {
	case device.Emulated:
		return emulatorTuning
	case device.Backend == "cuda":
		return gpuTuning
	}
	return cpuTuning
}

// chooseLimits sizes the engine, and refuses a model that the device has no room for.
func chooseLimits(model demand, opt Options, device weft.Info) (engine.Limits, error) {
	t := tuningFor(device)
	l := t.Limits
	l.Batch = cmp.Or(opt.MaxBatch, l.Batch)
	l.Context = cmp.Or(opt.Context, model.context)
	l.Queue = min(max(cmp.Or(opt.MaxQueue, defaultQueue), 0), math.MaxInt32-maxBatch)
	l.LogitRows = max(l.LogitRows, l.Batch)
	l.ShortContext = model.needs.ShortContext
	workBytes := func() int64 { return model.needs.WorkBytes(l.StepSize()) }
	// Ops take turns in one scratch space. A quarter of the usual reserve is for all else, such as recorded steps.
	reserve := func() int64 { return max(t.reserve, t.reserve/4+model.needs.ScratchBytes(l.StepSize())) }

	room := int64(math.MaxInt64 / 2)
	if device.TotalMemory > 0 {
		room = device.FreeMemory - model.weightBytes
	}
	for l.Chunk > cpuTuning.Chunk && workBytes() > min(maxWorkBytes, (room-reserve())/2) {
		l.Chunk /= 2
		l.SharedChunk = min(l.SharedChunk, l.Chunk)
	}
	room -= reserve() + workBytes()

	plan := newCachePlan(model.cache, opt, l, t.cacheTokens)
	budget := opt.CacheBytes
	if budget == 0 {
		budget = plan.defaultBudget(room)
	} else {
		l.Retain = state.MaxPages // the caller has said how much may be kept
	}
	switch {
	case budget < plan.leastBytes():
		return l, invalid("CacheBytes is %s, but a context of %d tokens takes %s", size(budget), plan.leastContext, size(plan.leastBytes()))
	case budget > room:
		return l, fmt.Errorf("%w: it needs %s for weights, %s for the key/value cache and %s to work in, but %s (%s) has %s free",
			weft.ErrOutOfMemory, size(model.weightBytes), size(budget), size(reserve()+workBytes()),
			device.Backend, device.Name, size(device.FreeMemory))
	}
	l.Slots, l.Batch = plan.slots(budget)
	l.CacheBytes = budget - int64(l.Slots)*model.cache.SlotBytes()
	l.Context = plan.context(l.CacheBytes)
	l.Batch = min(l.Batch, state.MaxPages/state.BlocksFor(l.Context))
	return l, nil
}

func size(bytes int64) string {
	switch {
	case bytes >= 1e9:
		return fmt.Sprintf("%.1f GB", float64(bytes)/1e9)
	case bytes >= 1e6:
		return fmt.Sprintf("%.1f MB", float64(bytes)/1e6)
	}
	return fmt.Sprintf("%d bytes", bytes)
}
