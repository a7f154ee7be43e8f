package weft_test

import (
	"io"
	"math"
	"testing"

	"github.com/weft/weft"
)

func TestConstructorsNameWhatIsWrong(t *testing.T) {
	eachBackend(t, func(t *testing.T, b *bench) {
		awq := func(change func(*weft.AWQData)) error {
			data := weft.AWQData{Rows: 8, Cols: 64, Group: 32, QWeight: make([]byte, 256), QZeros: make([]byte, 8), Scales: make([]byte, 32)}
			change(&data)
			return errorOf(b.NewAWQWeight(data))
		}
		must(t, awq(func(*weft.AWQData) {}))
		for name, err := range map[string]error{
			"NewTensor: dtype is Q4_K":      errorOf(b.NewTensor(weft.Q4_K, 1, 256)),
			"NewTensor: dtype is DType(0)":  errorOf(b.NewTensor(0, 1, 1)),
			"NewTensor: rows (0)":           errorOf(b.NewTensor(weft.F32, 0, 1)),
			"cols (-1)":                     errorOf(b.NewTensor(weft.F32, 1, -1)),
			"rows (2147483647)":             errorOf(b.NewTensor(weft.F32, math.MaxInt32, 1)),
			"NewWeight: dtype is I32":       errorOf(b.NewWeight(weft.I32, 1, 1, make([]byte, 4))),
			"NewWeight: dtype is AWQ":       errorOf(b.NewWeight(weft.AWQ, 8, 32, nil)),
			"NewWeight: dtype is DType(99)": errorOf(b.NewWeight(99, 1, 1, nil)),
			"NewWeight: rows (0)":           errorOf(b.NewWeight(weft.F32, 0, 1, nil)),
			"NewWeight: cols is 48":         errorOf(b.NewWeight(weft.Q8_0, 1, 48, make([]byte, 51))),
			"NewWeight: data has 33":        errorOf(b.NewWeight(weft.Q8_0, 1, 32, make([]byte, 33))),
			"NewWeight: data has 35":        errorOf(b.NewWeight(weft.Q8_0, 1, 32, make([]byte, 35))),
			"NewAWQWeight: Rows is 12":      awq(func(w *weft.AWQData) { w.Rows = 12 }),
			"NewAWQWeight: Group is 0":      awq(func(w *weft.AWQData) { w.Group = 0 }),
			"NewAWQWeight: Group is 96":     awq(func(w *weft.AWQData) { w.Group = 96 }),
			"NewAWQWeight: QWeight":         awq(func(w *weft.AWQData) { w.QWeight = w.QWeight[1:] }),
			"NewAWQWeight: QZeros":          awq(func(w *weft.AWQData) { w.QZeros = nil }),
			"NewAWQWeight: Scales":          awq(func(w *weft.AWQData) { w.Scales = w.QWeight }),
			"{Pages:0":                      errorOf(b.NewCache(weft.CacheShape{KVHeads: 1, HeadDim: 8})),
			"KVHeads:-1":                    errorOf(b.NewCache(weft.CacheShape{Pages: 1, KVHeads: -1, HeadDim: 8})),
			"HeadDim:513":                   errorOf(b.NewCache(weft.CacheShape{Pages: 1, KVHeads: 1, HeadDim: 513})),
			"CopyPage: to is 2":             b.cache(2, 1, 8).CopyPage(2, 0),
			"from is -1":                    b.cache(2, 1, 8).CopyPage(0, -1),
			"two different pages":           b.cache(2, 1, 8).CopyPage(1, 1),
			"NewBatch: limits":              errorOf(b.NewBatch(weft.BatchLimits{Spans: 1, Rows: 1})),
			"NewSampler: rows":              errorOf(b.NewSampler(0)),
			"NewReadback: capacity":         errorOf(b.NewReadback(0)),
			"Record: body is nil":           errorOf(b.Record(nil)),
		} {
			refused(t, err, weft.ErrInvalid, name)
		}
	})
}

