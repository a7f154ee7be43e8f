package witness

import (
	"iter"
	"slices"
	"time"

	"github.com/weft/weft"
)

// benchmark is an op at the shape of a real model.
type benchmark struct {
	name  string
	setup func(*trial) workload
}

// workload is a call, and the least that it must move and compute.
type workload struct {
	bytes, flops int64
	copies       int // of its large inputs, which calls take in turn
	call         func(o *weft.Ops, copy int) error
}

// Measurement is the speed of one benchmark.
type Measurement struct {
	Family string  `json:"family"`
	Name   string  `json:"name"`
	Micros float64 `json:"microseconds"` // the median, for one call
	Spread float64 `json:"spread"`       // between the quartiles of the samples, as a share of the median
	GBps   float64 `json:"gb_per_second"`
	TFLOPs float64 `json:"tflop_per_second"`
	Error  string  `json:"error,omitempty"`
}

// copies returns how many copies of an input must take turns, for each to have left the cache
// before it is read again: several times the 50 MB of an H100's L2.
func (t *trial) copies(bytes int64) int {
	const rotation, most = 200 << 20, 256
	return int(min(most, (rotation+bytes-1)/bytes))
}

// noise makes a random F32 or BF16 tensor.
func (t *trial) noise(dtype weft.DType, rows, cols int) *weft.Tensor {
	tensor, step := t.tensor(dtype, rows, cols), min(rows, max(1, 1<<20/cols))
	values := t.normal(step*cols, 1)
	for lo := 0; lo < rows; lo += step {
		hi := min(rows, lo+step)
		t.must(t.slice(tensor, lo, hi).WriteFloats(values[:(hi-lo)*cols]))
	}
	return tensor
}

// BenchmarkNames lists the selected benchmarks without running them.
func BenchmarkNames(s Selection) (names []string) {
	for w, b := range s.benchmarks() {
		names = append(names, w.Name+"/"+b.name)
	}
	return names
}

func (s Selection) benchmarks() iter.Seq2[Witness, benchmark] {
	return func(yield func(Witness, benchmark) bool) {
		for _, w := range s.witnesses() {
			if w.benches == nil {
				continue
			}
			for _, b := range w.benches() {
				if s.matches(w.Name+"/"+b.name) && !yield(w, b) {
					return
				}
			}
		}
	}
}

// Bench times the selected benchmarks, each for about as long as budget.
func (t *Target) Bench(s Selection, budget time.Duration) iter.Seq[Measurement] {
	return func(yield func(Measurement) bool) {
		session := &session{target: t}
		defer session.close()
		for w, b := range s.benchmarks() {
			if !yield(session.bench(w, b, budget)) {
				return
			}
		}
	}
}

func (s *session) bench(w Witness, b benchmark, budget time.Duration) Measurement {
	m := Measurement{Family: w.Family, Name: w.Name + "/" + b.name}
	m.Error = s.try(w, b.name, func(t *trial) {
		work := b.setup(t)
		seconds, spread := t.time(work, budget)
		t.require(seconds > 0, "the clock did not advance")
		if seconds > 0 {
			m.Micros, m.GBps, m.TFLOPs = seconds*1e6, float64(work.bytes)/seconds/1e9, float64(work.flops)/seconds/1e12
			m.Spread = spread / seconds
		}
	}).Detail
	return m
}

// time returns the seconds that one call takes, inside a graph long enough to hide its own launch: the median of a few
// samples, and the distance between their quartiles.
func (t *trial) time(work workload, budget time.Duration) (median, spread float64) {
	const samples, mostCalls = 5, 512
	copies := max(1, work.copies)
	graph := func(rounds int) *weft.Graph {
		return t.record(func(o *weft.Ops) error {
			for i := range rounds * copies {
				if err := work.call(o, i%copies); err != nil {
					return err
				}
			}
			return nil
		})
	}
	replay := func(g *weft.Graph, times int) time.Duration {
		start := time.Now()
		for range times {
			t.must(g.Replay())
		}
		t.must(t.dev.Sync())
		return time.Since(start)
	}
	once := graph(1)
	replay(once, 1)
	wanted := max(1, int(budget/samples/max(time.Microsecond, replay(once, 1))))
	rounds := min(wanted, max(1, mostCalls/copies))
	long, times := graph(rounds), wanted/rounds
	replay(long, 1)
	seconds := make([]float64, samples)
	for i := range seconds {
		seconds[i] = replay(long, times).Seconds() / float64(times*rounds*copies)
	}
	slices.Sort(seconds)
	return seconds[samples/2], seconds[samples*3/4] - seconds[samples/4]
}
