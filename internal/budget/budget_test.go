package budget

import (
	"context"
	"errors"
	"math/rand/v2"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
)

func TestOneLeaseAtATimeGoesOver(t *testing.T) {
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	b := New(100, 10)
	first, second, third := b.Lease(), b.Lease(), b.Lease()
	want := func(l *Lease, bytes int64, granted bool) {
		t.Helper()
		if err := l.Resize(ended, bytes); (err == nil) != granted || !granted && !errors.Is(err, context.Canceled) {
			t.Fatalf("%d bytes with %d used: %v", bytes, b.used, err)
		}
	}
	want(first, 100, true)
	want(second, 500, true)
	want(second, 900, true)
	want(first, 101, false)
	want(third, 11, false)
	want(third, 10, true)
	second.Release()
	want(third, 900, true)
	want(second, 11, false)
}

func TestLeasesThatGrowInStepsAllFinish(t *testing.T) {
	const limit, largest = 1000, 800
	b := New(limit, 0)
	var held atomic.Int64
	var requests sync.WaitGroup
	for seed := range uint64(64) {
		requests.Go(func() {
			random, lease := rand.New(rand.NewPCG(seed, 0)), b.Lease()
			var bytes int64
			for range 8 {
				more := random.Int64N(largest / 8)
				if err := lease.Resize(t.Context(), bytes+more); err != nil {
					t.Error(err)
				}
				bytes += more
				if total := held.Add(more); total > limit+largest {
					t.Errorf("%d bytes are held", total)
				}
				runtime.Gosched()
			}
			held.Add(-bytes)
			lease.Release()
		})
	}
	if requests.Wait(); b.used != 0 || b.overdrawn != nil {
		t.Errorf("%d bytes are still charged", b.used)
	}
}