func TestMethodsNameWhatIsWrong(t *testing.T) {
	eachBackend(t, func(t *testing.T, b *bench) {
		x, ids, batch, sampler, readback := b.zeros(weft.F32, 2, 2), b.ids(1, 2), b.batch(), b.sampler(2), b.readback(1)
		set := func(spans ...weft.Span) error { return batch.Set(spans) }
		draw := func(d weft.Draw) error { return sampler.Set([]weft.Draw{{}, d}) }
		one := span(0, 1, 0)
		for name, err := range map[string]error{
			"WriteFloats: values has length 3":    x.WriteFloats(make([]float32, 3)),
			"ReadFloats: values has length 5":     x.ReadFloats(make([]float32, 5)),
			"ReadInts: values has length 0":       ids.ReadInts(nil),
			"WriteInts: the tensor is F32":        x.WriteInts(make([]int32, 4)),
			"ReadFloats: the tensor is I32":       ids.ReadFloats(make([]float32, 2)),
			"Slice: lo and hi are -1 and 1":       errorOf(x.Slice(-1, 1)),
			"Slice: lo and hi are 1 and 1":        errorOf(x.Slice(1, 1)),
			"Slice: lo and hi are 0 and 2":        errorOf(b.slice(x, 1, 2).Slice(0, 2)),
			"spans has 0 spans":                   set(),
			"spans has 5 spans":                   set(one, one, one, one, one),
			"201 rows":                            set(span(0, 201, 0, 1, 2, 3)),
			"9 pages":                             set(span(512, 1, make([]int32, 9)...)),
			"spans[1] has Start -1":               set(one, span(-1, 1, 0)),
			"spans[0] has Start 0 and Rows 0":     set(span(0, 0, 0)),
			"spans[0] has Start 2147483647":       set(span(math.MaxInt32, math.MaxInt32, 0)),
			"spans[0].Pages has 1 pages":          set(span(64, 1, 0)),
			"spans[0].Pages[1] is -1":             set(span(64, 1, 0, -1)),
			"draws has 3 rows":                    sampler.Set(make([]weft.Draw, 3)),
			"draws[1] is {Temperature:NaN":        draw(weft.Draw{Temperature: float32(math.NaN())}),
			"draws[1] is {Temperature:-1":         draw(weft.Draw{Temperature: -1}),
			"TopK:-1":                             draw(weft.Draw{TopK: -1}),
			"TopP:1.5":                            draw(weft.Draw{TopP: 1.5}),
			"MinP:-0.5":                           draw(weft.Draw{MinP: -0.5}),
			"Uniform:1}":                          draw(weft.Draw{Uniform: 1}),
			"Readback.Start: ids is I32 2×1":      readback.Start(ids),
			"Readback.Start: ids is BF16":         readback.Start(b.zeros(weft.BF16, 1, 1)),
			"Readback.Start: ids is nil":          readback.Start(nil),
			"another device":                      readback.Start(open(t, b.backend).ids(1)),
			"Readback.Wait: Start was not called": errorOf(readback.Wait()),
		} {
			refused(t, err, weft.ErrInvalid, name)
		}
	})
}

// handles is one of each thing that a device owns.
type handles struct {
	tensor   *weft.Tensor
	weight   *weft.Weight
	cache    *weft.Cache
	batch    *weft.Batch
	sampler  *weft.Sampler
	readback *weft.Readback
	graph    *weft.Graph
}

func (b *bench) handles() handles {
	x := b.floats(1, 1)
	graph := b.record(func(o *weft.Ops) error { return o.Add(x, x, x) })
	return handles{x, b.weight(1, 1), b.cache(1, 1, 8), b.batch(), b.sampler(1), b.readback(1), graph}
}

func (h handles) close(t *testing.T) {
	t.Helper()
	for _, c := range []io.Closer{h.tensor, h.weight, h.cache, h.batch, h.sampler, h.readback, h.graph} {
		must(t, c.Close())
	}
}

