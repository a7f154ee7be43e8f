package llm

import (
	"cmp"
	"fmt"
	"log/slog"
	"math"
	"slices"
	"time"

	"github.com/weft/weft"
	"github.com/weft/weft/llm/internal/cluster"
	"github.com/weft/weft/llm/internal/config"
	"github.com/weft/weft/llm/internal/engine"
	"github.com/weft/weft/llm/internal/nn"
	"github.com/weft/weft/llm/internal/state"
)

const (
	maxBatch     = 1024
	defaultQueue = 16384
	// A chunk is halved until its activations fit in this, or in an eighth of the memory that the weights leave.
	usualWorkBytes = 900 << 20
)

// tuning is what suits one kind of device.
type tuning struct {
	engine.Limits
	cacheTokens int   // the default cache holds this many, or one full context
	reserve     int64 // the least memory that is left to the backend's own working space
	// gainsFromBatch says that the device is the faster for a larger batch, whose steps then grow with it.
	gainsFromBatch bool
	// sparseChunk, unless 0, replaces Chunk for a mixture whose experts would each get no more than sparseRows of it.
	sparseChunk int
}

// sparseRows are too few to repay reading and decoding an expert's weights.
const sparseRows = 16

var (
	// Large matrices keep a GPU busy.
	gpuTuning = tuning{
		Limits: engine.Limits{
			Batch: 128, Chunk: 4096, SharedChunk: 1024, LogitRows: 256, Tile: 256,
			Retain: state.MaxPages, RunAhead: true, SlowMask: 4 * time.Millisecond,
		},
		cacheTokens: 128 << 10, reserve: 1 << 30, gainsFromBatch: true,
	}
	// A CPU is at full speed with a hundred rows, and shares its memory with the caller's program.
	cpuTuning = tuning{
		Limits:      engine.Limits{Batch: 32, Chunk: 256, SharedChunk: 96, LogitRows: 128, Retain: 128, SlowMask: 40 * time.Millisecond},
		cacheTokens: 64 << 10, reserve: 32 << 20, sparseChunk: 512,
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
	case !(o.MemoryShare >= 0 && o.MemoryShare <= 1):
		return invalid("MemoryShare is %v; want a fraction from 0 to 1, such as 0.9", o.MemoryShare)
	case o.MemoryShare > 0 && o.CacheBytes > 0:
		return invalid("MemoryShare and CacheBytes both size the cache: set only one")
	case o.MaxBatch < 0 || o.MaxBatch > maxBatch:
		return invalid("MaxBatch is %d; want 0 to %d", o.MaxBatch, maxBatch)
	}
	return cmp.Or(o.checkPooling(), o.checkGroup())
}

func (o *Options) checkPooling() error {
	if o.Pooling != "" && !config.Pooling(o.Pooling).IsKnown() {
		return invalid("Pooling is %.40q; want mean, max, cls, last or none", o.Pooling)
	}
	return nil
}

func (o *Options) logger() *slog.Logger { return cmp.Or(o.Logger, slog.New(slog.DiscardHandler)) }

// queue returns how many requests may wait.
func (o *Options) queue() int { return min(max(cmp.Or(o.MaxQueue, defaultQueue), 0), math.MaxInt32/2) }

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

// wantedLimits returns the limits that the options ask for, given the room that the weights leave.
func (t tuning) wantedLimits(model demand, opt Options, room int64) engine.Limits {
	l := t.Limits
	if experts := model.needs.Routed; t.sparseChunk > 0 && experts.Count > 0 && l.Chunk*experts.Active <= sparseRows*experts.Count {
		l.Chunk = t.sparseChunk
	}
	if opt.MemoryShare > 0 && t.gainsFromBatch {
		l.Batch = t.matchingBatch(model, room-2*t.reserve)
	}
	l.Batch = cmp.Or(opt.MaxBatch, l.Batch)
	if t.gainsFromBatch {
		l.SharedChunk = max(l.SharedChunk, 2*l.Batch) // so that prompts as long as their answers can keep the batch full
	}
	l.Context = cmp.Or(opt.Context, model.context)
	l.Queue = opt.queue()
	l.LogitRows = max(l.LogitRows, l.Batch)
	l.ShortContext, l.BatchInvariant = model.needs.ShortContext, opt.BatchInvariant
	return l
}

