package engine

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/weft/weft"
)

// Who runs is decided by three rules.
//
//   - The turn goes to the job with the fewest places, and among equals to the one that has waited longest for one.
//   - While a long prompt is in the way, others may overtake those that are at least twice as long as they are.
//   - When places or pages run out, the job with the most places gives up its newest sequence, which waits to be computed
//     again. So the oldest always finishes.

// longPrompt is the most rows of a prompt that is not worth overtaking.
const longPrompt = weft.PageSize

// admitFor lets waiting sequences join until there is work for a step of that many rows. None joins sooner, because by
// its turn the prompts before it have been computed, and it can share them.
func (s *scheduler) admitFor(rows int) {
	if nextInTurn(s.waiting) == nil {
		return
	}
	s.forPlaces.now = len(s.running) == s.limits.Batch
	if s.forPlaces.now && s.leastDeserving().job.places == 1 {
		return
	}
	refused := s.admitInTurn(rows, func() []*Sequence { return s.waiting })
	if refused != nil { // those that came before it go on at full width, and so free their pages soonest
		s.admitInTurn(rows, func() []*Sequence { return s.waiting[:s.placeInQueue(refused)] })
	}
	for s.longIsInTheWay() {
		seq := s.overtaker(rows)
		if seq == nil || refused != nil && !s.mayPass(seq, refused) || !s.admit(seq) {
			return
		}
		seq.overtook = true
	}
}

// admitInTurn takes sequences from a part of the queue, and returns the one that found no room, if any.
func (s *scheduler) admitInTurn(rows int, queue func() []*Sequence) (refused *Sequence) {
	for s.rowsAheadInTurn() < rows {
		if seq := nextInTurn(queue()); seq == nil || !s.admit(seq) {
			return seq
		}
	}
	return nil
}

// canStart reports whether a waiting sequence could use a place.
func (seq *Sequence) canStart() bool { return seq.request.computedBy == nil && !seq.job.paused.Load() }

// cost is about how many rows a waiting sequence needs before its next token.
func (seq *Sequence) cost() int { return seq.request.unknown + seq.generated() }

// nextInTurn returns the sequence whose turn it is, or nil if none can start.
func nextInTurn(queue []*Sequence) (next *Sequence) {
	for _, seq := range queue {
		if next != nil && next.job.places == 0 && next.job.waitingSince <= seq.job.arrived {
			break // none of the rest can have waited longer
		}
		if seq.canStart() && (next == nil || cmp.Or(seq.job.places-next.job.places, seq.job.waitingSince-next.job.waitingSince) < 0) {
			next = seq
		}
	}
	return next
}

func (s *scheduler) longIsInTheWay() bool {
	if slices.ContainsFunc(s.running, func(seq *Sequence) bool { return seq.backlog() > longPrompt }) {
		return true
	}
	next := nextInTurn(s.waiting)
	return next != nil && next.cost() > longPrompt
}

// overtaker returns a sequence that would get rows in this step: of the jobs with the fewest places, the shortest.
func (s *scheduler) overtaker(rows int) (best *Sequence) {
	tooLong := math.MaxInt
	for _, seq := range s.waiting {
		switch {
		case !seq.canStart() || seq.cost() >= tooLong:
		case best != nil && cmp.Or(seq.job.places-best.job.places, seq.cost()-best.cost()) >= 0:
		case s.rowsAheadOf(seq) >= rows:
			tooLong = seq.cost()
		default:
			best = seq
		}
	}
	return best
}

// rowsAheadInTurn leaves out the sequences that overtook, or a stream of short prompts would keep a long one out.
func (s *scheduler) rowsAheadInTurn() (rows int) {
	for _, seq := range s.running {
		if !seq.overtook || seq.backlog() == 1 {
			rows += seq.backlog()
		}
	}
	return rows
}

// rowsAheadOf counts the work of the running sequences that a waiting one may not overtake.
func (s *scheduler) rowsAheadOf(waiting *Sequence) (rows int) {
	for _, seq := range s.running {
		if seq.backlog() < 2*waiting.cost() {
			rows += seq.backlog()
		}
	}
	return rows
}

