package cpu

import (
	"runtime"
	"sync"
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
