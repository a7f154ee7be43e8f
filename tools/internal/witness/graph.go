package witness

import (
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/weft/weft"
	"github.com/weft/weft/cpuref"
)

var (
	_ = register(Witness{Name: "replay", Family: FamilyGraph, cases: replayCases})
	_ = register(Witness{Name: "dependent-launch", Family: FamilyGraph, cases: dependentLaunchCases})
	_ = register(Witness{Name: "two-devices", Family: FamilyGraph, cases: twoDeviceCases})
	_ = register(Witness{Name: "transfer", Family: FamilyTransfer, cases: transferCases})
)

// medium is wide enough to fill a GPU, and quick to make.
var medium = llama{name: "medium", hidden: 2048, ffn: 4096, heads: 16, kvHeads: 4, headDim: 128, vocab: 32001}

func replayCases() (cases []testCase) {
	add := func(tier tier, m llama, sequences, rows int, positions ...int) {
		name := fmt.Sprintf("%s/sequences=%d,rows=%d,up-to=%d", m.name, sequences, rows, slices.Max(positions))
		cases = append(cases, testCase{name, tier, func(t *trial) {
			checkReplay(t, t.newStack(m, 2, sequences, slices.Max(positions)+rows).step(rows), positions)
		}})
	}
	add(quick, tiny, 1, 1, 0, 63, 64, 530, 7)
	add(small, tiny, 3, 1, 0, 128, 300)
	add(small, tiny, 2, 9, 0, 120)
	add(large, medium, 1, 1, 0, 255, 256, 3000, 20_000, 64)
	add(large, medium, 24, 1, 3, 700)
	add(large, medium, 1, 200, 0, 1500)
	return append(cases, testCase{"profiled", quick, checkProfiled})
}

// checkProfiled replays an op for a profile, in which kernels also note when they start.
func checkProfiled(t *trial) {
	const cols = 5
	want := t.normal(cols, 1)
	x := t.plain(1, cols, want)
	timings, err := t.record(func(o *weft.Ops) error { return o.Add(x, x, x) }).Profile()
	t.must(err)
	t.require(len(timings) == 1 && timings[0].Duration >= 0, "one op gave the profile %v", timings)
	cpuref.Scale(want, 2)
	t.compare("x", t.read(x), want, cols)
}

// checkReplay records a step at the first position, and takes that one graph through the rest.
func checkReplay(t *trial, s *step, positions []int) {
	t.must(s.batch.Set(s.spans(positions[0])))
	graph := t.record(s.forward)
	for _, position := range positions {
		for _, pages := range s.tables {
			t.rand.Shuffle(len(pages), func(i, j int) { pages[i], pages[j] = pages[j], pages[i] })
		}
		t.must(s.batch.Set(s.spans(position)))
		s.randomDraws()
		ids := t.indices(s.rows*len(s.tables), s.vocab)

		// The replay goes first, so that it cannot lean on keys that the direct launch stored.
		t.must(s.ids.WriteInts(ids))
		t.must(graph.Replay())
		replayed, replayedIDs := t.read(s.logits), s.readIDs()
		t.must(s.ids.WriteInts(ids))
		t.must(s.forward(&t.dev.Ops))

		name := fmt.Sprint("logits at position ", position)
		t.requireComputed(name, replayed, s.vocab)
		t.sameBits(name+", launched directly after a replay", as[uint32](t.read(s.logits)), as[uint32](replayed), s.vocab)
		t.compareInts("ids", replayedIDs, s.readIDs())
	}
}

// another opens a second device like t's, with more switches set. It closes when the case ends.
func (t *trial) another(env map[string]string) *weft.Device {
	all := map[string]string{}
	maps.Copy(all, t.target.env)
	maps.Copy(all, env)
	dev, err := t.target.variant(t.target.Variant, all).open()
	t.own(dev, err)
	return dev
}

// logitsOn runs the same generation, from the same seed, on whatever device it is given.
func (t *trial) logitsOn(dev *weft.Device, generate func(*trial) []float32) (logits []float32, err error) {
	err = newTrial(t.target, dev, "", "").attempt(func(inner *trial) {
		logits = generate(inner)
		inner.checks++
	})
	return logits, err
}