// mayPass reports whether a sequence may take pages while the one whose turn it is lacks them. That ends once nothing
// older runs, so that the wait does too.
func (s *scheduler) mayPass(seq, refused *Sequence) bool {
	isOlder := func(other *Sequence) bool { return other.number < refused.number }
	return seq.job.places <= refused.job.places && slices.ContainsFunc(s.running, isOlder)
}

// admit moves a sequence into the batch, if need be at the cost of a job that will still have as many places as its own.
func (s *scheduler) admit(seq *Sequence) bool {
	if s.mustLand {
		return false
	}
	seq.restore()
	for displaced := false; len(s.running) == s.limits.Batch || !s.claim(seq); displaced = true {
		if len(s.running) == 0 || s.leastDeserving().job.places < seq.job.places+2 || seq.displacedInVain {
			seq.displacedInVain = seq.displacedInVain || displaced
			return false
		}
		if s.preempt(s.leastDeserving()); s.mustLand {
			return false
		}
	}
	at := s.placeInQueue(seq)
	s.waiting = slices.Delete(s.waiting, at, at+1)
	s.running = append(s.running, seq)
	seq.job.places++
	seq.job.waitingSince = s.tick()
	seq.overtook, seq.displacedInVain = false, false
	seq.computed, seq.queued = seq.reuse.Computed, 0
	if seq.generated() == 0 && seq.uncomputed() > 0 {
		seq.request.computedBy = seq
	}
	if seq.Admitted.IsZero() {
		seq.Admitted = time.Now()
		seq.Cached = seq.computed
		s.countPrompt(seq)
	}
	return true
}

// claim finds a sequence its pages, and among them those that are computed already.
func (s *scheduler) claim(seq *Sequence) (ok bool) {
	reusable := seq.wantFrom
	if seq.isRemembered() && seq.wantFrom == len(seq.tokens)-1 {
		reusable = len(seq.tokens)
	}
	seq.table.Long = s.limits.isLong(seq, len(seq.tokens))
	seq.reuse, ok = s.store.Claim(&seq.table, seq.tokens, reusable, s.forecast.margin(s.running, seq))
	s.forPages.now = s.forPages.now || !ok
	return ok
}

// countPrompt counts a prompt once, and for its further choices only what they have to compute again.
func (s *scheduler) countPrompt(seq *Sequence) {
	s.stats.PromptTokens += int64(seq.uncomputed())
	if seq.choice == 0 {
		s.stats.PromptTokens += int64(seq.Cached)
		s.stats.CachedTokens += int64(seq.Cached)
	}
}

// leastDeserving returns the newest running sequence of the jobs with the most places.
func (s *scheduler) leastDeserving() *Sequence {
	return slices.MaxFunc(s.running, func(a, b *Sequence) int {
		return cmp.Or(cmp.Compare(a.job.places, b.job.places), cmp.Compare(a.number, b.number))
	})
}

// preempt sends a running sequence back to the queue. What it has computed stays in the cache until the room is needed.
// If a step is in flight, it only notes that this must land first.
func (s *scheduler) preempt(seq *Sequence) {
	if s.mustLand = s.flying != nil; s.mustLand {
		return
	}
	s.log.Debug("a request gives up its place, and will be recomputed", "tokens", len(seq.tokens))
	s.stats.Preemptions++
	s.vacate(seq, nil)
	seq.shrink()
	at := s.placeInQueue(seq)
	s.waiting = slices.Insert(s.waiting, at, seq)
}

// vacate takes a sequence out of the batch, and gives back what it held. After an error its state is of no use to others.
func (s *scheduler) vacate(seq *Sequence, err error) {
	s.running = slices.DeleteFunc(s.running, func(other *Sequence) bool { return other == seq })
	if err == nil {
		// A step that was queued ahead takes the state past the token that ended the answer.
		s.store.Suspend(&seq.table, seq.tokens[:min(max(seq.computed, seq.queued), len(seq.tokens))])
	} else {
		s.store.Release(&seq.table)
	}
	seq.job.places--
	if seq.request.computedBy == seq {
		seq.request.computedBy = nil
	}
}

// tick returns a number that orders arrivals and admissions.
func (s *scheduler) tick() int {
	s.clock++
	return s.clock
}

func (s *scheduler) placeInQueue(seq *Sequence) int {
	at, _ := slices.BinarySearchFunc(s.waiting, seq.number, func(other *Sequence, number int64) int {
		return cmp.Compare(other.number, number)
	})
	return at
}
