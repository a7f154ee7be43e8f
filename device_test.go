package weft_test

import (
	"errors"
	"fmt"
	"runtime"
	"sync"
	"testing"

	"github.com/weft/weft"
)

func infoOf(t *testing.T, opt weft.Options) weft.Info {
	t.Helper()
	dev, err := weft.Open(opt)
	must(t, err)
	info, err := dev.Info()
	must(t, errors.Join(err, dev.Close()))
	return info
}

func TestOpen(t *testing.T) {
	const noSuchGPU = 9999
	t.Setenv("WEFT_BACKEND", "ref")
	equal(t, []string{infoOf(t, weft.Options{}).Backend, infoOf(t, weft.Options{Backend: "cpu"}).Backend}, "ref", "cpu")

	t.Setenv("WEFT_BACKEND", "")
	if info := infoOf(t, weft.Options{GPU: noSuchGPU}); info.Backend != "cpu" || info.Fallback == "" {
		t.Errorf("auto must take the CPU and say why; got %+v", info)
	}
	refused(t, errorOf(weft.Open(weft.Options{Backend: "cuda", GPU: noSuchGPU})), weft.ErrUnavailable)
	refused(t, errorOf(weft.Open(weft.Options{Backend: "metal"})), weft.ErrInvalid, `"metal"`)
	refused(t, errorOf(weft.Open(weft.Options{GPU: -1})), weft.ErrInvalid, "GPU (-1)")
	refused(t, errorOf(weft.Open(weft.Options{Threads: -2})), weft.ErrInvalid, "Threads (-2)")

	t.Setenv("WEFT_MAX_ISA", "portable")
	equal(t, []string{infoOf(t, weft.Options{Backend: "cpu", Threads: 2}).Name}, "portable Go, 2 threads")
	t.Setenv("WEFT_MAX_ISA", "sse2")
	for _, backend := range []string{"cpu", "auto"} {
		refused(t, errorOf(weft.Open(weft.Options{Backend: backend, GPU: noSuchGPU})), weft.ErrInvalid, `WEFT_MAX_ISA is "sse2"`, "avx512")
	}
}

func TestInfo(t *testing.T) {
	eachBackend(t, func(t *testing.T, b *bench) {
		info, err := b.Info()
		must(t, err)
		if info.Backend != b.backend || info.Name == "" || info.Fallback != "" || info.FreeMemory > info.TotalMemory ||
			(info.SourceHash != "") != (b.backend == "cuda") {
			t.Errorf("got %+v", info)
		}
	})
}

// quadruple makes, records, replays, reads and frees, all for one small sum.
func quadruple(d *weft.Device, v float32) error {
	x, err := d.NewTensor(weft.F32, 1, 1)
	if err != nil {
		return err
	}
	graph, err := d.Record(func(o *weft.Ops) error { return o.Add(x, x, x) })
	if err != nil {
		return err
	}
	values := []float32{v}
	if err := errors.Join(x.WriteFloats(values), graph.Replay(), d.Add(x, x, x), x.ReadFloats(values), graph.Close(), x.Close()); err != nil {
		return err
	}
	if values[0] != 4*v {
		return fmt.Errorf("4 × %v gave %v", v, values[0])
	}
	return nil
}

func TestALargeHostTensorStaysOutOfTheHeap(t *testing.T) {
	const rows, cols = 1 << 24, 2
	dev := open(t, "cpu")
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	large, err := dev.NewTensor(weft.F32, rows, cols)
	must(t, err)
	runtime.ReadMemStats(&after)
	if grown := after.TotalAlloc - before.TotalAlloc; grown > rows {
		t.Errorf("it took %d bytes of the heap", grown)
	}
	last, err := large.Slice(rows-1, rows)
	must(t, err)
	got := make([]float32, cols)
	must(t, errors.Join(last.WriteFloats([]float32{1, 2}), last.ReadFloats(got), last.Close()))
	equal(t, got, 1, 2)
	refused(t, last.ReadFloats(got), weft.ErrClosed)
}

func TestGoroutinesShareDevices(t *testing.T) {
	eachBackend(t, func(t *testing.T, b *bench) {
		const goroutines, rounds = 8, 20
		devices, count, one := []*weft.Device{b.Device, open(t, b.backend).Device}, b.floats(1, 0), b.floats(1, 1)
		shared := b.record(func(o *weft.Ops) error { return o.Add(count, count, one) })
		var all sync.WaitGroup
		for g := range goroutines {
			all.Go(func() {
				for i := range rounds {
					if err := errors.Join(quadruple(devices[(g+i)%2], float32(g*rounds+i)), shared.Replay(), errorOf(b.Stats())); err != nil {
						t.Error(err)
					}
				}
			})
		}
		all.Wait()
		equal(t, b.read(count), goroutines*rounds)
	})
}

// untilClosed calls work from several goroutines, and closes from several more once all are busy.
func untilClosed(t *testing.T, work, stop func() error) {
	var started, all sync.WaitGroup
	for range 4 {
		started.Add(1)
		all.Go(func() {
			err := work()
			for started.Done(); err == nil; {
				err = work()
			}
			refused(t, err, weft.ErrClosed)
		})
	}
	started.Wait()
	for range 2 {
		all.Go(func() {
			if err := stop(); err != nil {
				t.Error(err)
			}
		})
	}
	all.Wait()
}

func TestCloseDuringUse(t *testing.T) {
	eachBackend(t, func(t *testing.T, b *bench) {
		out, x, w := b.zeros(weft.F32, 1, 64), b.zeros(weft.F32, 1, 64), b.weight(64, make([]float32, 64*64)...)
		graph := b.record(func(o *weft.Ops) error { return o.MatMul(out, x, w, weft.MatMulOptions{}) })
		untilClosed(t, graph.Replay, w.Close)
		untilClosed(t, func() error { return errors.Join(b.Add(out, x, x), errorOf(x.Slice(0, 1))) }, x.Close)
		untilClosed(t, func() error { return quadruple(b.Device, 1) }, b.Close)
	})
}
