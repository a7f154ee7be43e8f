package engine

// heldSteps is for how many steps a limit holds requests back before the log says so. A short burst is not worth it.
const heldSteps = 32

const remedy = "while the device has memory to spare: give the model more with -memory-share 0.9 (Options.MemoryShare)"

// Spare says which of an engine's limits are defaults that the device has the memory to raise.
type Spare struct{ Cache, Batch bool }

// holdup counts the steps in which one limit has held a request back.
type holdup struct {
	now   bool // in the step that is being planned
	steps int
}

// becomesLong counts a step, and reports whether it is the one that makes the holdup worth telling.
func (h *holdup) becomesLong() bool {
	if !h.now {
		return false
	}
	h.now = false
	h.steps++
	return h.steps == heldSteps
}

// advise follows the planning of a step. It says, once for each, that a default limit holds requests back needlessly.
func (s *scheduler) advise() {
	if s.forPages.becomesLong() && s.limits.Spare.Cache {
		s.log.Warn("requests wait for the default cache, "+remedy, "cache_pages", s.stats.Pages)
	}
	if s.forPlaces.becomesLong() && s.limits.Spare.Batch {
		s.log.Warn("requests wait for the default batch, "+remedy, "batch", s.limits.Batch)
	}
}