// refuse requires that every method gives an error of the kind, and says which method it was.
func (h handles) refuse(t *testing.T, kind error) {
	t.Helper()
	for name, err := range map[string]error{
		"Slice": errorOf(h.tensor.Slice(0, 1)), "WriteFloats": h.tensor.WriteFloats([]float32{1}), "ReadFloats": h.tensor.ReadFloats([]float32{1}),
		"WriteInts": h.tensor.WriteInts([]int32{1}), "ReadInts": h.tensor.ReadInts([]int32{1}),
		"Batch.Set": h.batch.Set([]weft.Span{span(0, 1, 0)}), "Sampler.Set": h.sampler.Set(nil),
		"Readback.Start": h.readback.Start(h.tensor), "Readback.Wait": errorOf(h.readback.Wait()),
		"Replay": h.graph.Replay(), "Profile": errorOf(h.graph.Profile()),
	} {
		refused(t, err, kind, name)
	}
}

func refuseDevice(t *testing.T, d *weft.Device, kind error) {
	t.Helper()
	for name, err := range map[string]error{
		"Info": errorOf(d.Info()), "Stats": errorOf(d.Stats()), "Sync": d.Sync(),
		"NewTensor": errorOf(d.NewTensor(weft.F32, 1, 1)), "NewWeight": errorOf(d.NewWeight(weft.F16, 1, 1, []byte{0, 0})),
		"NewCache": errorOf(d.NewCache(weft.CacheShape{Pages: 1, KVHeads: 1, HeadDim: 1})),
		"NewBatch": errorOf(d.NewBatch(weft.BatchLimits{Spans: 1, Rows: 1, Pages: 1})), "NewReadback": errorOf(d.NewReadback(1)),
		"New": errorOf(d.NewSampler(1)), "Record": errorOf(d.Record(func(*weft.Ops) error { return nil })),
	} {
		refused(t, err, kind, name)
	}
	must(t, d.Close())
}

func TestUseAfterClose(t *testing.T) {
	eachBackend(t, func(t *testing.T, b *bench) {
		h := b.handles()
		h.close(t)
		h.refuse(t, weft.ErrClosed)
		h.close(t)

		h = b.handles()
		must(t, b.Close())
		h.refuse(t, weft.ErrClosed)
		refused(t, b.Add(h.tensor, h.tensor, h.tensor), weft.ErrClosed, "Add: the device")
		refuseDevice(t, b.Device, weft.ErrClosed)
		h.close(t)
	})
}

func TestZeroValuesAreErrors(t *testing.T) {
	zero := handles{new(weft.Tensor), new(weft.Weight), new(weft.Cache), new(weft.Batch), new(weft.Sampler), new(weft.Readback), new(weft.Graph)}
	for _, h := range []handles{{}, zero} {
		h.refuse(t, weft.ErrInvalid)
		h.close(t)
	}
	refuseDevice(t, nil, weft.ErrInvalid)
	refuseDevice(t, new(weft.Device), weft.ErrInvalid)
	refused(t, new(weft.Ops).Add(nil, nil, nil), weft.ErrInvalid, "Add")
}

func TestCloseReturnsMemory(t *testing.T) {
	eachBackend(t, func(t *testing.T, b *bench) {
		b.handles().close(t) // so that any working space exists already
		before, h := b.stats().MemoryInUse, b.handles()
		if grown := b.stats().MemoryInUse - before; grown < b.PageBytes(1, 8) {
			t.Errorf("memory in use grew by %d bytes, less than the cache's page of %d", grown, b.PageBytes(1, 8))
		}
		h.close(t)
		equal(t, []int64{b.stats().MemoryInUse}, before)
	})
}

