package cpu

import (
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

// spinTime is how long a goroutine polls before it parks. It bridges the gap between two ops of a
// step, which is far shorter than a wake-up through the operating system.
const spinTime = 100 * time.Microsecond

// A job is a parallel loop. worker is below pool.workers, and no two running tasks share one.
type job interface{ do(task, worker int) }

// pool runs jobs on the calling goroutine and its helpers.
//
// Each worker starts on its own run of consecutive tasks, which keeps its reads sequential, and
// then takes from the far end of the others'. A job waits for its tasks and never for a worker,
// so a helper that gets no processor delays nothing unless it is in the middle of a task.
type pool struct {
	seats []seat // the caller's comes first
	spin  time.Duration
	done  sync.WaitGroup

	job     job           // read only by a worker that holds one of its tasks
	posted  atomic.Uint64 // counts jobs
	closed  atomic.Bool
	_       [cacheLine]byte
	pending atomic.Int64 // tasks not yet reported finished
}

type seat struct {
	tasks  atomic.Uint64 // the unclaimed run: first<<32 | end
	_      [cacheLine]byte
	parked atomic.Bool
	bell   chan struct{}
	_      [cacheLine]byte
}

func newPool(workers int) *pool {
	p := &pool{seats: make([]seat, workers)}
	if workers <= min(runtime.GOMAXPROCS(0), runtime.NumCPU()) {
		p.spin = spinTime // otherwise polling would keep a busy worker off the processor
	}
	for i := range p.seats {
		p.seats[i].bell = make(chan struct{}, 1)
	}
	for i := 1; i < workers; i++ {
		p.done.Go(func() { p.serve(i) })
	}
	return p
}

func (p *pool) workers() int { return len(p.seats) }

// run calls j.do for tasks 0 to n-1, and returns when all have finished.
func (p *pool) run(n int, j job) {
	active := min(n, len(p.seats))
	if active <= 1 {
		for task := range n {
			j.do(task, 0)
		}
		return
	}
	p.job = j
	p.pending.Store(int64(n))
	for i := range active {
		p.seats[i].tasks.Store(uint64(i*n/active)<<32 | uint64((i+1)*n/active))
	}
	p.posted.Add(1)
	for i := 1; i < active; i++ {
		p.seats[i].wake()
	}
	p.drain(0)
	p.seats[0].await(p.spin, func() bool { return p.pending.Load() == 0 })
}

func (p *pool) serve(worker int) {
	var seen uint64
	for {
		p.seats[worker].await(p.spin, func() bool { return p.posted.Load() != seen })
		seen = p.posted.Load()
		if p.closed.Load() {
			return
		}
		p.drain(worker)
	}
}

// drain runs tasks until none is left to claim.
func (p *pool) drain(worker int) {
	var finished int64
	for i := range p.seats {
		from := &p.seats[(worker+i)%len(p.seats)]
		for task, ok := from.claim(i == 0); ok; task, ok = from.claim(i == 0) {
			p.job.do(task, worker)
			finished++
		}
	}
	if finished > 0 && p.pending.Add(-finished) == 0 {
		p.seats[0].wake()
	}
}

func (p *pool) close() {
	p.closed.Store(true)
	p.posted.Add(1)
	for i := range p.seats {
		p.seats[i].wake()
	}
	p.done.Wait()
}

// claim takes the first task of the run for its owner, or the last for anyone else.
func (s *seat) claim(owner bool) (task int, ok bool) {
	for {
		run := s.tasks.Load()
		first, end := int(run>>32), int(uint32(run))
		switch {
		case first == end:
			return 0, false
		case owner && s.tasks.CompareAndSwap(run, run+1<<32):
			return first, true
		case !owner && s.tasks.CompareAndSwap(run, run-1):
			return end - 1, true
		}
	}
}

// await returns once ready holds. Whoever makes it hold must then call wake.
func (s *seat) await(spin time.Duration, ready func() bool) {
	if poll(spin, ready) {
		return
	}
	for !ready() {
		// ready must not be read before parked is written, or the waker and we would miss each other. Go promises
		// that of Store too, but QEMU on x86 breaks the promise for arm64 programs, and keeps it for Swap.
		s.parked.Swap(true)
		if ready() && s.parked.CompareAndSwap(true, false) {
			return
		}
		<-s.bell
	}
}

func (s *seat) wake() {
	if s.parked.Load() && s.parked.CompareAndSwap(true, false) {
		s.bell <- struct{}{}
	}
}

func poll(limit time.Duration, ready func() bool) bool {
	if ready() {
		return true
	}
	for start := time.Now(); time.Since(start) < limit; {
		for range 32 {
			if ready() {
				return true
			}
			relax()
		}
	}
	return false
}