func dependentLaunchCases() (cases []testCase) {
	add := func(m llama, layers, sequences, rows, steps int) {
		name := fmt.Sprintf("%s/layers=%d,sequences=%d,rows=%d,steps=%d", m.name, layers, sequences, rows, steps)
		cases = append(cases, testCase{name, huge, func(t *trial) {
			generate := func(t *trial) []float32 {
				return t.newStack(m, layers, sequences, 250+steps*rows).step(rows).generate(250, steps)
			}
			on, err := t.logitsOn(t.another(map[string]string{envPDL: "1"}), generate)
			t.must(err)
			off, err := t.logitsOn(t.another(map[string]string{envPDL: "0"}), generate)
			t.must(err)
			t.requireComputed("logits", off, m.vocab)
			t.sameBits("logits with dependent launch, after those without", as[uint32](on), as[uint32](off), m.vocab)
		}})
	}
	// Tiny kernels leave room for the most overlap, and wide ones for the longest.
	add(tiny, 16, 1, 1, 200)
	add(tiny, 8, 20, 1, 50)
	add(medium, 3, 2, 1, 100)
	add(medium, 2, 1, 150, 4)
	return cases
}

func twoDeviceCases() []testCase {
	return []testCase{
		{"goroutines=4,steps=2", small, func(t *trial) { checkTwoDevices(t, 4, 2) }},
		{"goroutines=16,steps=40", large, func(t *trial) { checkTwoDevices(t, 16, 40) }},
	}
}

// checkTwoDevices has goroutines load, record, replay and free models on two devices at once.
// Each must get the bits that one gets alone.
func checkTwoDevices(t *trial, goroutines, steps int) {
	generate := func(t *trial) []float32 { return t.newStack(tiny, 1, 1, 20+steps).step(1).generate(20, steps) }
	alone, err := t.logitsOn(t.dev, generate)
	t.must(err)
	t.requireComputed("logits", alone, tiny.vocab)

	devices := []*weft.Device{t.dev, t.another(nil)}
	results, errs := make([][]float32, goroutines), make([]error, goroutines)
	var all sync.WaitGroup
	for i := range goroutines {
		all.Go(func() { results[i], errs[i] = t.logitsOn(devices[i%2], generate) })
	}
	all.Wait()
	for i, logits := range results {
		t.must(errs[i])
		t.sameBits(fmt.Sprint("logits of goroutine ", i), as[uint32](logits), as[uint32](alone), tiny.vocab)
	}
}

func transferCases() []testCase {
	return []testCase{
		{"tiny/sequences=1", quick, func(t *trial) { checkTransfer(t, tiny, 1) }},
		{"tiny/sequences=3", small, func(t *trial) { checkTransfer(t, tiny, 3) }},
		{"medium/sequences=32", large, func(t *trial) { checkTransfer(t, medium, 32) }},
	}
}

func (t *trial) stats(dev *weft.Device) weft.Stats {
	stats, err := dev.Stats()
	t.must(err)
	return stats
}

// checkTransfer counts what decode steps cost: a replay each, the page tables and draws going in,
// and the ids coming out.
func checkTransfer(t *trial, m llama, sequences int) {
	const from, steps, mostBytesIn = 62, 3, 512 // for each sequence, in a step
	s := t.newStack(m, 1, sequences, from+steps).step(1)
	graph := t.record(s.forward)
	readback, err := t.dev.NewReadback(sequences)
	t.own(readback, err)

	var ids []int32
	before := t.stats(t.dev)
	for i := range steps {
		t.must(s.batch.Set(s.spans(from + i)))
		s.randomDraws()
		t.must(graph.Replay())
		t.must(readback.Start(s.ids))
		ids, err = readback.Wait()
		t.must(err)
	}
	after := t.stats(t.dev)
	t.requireSteps(before, after, steps, sequences)
	in := after.BytesWritten - before.BytesWritten
	t.require(in > 0 && in <= int64(steps*sequences*mostBytesIn), "%d steps of %d sequences wrote %d bytes", steps, sequences, in)
	t.require(after.MemoryInUse == before.MemoryInUse, "memory in use went from %d to %d bytes", before.MemoryInUse, after.MemoryInUse)
	t.compareInts("ids from the readback", ids, s.readIDs())

	// The counters must be able to move, or the zeros above show nothing.
	t.must(s.forward(&t.dev.Ops))
	t.requireComputed("logits", t.read(s.logits), m.vocab)
	direct := t.stats(t.dev)
	t.require(direct.BytesRead-after.BytesRead >= int64(4*sequences*m.vocab), "reading the logits was not counted")
	t.require(direct.Launches > after.Launches || t.target.Info.Backend != "cuda", "direct launches were not counted")
}

// requireSteps requires that each step was one replay and brought back its ids alone.
func (t *trial) requireSteps(before, after weft.Stats, steps, sequences int) {
	replays, launches, read := after.Replays-before.Replays, after.Launches-before.Launches, after.BytesRead-before.BytesRead
	t.require(replays == int64(steps) && launches == 0, "%d steps took %d replays and %d direct launches", steps, replays, launches)
	t.require(read == int64(4*steps*sequences), "%d steps of %d sequences read %d bytes; their ids are %d", steps, sequences, read, 4*steps*sequences)
}
