package weft_test

import (
	"errors"
	"testing"

	"github.com/weft/weft"
)

func TestRecordRunsNothingAndReplaySeesNewContents(t *testing.T) {
	eachBackend(t, func(t *testing.T, b *bench) {
		sum, x := b.floats(1, 0), b.floats(1, 1)
		graph := b.record(func(o *weft.Ops) error { return o.Add(sum, sum, x) })
		equal(t, b.read(sum), 0)
		before := b.stats()
		for _, v := range []float32{1, 10, 100} {
			must(t, x.WriteFloats([]float32{v}))
			must(t, graph.Replay())
		}
		equal(t, b.read(sum), 111)
		after := b.stats()
		equal(t, []int64{after.Replays - before.Replays, after.Launches - before.Launches, after.BytesRead - before.BytesRead}, 3, 0, 4)
	})
}

func TestOnlyTheGivenOpsAreRecorded(t *testing.T) {
	eachBackend(t, func(t *testing.T, b *bench) {
		x := b.floats(1, 0)
		var kept *weft.Ops
		graph := b.record(func(o *weft.Ops) error {
			kept = o
			return errors.Join(o.Add(x, x, x), x.WriteFloats([]float32{3}), b.Add(x, x, x))
		})
		equal(t, b.read(x), 6)
		must(t, graph.Replay())
		equal(t, b.read(x), 12)
		refused(t, kept.Add(x, x, x), weft.ErrInvalid, "recording has ended")
	})
}

func TestFailedRecordLeavesTheDeviceUsable(t *testing.T) {
	eachBackend(t, func(t *testing.T, b *bench) {
		x, spare, mine := b.floats(1, 1), b.floats(1, 1), errors.New("mine")
		refused(t, errorOf(b.Record(func(o *weft.Ops) error { return errors.Join(o.Add(x, x, x), mine) })), mine)
		refused(t, errorOf(b.Record(func(*weft.Ops) error { return nil })), weft.ErrInvalid, "no op")
		refused(t, errorOf(b.Record(func(o *weft.Ops) error { return errors.Join(o.Add(x, x, spare), spare.Close()) })), weft.ErrClosed, "Add: b")
		must(t, b.Add(x, x, x))
		equal(t, b.read(x), 2)
	})
}

func TestReplayNamesAClosedArgument(t *testing.T) {
	eachBackend(t, func(t *testing.T, b *bench) {
		x, out, w := b.floats(1, 1), b.floats(1, 0), b.weight(1, 1)
		graph := b.record(func(o *weft.Ops) error { return errors.Join(o.Add(x, x, x), o.MatMul(out, x, w, weft.MatMulOptions{})) })
		must(t, b.floats(1, 0).Close())
		must(t, graph.Replay())
		must(t, w.Close())
		for range 2 {
			refused(t, graph.Replay(), weft.ErrClosed, "MatMul: w is closed")
		}
		refused(t, errorOf(graph.Profile()), weft.ErrClosed, "MatMul: w is closed")
		equal(t, b.read(x), 2)
	})
}

func TestReplayChecksIndices(t *testing.T) {
	eachBackend(t, func(t *testing.T, b *bench) {
		out, ids, table := b.floats(1, 0), b.ids(1), b.weight(2, 5, 6)
		graph := b.record(func(o *weft.Ops) error { return o.Embed(out, ids, table, weft.EmbedOptions{}) })
		must(t, ids.WriteInts([]int32{2}))
		refused(t, graph.Replay(), weft.ErrInvalid, "ids[0]")
		must(t, ids.WriteInts([]int32{0}))
		must(t, graph.Replay())
		equal(t, b.read(out), 5)
	})
}

// TestReplayFollowsAGrowingSequence attends with zero queries, which gives the mean of the values so far.
func TestReplayFollowsAGrowingSequence(t *testing.T) {
	eachBackend(t, func(t *testing.T, b *bench) {
		out, q, v, cache, batch := b.floats(1, 0), b.floats(1, 0), b.floats(1, 0), b.cache(3, 1, 1), b.batch(span(0, 1, 2))
		graph := b.record(func(o *weft.Ops) error { return o.Attention(out, q, q, v, cache, batch, weft.AttentionOptions{}) })
		for position := range weft.PageSize + 3 {
			spans := []weft.Span{span(position, 1, 2, 0)}
			must(t, errors.Join(v.WriteFloats([]float32{float32(2 * position)}), batch.Set(spans)))
			clear(spans[0].Pages) // Set has taken its copy
			must(t, graph.Replay())
			near(t, b.read(out), float32(position))
		}
	})
}

