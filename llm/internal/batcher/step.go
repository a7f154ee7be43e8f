package batcher

import (
	"errors"
	"fmt"

	"github.com/weft/weft"
	"github.com/weft/weft/llm/internal/engine"
)

// step is the texts that the device reads at once.
type step struct {
	turn    int
	members []member
	rows    int
}

// member is one text of a call.
type member struct {
	call  *call
	index int
	err   error // from the call's take
}

// run is the batcher's goroutine.
func (b *Batcher) run() {
	defer close(b.stopped)
	// flying has no members unless the device is at work on it.
	next, flying := &step{turn: 0}, &step{turn: 1}
	for {
		idle := len(flying.members) == 0
		b.fill(next, idle)
		if idle && len(next.members) == 0 {
			return
		}
		b.launch(next)
		b.land(flying)
		if !b.limits.RunAhead {
			b.land(next)
		}
		next, flying = flying, next
	}
}

// fill takes a text from each waiting call in turn, until one does not fit. That one is then the first of the next step.
// If it may wait, it leaves the step empty only once the batcher has stopped.
func (b *Batcher) fill(s *step, mayWait bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for mayWait && b.waiting.Len() == 0 && b.err == nil {
		b.news.Wait()
	}
	for b.waiting.Len() > 0 && len(s.members) < b.limits.Texts {
		c := b.nextInTurn()
		text := c.texts[c.started]
		if s.rows > 0 && s.rows+len(text.IDs) > b.limits.Rows {
			return
		}
		b.executor.Add(text) // under the lock, since a caller that has left may reuse its ids
		s.members = append(s.members, member{call: c, index: c.started})
		s.rows += len(text.IDs)
		if c.started == 0 {
			b.stats.Queued--
			b.stats.Running++
		}
		if c.started++; c.started < len(c.texts) {
			b.waiting.MoveToBack(c.place)
		} else {
			b.waiting.Remove(c.place)
		}
	}
}

func (b *Batcher) launch(s *step) {
	if len(s.members) == 0 {
		return
	}
	profiler := b.profiler.Get()
	timings, err := b.executor.Launch(s.turn, profiler != nil)
	if err != nil {
		b.fail(s, err)
	} else if profiler != nil {
		profiler(engine.Profile{Sequences: len(s.members), Rows: s.rows, Timings: timings})
	}
}

// land waits for a step, hands out its results and empties it.
func (b *Batcher) land(s *step) {
	if len(s.members) == 0 {
		return
	}
	results, err := b.executor.Wait(s.turn)
	if err != nil {
		b.fail(s, err)
		return
	}
	width := len(results) / len(s.members)
	for i, m := range s.members {
		s.members[i].err = m.call.take(m.index, results[i*width:][:width])
	}
	b.measureDevice()

	b.mu.Lock()
	defer b.mu.Unlock()
	b.stats.Steps++
	b.stats.PromptTokens += int64(s.rows)
	for _, m := range s.members {
		if m.call.finished++; m.err != nil || m.call.finished == len(m.call.texts) {
			b.end(m.call, m.err)
		}
	}
	s.empty()
}

// fail ends the calls of a step that went wrong, and empties it.
func (b *Batcher) fail(s *step, err error) {
	// Another program may have taken the device's memory for a while. That costs these calls, not the model.
	passes := errors.Is(err, weft.ErrOutOfMemory)
	if passes {
		b.log.Error("a step found no memory", "error", err, "texts", len(s.members))
	} else {
		b.log.Error("the device failed", "error", err, "texts", len(s.members))
		err = fmt.Errorf("%w: %w", engine.ErrUnhealthy, err)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if !passes {
		b.stop(err)
	}
	for _, m := range s.members {
		b.end(m.call, err)
	}
	s.empty()
}

func (s *step) empty() {
	clear(s.members) // so that their calls can be garbage collected
	s.members, s.rows = s.members[:0], 0
}

func (b *Batcher) measureDevice() {
	if bytes, err := b.executor.MemoryInUse(); err == nil { // if the device has failed, the next step reports it
		b.mu.Lock()
		defer b.mu.Unlock()
		b.stats.DeviceBytes = bytes
	}
}