// limitsForAll sizes the engine by the rank that has the least room, since all keep the same pages.
func limitsForAll(model demand, opt Options, rooms []cluster.Room) (engine.Limits, error) {
	room := tightest(rooms, opt.MemoryShare)
	model.weightBytes = room.WeightBytes
	l, err := chooseLimits(model, opt, room.Device)
	return l, onRank(room, err)
}

// tightest returns the rank whose weights leave the least of the memory that the model may take.
func tightest(rooms []cluster.Room, share float64) cluster.Room {
	left := func(r cluster.Room) int64 {
		if r.Device.TotalMemory <= 0 {
			return math.MaxInt64
		}
		return min(r.Device.FreeMemory, int64(cmp.Or(share, 1)*float64(r.Device.TotalMemory))) - r.WeightBytes
	}
	return slices.MinFunc(rooms, func(a, b cluster.Room) int { return cmp.Compare(left(a), left(b)) })
}

// onRank says which rank an error is about, if there are several.
func onRank(room cluster.Room, err error) error {
	if err == nil || room.Rank == "" {
		return err
	}
	return fmt.Errorf("on %s: %w", room.Rank, err)
}

// chooseLimits sizes the engine, and refuses a model that the device has no room for.
func chooseLimits(model demand, opt Options, device weft.Info) (l engine.Limits, err error) {
	t, hasShare := tuningFor(device), opt.MemoryShare > 0
	memory, supply := int64(math.MaxInt64/2), fmt.Sprintf("%s (%s) has %s free", device.Backend, device.Name, size(device.FreeMemory))
	switch {
	case hasShare:
		if memory, err = t.sharedMemory(opt.MemoryShare, device); err != nil {
			return l, err
		}
		supply += fmt.Sprintf(", and a MemoryShare of %v gives it %s", opt.MemoryShare, size(max(memory, 0)))
	case device.TotalMemory > 0:
		memory = device.FreeMemory
	}
	room := memory - model.weightBytes

	l = t.wantedLimits(model, opt, room)
	workBytes := func() int64 { return model.needs.WorkBytes(l.StepSize()) }
	reserve := func() int64 {
		// Ops take turns in one scratch space. A quarter of the usual reserve is for all else, such as recorded steps.
		usual := max(t.reserve, t.reserve/4+model.needs.ScratchBytes(l.StepSize()))
		if hasShare {
			return usual + t.loadedReserve(model, l)
		}
		return usual
	}
	for l.Chunk > cpuTuning.Chunk && workBytes() > min(max(usualWorkBytes, room/8), (room-reserve())/2) {
		l.Chunk /= 2
		l.SharedChunk = min(l.SharedChunk, l.Chunk)
	}
	room -= reserve() + workBytes()

	if hasShare {
		opt.CacheBytes = max(room, 1)
	}
	plan := newCachePlan(model.cache, opt, l, t.cacheTokens)
	budget := opt.CacheBytes
	if budget == 0 {
		budget = plan.defaultBudget(room)
		l.Spare.Cache = t.hasSpare(budget, room-budget)
		l.Spare.Batch = l.Spare.Cache && opt.MaxBatch == 0
	} else {
		l.Retain = state.MaxPages // the caller has said how much may be kept
	}
	switch {
	case budget < plan.leastBytes() && !hasShare:
		return l, invalid("CacheBytes is %s, but a context of %d tokens takes %s", size(budget), plan.leastContext, size(plan.leastBytes()))
	case max(budget, plan.leastBytes()) > room:
		return l, fmt.Errorf("%w: it needs %s for weights, %s for the key/value cache and %s to work in, but %s",
			weft.ErrOutOfMemory, size(model.weightBytes), size(max(budget, plan.leastBytes())), size(reserve()+workBytes()), supply)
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
