package llm

import (
	"cmp"
	"fmt"
	"math"

	"github.com/weft/weft"
	"github.com/weft/weft/llm/internal/config"
	"github.com/weft/weft/llm/internal/engine"
	"github.com/weft/weft/llm/internal/kv"
)

const (
	maxBatch     = 1024
	defaultQueue = 16384
	maxPages     = 1 << 24   // of a weft.Cache, and of all the tables in a weft.Batch
	maxWorkBytes = 900 << 20 // a chunk is halved until its activations fit
)

// tuning is what suits one kind of device.
type tuning struct {
	engine.Limits
	cacheTokens int   // the default cache holds this many, or one full context
	reserve     int64 // memory left to the backend's own working space
}

var (
	// Large matrices keep a GPU busy.
	gpuTuning = tuning{
		Limits:      engine.Limits{Batch: 128, Chunk: 4096, SharedChunk: 1024, LogitRows: 256, Retain: maxPages, RunAhead: true},
		cacheTokens: 128 << 10, reserve: 1 << 30,
	}
	// A CPU is at full speed with a hundred rows, and shares its memory with the caller's program.
	cpuTuning = tuning{
		Limits:      engine.Limits{Batch: 32, Chunk: 256, SharedChunk: 96, LogitRows: 128, Retain: 128},
		cacheTokens: 64 << 10, reserve: 32 << 20,
	}
	// The emulator takes the GPU's path, but fills all the memory that it hands out.
	emulatorTuning = tuning{
		Limits:      engine.Limits{Batch: 32, Chunk: 256, SharedChunk: 96, LogitRows: 128, Retain: maxPages, RunAhead: true},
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

// chooseLimits sizes the engine, and refuses a model that the device has no room for.
func chooseLimits(c *config.Config, opt Options, device weft.Info, weightBytes, pageBytes int64) (engine.Limits, error) {
	t := cpuTuning
	if device.Emulated {
		t = emulatorTuning
	} else if device.Backend == "cuda" {
		t = gpuTuning
	}
	l := t.Limits
	l.Batch, l.Context = cmp.Or(opt.MaxBatch, l.Batch), cmp.Or(opt.Context, c.Context)
	l.Queue = min(max(cmp.Or(opt.MaxQueue, defaultQueue), 0), math.MaxInt32-maxBatch)
	l.LogitRows = max(l.LogitRows, l.Batch)

	room := int64(math.MaxInt64 / 2)
	if device.TotalMemory > 0 {
		room = device.FreeMemory - weightBytes - t.reserve
	}
	for l.Chunk > cpuTuning.Chunk && engine.WorkBytes(c, l) > min(maxWorkBytes, room/2) {
		l.Chunk /= 2
		l.SharedChunk = min(l.SharedChunk, l.Chunk)
	}
	room -= engine.WorkBytes(c, l)

	contextPages := int64(kv.PagesFor(l.Context))
	pages := opt.CacheBytes / pageBytes
	if opt.CacheBytes == 0 {
		wanted := min(int64(l.Batch)*contextPages, max(contextPages, int64(kv.PagesFor(t.cacheTokens))))
		pages = max(min(wanted, room/2/pageBytes), int64(kv.PagesFor(opt.Context)), 1)
	} else {
		l.Retain = maxPages // the caller has said how much may be kept
	}
	switch {
	case pages < max(int64(kv.PagesFor(opt.Context)), 1):
		tokens := cmp.Or(opt.Context, weft.PageSize)
		return l, invalid("CacheBytes is %s, but a context of %d tokens takes %s",
			size(opt.CacheBytes), tokens, size(int64(kv.PagesFor(tokens))*pageBytes))
	case pages*pageBytes > room:
		return l, fmt.Errorf("%w: it needs %s for weights, %s for the key/value cache and %s to work in, but %s (%s) has %s free",
			weft.ErrOutOfMemory, size(weightBytes), size(pages*pageBytes), size(t.reserve+engine.WorkBytes(c, l)),
			device.Backend, device.Name, size(device.FreeMemory))
	}
	l.Pages = int(min(pages, maxPages))
	l.Context = min(l.Context, l.Pages*weft.PageSize)
	l.Batch = min(l.Batch, maxPages/kv.PagesFor(l.Context))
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
