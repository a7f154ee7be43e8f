package weft_test

import (
	"encoding/binary"
	"errors"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/weft/weft"
	"github.com/weft/weft/tools/modeltest"
)

// builtBackends gains "cuda" in a build with that tag.
var builtBackends = []string{"cpu", "ref"}

// requiredBackends must open. Any other is skipped on a machine that lacks it.
var requiredBackends = append([]string{"cpu", "ref"}, modeltest.Backends()...)

// bench is a device, with constructors that end the test on an error.
type bench struct {
	*weft.Device
	t       *testing.T
	backend string
}

func eachBackend(t *testing.T, test func(*testing.T, *bench)) {
	for _, backend := range slices.Compact(slices.Sorted(slices.Values(slices.Concat(builtBackends, requiredBackends)))) {
		t.Run(backend, func(t *testing.T) { test(t, open(t, backend)) })
	}
}

func open(t *testing.T, backend string) *bench {
	t.Helper()
	dev, err := weft.Open(weft.Options{Backend: backend})
	if errors.Is(err, weft.ErrUnavailable) && !slices.Contains(requiredBackends, backend) {
		t.Skip(err)
	}
	must(t, err)
	t.Cleanup(func() { must(t, dev.Close()) })
	return &bench{dev, t, backend}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// refused requires an error of the kind, whose message holds all the words.
func refused(t *testing.T, err, kind error, words ...string) {
	t.Helper()
	if !errors.Is(err, kind) {
		t.Errorf("got error %v; want %q, naming %q", err, kind, words)
		return
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			t.Errorf("error %q does not name %q", err, word)
		}
	}
}

// errorOf drops the first of two results.
func errorOf[T any](_ T, err error) error { return err }

func equal[T comparable](t *testing.T, got []T, want ...T) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("got %v; want %v", got, want)
	}
}

func near(t *testing.T, got []float32, want ...float32) {
	t.Helper()
	if !slices.EqualFunc(got, want, func(g, w float32) bool { return math.Abs(float64(g-w)) <= 2e-3*math.Abs(float64(w)) }) {
		t.Errorf("got %v; want about %v", got, want)
	}
}

func (b *bench) zeros(dtype weft.DType, rows, cols int) *weft.Tensor {
	b.t.Helper()
	tensor, err := b.NewTensor(dtype, rows, cols)
	must(b.t, err)
	return tensor
}

func (b *bench) floats(rows int, values ...float32) *weft.Tensor {
	b.t.Helper()
	tensor := b.zeros(weft.F32, rows, len(values)/rows)
	must(b.t, tensor.WriteFloats(values))
	return tensor
}

func (b *bench) ids(values ...int32) *weft.Tensor {
	b.t.Helper()
	tensor := b.zeros(weft.I32, len(values), 1)
	must(b.t, tensor.WriteInts(values))
	return tensor
}

func (b *bench) slice(tensor *weft.Tensor, lo, hi int) *weft.Tensor {
	b.t.Helper()
	view, err := tensor.Slice(lo, hi)
	must(b.t, err)
	return view
}

func (b *bench) read(tensor *weft.Tensor) []float32 {
	b.t.Helper()
	rows, cols := tensor.Shape()
	values := make([]float32, rows*cols)
	must(b.t, tensor.ReadFloats(values))
	return values
}

func (b *bench) readIDs(tensor *weft.Tensor) []int32 {
	b.t.Helper()
	rows, cols := tensor.Shape()
	values := make([]int32, rows*cols)
	must(b.t, tensor.ReadInts(values))
	return values
}

func (b *bench) weight(rows int, values ...float32) *weft.Weight {
	b.t.Helper()
	data, err := binary.Append(nil, binary.LittleEndian, values)
	must(b.t, err)
	w, err := b.NewWeight(weft.F32, rows, len(values)/rows, data)
	must(b.t, err)
	return w
}

func (b *bench) cache(pages, kvHeads, headDim int) *weft.Cache {
	b.t.Helper()
	cache, err := b.NewCache(weft.CacheShape{Pages: pages, KVHeads: kvHeads, HeadDim: headDim})
	must(b.t, err)
	return cache
}

// batch holds the spans, if there are any, and has room for 4 spans, 200 rows and 8 pages.
func (b *bench) batch(spans ...weft.Span) *weft.Batch {
	b.t.Helper()
	batch, err := b.NewBatch(weft.BatchLimits{Spans: 4, Rows: 200, Pages: 8})
	must(b.t, err)
	if len(spans) > 0 {
		must(b.t, batch.Set(spans))
	}
	return batch
}

func span(start, rows int, pages ...int32) weft.Span {
	return weft.Span{Start: start, Rows: rows, Pages: pages}
}

func (b *bench) sampler(rows int) *weft.Sampler {
	b.t.Helper()
	sampler, err := b.NewSampler(rows)
	must(b.t, err)
	return sampler
}

func (b *bench) readback(capacity int) *weft.Readback {
	b.t.Helper()
	readback, err := b.NewReadback(capacity)
	must(b.t, err)
	return readback
}

func (b *bench) record(body func(*weft.Ops) error) *weft.Graph {
	b.t.Helper()
	graph, err := b.Record(body)
	must(b.t, err)
	return graph
}

func (b *bench) stats() weft.Stats {
	b.t.Helper()
	stats, err := b.Stats()
	must(b.t, err)
	return stats
}