func TestReplayRefusesAnotherBatchShape(t *testing.T) {
	eachBackend(t, func(t *testing.T, b *bench) {
		recorded := []weft.Span{span(0, 2, 0), span(0, 2, 1)}
		count, one := b.floats(1, 0), b.floats(1, 1)
		out, x, cache, batch := b.zeros(weft.F32, 4, 8), b.zeros(weft.F32, 4, 8), b.cache(2, 1, 8), b.batch(recorded...)
		graph := b.record(func(o *weft.Ops) error {
			return errors.Join(o.Add(count, count, one), o.Attention(out, x, x, x, cache, batch, weft.AttentionOptions{}))
		})
		for _, spans := range [][]weft.Span{
			{span(0, 4, 0)}, {span(0, 1, 0), span(0, 3, 1)}, {span(0, 2, 0), span(0, 3, 1)}, {span(0, 2, 0), span(0, 2, 2)},
		} {
			must(t, batch.Set(spans))
			refused(t, graph.Replay(), weft.ErrInvalid, "batch")
			refused(t, errorOf(graph.Profile()), weft.ErrInvalid, "batch")
		}
		equal(t, b.read(count), 0) // a refused replay runs nothing, not even the ops before the wrong one
		must(t, batch.Set(recorded))
		must(t, graph.Replay())
		equal(t, b.read(count), 1)
	})
}

func TestProfileReplaysOnce(t *testing.T) {
	eachBackend(t, func(t *testing.T, b *bench) {
		x, ids := b.floats(1, 1, 2), b.ids(9)
		timings, err := b.record(func(o *weft.Ops) error { return errors.Join(o.Add(x, x, x), o.Argmax(ids, x)) }).Profile()
		must(t, err)
		equal(t, b.read(x), 2, 4)
		equal(t, b.readIDs(ids), 1)
		if len(timings) < 2 || timings[0].Name == "" || timings[0].Name == timings[1].Name || timings[0].Duration < 0 {
			t.Errorf("got %v", timings)
		}
	})
}

func TestReadbackKeepsItsMoment(t *testing.T) {
	eachBackend(t, func(t *testing.T, b *bench) {
		ids, first, second := b.ids(7, 8), b.readback(4), b.readback(4)
		wait := func(r *weft.Readback) []int32 {
			got, err := r.Wait()
			must(t, err)
			return got
		}
		must(t, first.Start(ids))
		must(t, b.Argmax(ids, b.floats(2, 0, 1, 1, 0)))
		must(t, second.Start(b.ids(1, 2, 3)))
		must(t, second.Start(ids))
		must(t, ids.Close())
		equal(t, wait(second), 1, 0)
		equal(t, wait(first), 7, 8)
		refused(t, errorOf(first.Wait()), weft.ErrInvalid, "Start")
		refused(t, first.Start(ids), weft.ErrClosed, "ids")
	})
}

func TestStepAllocatesNothing(t *testing.T) {
	eachBackend(t, func(t *testing.T, b *bench) {
		if b.backend == "ref" {
			t.Skip("the reference backend is never optimised")
		}
		const width = 32
		ids, table := b.ids(1), b.weight(width, make([]float32, width*width)...)
		x, y, norm := b.zeros(weft.F32, 1, width), b.zeros(weft.F32, 1, width), weft.Norm{Weight: b.zeros(weft.F32, 1, width), Eps: 1}
		spans, draws := []weft.Span{span(0, 1, 0)}, []weft.Draw{{Temperature: 1, TopK: 9, TopP: 0.5}}
		cache, batch, sampler, readback := b.cache(1, 1, width), b.batch(spans...), b.sampler(1), b.readback(1)
		graph := b.record(func(o *weft.Ops) error {
			return errors.Join(o.Embed(x, ids, table, weft.EmbedOptions{}), o.Attention(y, x, x, x, cache, batch, weft.AttentionOptions{}),
				o.MatMul(x, y, table, weft.MatMulOptions{Norm: norm, Gate: table, Residual: x}), o.Sample(ids, x, sampler))
		})
		tokens := []int32{3}
		allocations := testing.AllocsPerRun(10, func() {
			must(t, errors.Join(ids.WriteInts(tokens), batch.Set(spans), sampler.Set(draws), graph.Replay(), readback.Start(ids), errorOf(readback.Wait())))
		})
		equal(t, []float64{allocations}, 0)
	})
}
