package llm

import (
	"github.com/weft/weft"
	"github.com/weft/weft/llm/internal/engine"
)

const (
	// shortSequence is the length, in tokens, of the requests for which a batch that matches the memory has places.
	shortSequence = 256
	// batchStep is what such a batch is a multiple of: the rows in a small tile of a GPU's matmul.
	batchStep = 128
	// Working space comes to twice a device's usual reserve under load, since recorded steps and others have a scratch space
	// each. At its worst it comes to this many reserves more, since the first doubles as it grows and keeps what it outgrew.
	worstReserves = 2
)

// sharedMemory returns how many bytes a model with that share may take. The worst that its working space can grow to need
// not lie within the share, but must be free.
func (t tuning) sharedMemory(share float64, device weft.Info) (int64, error) {
	if device.TotalMemory <= 0 {
		return 0, invalid("MemoryShare is %v, but %s (%s) does not say how much memory it has: set CacheBytes instead",
			share, device.Backend, device.Name)
	}
	return min(int64(share*float64(device.TotalMemory)), device.FreeMemory-worstReserves*t.reserve), nil
}

// loadedReserve returns what a model that fills its memory must set aside beyond the usual reserve: the second scratch
// space, and the copy of the logits that is made when a step both adjusts and scores them.
func (t tuning) loadedReserve(model demand, l engine.Limits) int64 {
	return t.reserve + model.logitBytes(l.StepSize().Wanted)
}

func (d demand) logitBytes(rows int) int64 { return 4 * int64(rows) * int64(d.needs.Vocab) }

// matchingBatch returns as many places as short sequences could fill in that much room, but at least the usual number.
func (t tuning) matchingBatch(model demand, room int64) int {
	perSequence := model.cache.Bytes(shortSequence, 1) + model.cache.SlotBytes() + model.logitBytes(2)
	fitting := int(min(room/max(perSequence, 1), maxBatch))
	return max(fitting/batchStep*batchStep, t.Batch)
}

// hasSpare reports whether a share of the memory would give a cache that is much larger than budget, which leaves that
// much room.
func (t tuning) hasSpare(budget, left int64) bool {
	return t.gainsFromBatch && left-(1+worstReserves)*t.reserve > budget/4
}
