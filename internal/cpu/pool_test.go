package cpu

import (
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

type jobFunc func(task, worker int)

func (f jobFunc) do(task, worker int) { f(task, worker) }

// The counters are plain, so the race detector sees any two tasks that share a worker.
func TestPoolRunsEachTaskOnce(t *testing.T) {
	for _, workers := range []int{1, 2, 9} {
		p := newPool(workers)
		for round := range 3000 {
			runs, byWorker := make([]int, round%23), make([]int, workers)
			p.run(len(runs), jobFunc(func(task, worker int) {
				runs[task]++
				byWorker[worker]++
				if round%97 == 0 {
					runtime.Gosched()
				}
			}))
			for task, n := range runs {
				if n != 1 {
					t.Fatalf("%d workers ran task %d of %d %d times", workers, task, len(runs), n)
				}
			}
		}
		p.close()
	}
}

func TestHelpersParkAndWake(t *testing.T) {
	p := newPool(2)
	defer p.close()
	for range 3 {
		for deadline := time.Now().Add(time.Minute); !p.seats[1].parked.Load(); time.Sleep(time.Millisecond) {
			if time.Now().After(deadline) {
				t.Fatal("an idle helper never parked")
			}
		}
		var both sync.WaitGroup
		both.Add(2)
		p.run(2, jobFunc(func(int, int) { // ends only if the tasks run side by side
			both.Done()
			both.Wait()
		}))
	}
}

func TestJobEndsWithoutItsHelpers(t *testing.T) {
	p := &pool{seats: make([]seat, 4)} // no helper ever runs
	done := 0
	p.run(10, jobFunc(func(int, int) { done++ }))
	if done != 10 {
		t.Errorf("%d of 10 tasks ran", done)
	}
}

// In each round the sleeper announces itself and goes to sleep, and the waker wakes it at once. The sleeper dawdles a
// little longer from round to round, so that the wake-up meets it at every point on its way to parking.
func TestNoWakeUpIsLost(t *testing.T) {
	const rounds = 500_000
	sleeper := seat{bell: make(chan struct{}, 1)}
	var announced, released atomic.Int64
	go func() {
		for round := int64(1); round <= rounds; round++ {
			announced.Store(round)
			for range round % 512 {
				announced.Load()
			}
			sleeper.await(0, func() bool { return released.Load() == round })
		}
	}()
	for round := int64(1); round <= rounds; round++ {
		for start := time.Now(); !poll(time.Microsecond, func() bool { return announced.Load() == round }); {
			if time.Since(start) > time.Minute {
				t.Fatalf("the wake-up of round %d was lost", round-1)
			}
			runtime.Gosched()
		}
		released.Add(1)
		sleeper.wake()
	}
}