func TestCacheBytesIsWhatACacheTakes(t *testing.T) {
	eachBackend(t, func(t *testing.T, b *bench) {
		for _, shape := range []weft.CacheShape{{Pages: 3, KVHeads: 2, HeadDim: 80}, {Pages: 3, KVHeads: 2, HeadDim: 80, FP8: true}} {
			before := b.stats().MemoryInUse
			must(t, errorOf(b.NewCache(shape)))
			equal(t, []int64{b.stats().MemoryInUse - before}, b.CacheBytes(shape))
		}
	})
}

func TestOutOfMemoryLeavesTheDeviceUsable(t *testing.T) {
	eachBackend(t, func(t *testing.T, b *bench) {
		refused(t, errorOf(b.NewTensor(weft.F32, 1<<30, 1<<30)), weft.ErrOutOfMemory, "memory")
		refused(t, errorOf(b.NewCache(weft.CacheShape{Pages: 1 << 24, KVHeads: 4096, HeadDim: 256})), weft.ErrOutOfMemory, "memory")
		x := b.floats(1, 2)
		must(t, b.Add(x, x, x))
		equal(t, b.read(x), 4)
	})
}

func TestTensorsStartAtZero(t *testing.T) {
	eachBackend(t, func(t *testing.T, b *bench) {
		must(t, b.floats(1, 1, 2, 3).Close())
		equal(t, b.read(b.zeros(weft.F32, 1, 3)), 0, 0, 0)
		equal(t, b.read(b.zeros(weft.BF16, 3, 1)), 0, 0, 0)
		equal(t, b.readIDs(b.zeros(weft.I32, 1, 2)), 0, 0)
	})
}

func TestViews(t *testing.T) {
	eachBackend(t, func(t *testing.T, b *bench) {
		whole := b.floats(4, 0, 1, 2, 3, 4, 5, 6, 7)
		inner := b.slice(b.slice(whole, 1, 4), 1, 2)
		equal(t, b.read(inner), 4, 5)
		values := []float32{40, 50}
		must(t, inner.WriteFloats(values))
		clear(values) // a write has taken its copy
		equal(t, b.read(whole), 0, 1, 2, 3, 40, 50, 6, 7)
		must(t, inner.Close())
		refused(t, whole.ReadFloats(make([]float32, 8)), weft.ErrClosed)
	})
}

func TestBF16RoundsToNearestEven(t *testing.T) {
	eachBackend(t, func(t *testing.T, b *bench) {
		const step = 0x1p-7
		x := b.zeros(weft.BF16, 1, 6)
		must(t, x.WriteFloats([]float32{1 + step/2, 1 + 3*step/2, 1 + 0.6*step, -1 - 0.4*step, math.MaxFloat32, math.Float32frombits(0x7f800001)}))
		got := b.read(x)
		equal(t, got[:5], 1, 1+2*step, 1+step, -1, float32(math.Inf(1)))
		if !math.IsNaN(float64(got[5])) {
			t.Errorf("NaN became %v", got[5])
		}
	})
}

func TestRefusedSetKeepsTheContents(t *testing.T) {
	eachBackend(t, func(t *testing.T, b *bench) {
		sampler, ids := b.sampler(2), b.ids(9, 9)
		last := weft.Draw{Temperature: 1, Uniform: 0.99}
		must(t, sampler.Set([]weft.Draw{last, last}))
		must(t, sampler.Set([]weft.Draw{last}))
		refused(t, sampler.Set([]weft.Draw{{}, {TopK: -1}}), weft.ErrInvalid)
		must(t, b.Sample(ids, b.floats(2, 0, 0, 0, 0, 0, 0), sampler))
		equal(t, b.readIDs(ids), 2, 0)

		batch, out, v := b.batch(span(0, 2, 0)), b.floats(2, 0, 0), b.floats(2, 2, 4)
		refused(t, batch.Set([]weft.Span{span(0, 1, 0), span(0, 1)}), weft.ErrInvalid)
		must(t, b.Attention(out, b.floats(2, 0, 0), v, v, b.cache(1, 1, 1), batch, weft.AttentionOptions{}))
		near(t, b.read(out), 2, 3)
	})
}
