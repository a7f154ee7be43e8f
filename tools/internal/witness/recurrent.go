package witness

import (
	"fmt"
	"slices"

	"github.com/weft/weft"
)

// recurrentOp is a ShortConv or a DeltaNet of some shape.
type recurrentOp interface {
	fmt.Stringer
	draw(*trial) recurrentLayer
}

// recurrentLayer is a recurrentOp with its constants.
type recurrentLayer struct {
	width, stateValues int // of the output, and of a state
	inputs             []recurrentInput
	call               func(o *weft.Ops, out *weft.Tensor, inputs []*weft.Tensor, state weft.Recurrence) error
	// oracle takes a state of its own, which starts as zeros, through one row of each input.
	oracle func(out []float32, inputs [][]float32, state []float32)
}

type recurrentInput struct {
	width int
	sigma float64
	edit  func(row []float32) // optional: it changes each row that is drawn
}

func (in recurrentInput) draw(t *trial, rows int) []float32 {
	values := t.normal(rows*in.width, in.sigma)
	if in.edit != nil {
		for row := range slices.Chunk(values, in.width) {
			in.edit(row)
		}
	}
	return values
}

// A schedule has a row for each call of an op, which says how many rows each sequence adds. With 0 it sits the call out.
type schedule [][]int

// tenant is the sequence in a slot, as the case knows it between calls.
type tenant struct {
	slot, position int
	oracle         []float32
}

// recurrence is a case in progress. Its states start as NaN, and no two sequences have neighbouring slots.
type recurrence struct {
	*trial
	layer     recurrentLayer
	states    *buffer
	sequences []*tenant
}

// recurrentCall holds the arguments of one call.
type recurrentCall struct {
	out    *buffer
	inputs []*weft.Tensor
	state  weft.Recurrence
}

func (t *trial) recurrence(op recurrentOp, sequences int) *recurrence {
	r := &recurrence{trial: t, layer: op.draw(t)}
	r.states = t.output(2*sequences, r.layer.stateValues)
	for _, place := range t.rand.Perm(sequences) {
		r.sequences = append(r.sequences, &tenant{slot: 2 * place, oracle: make([]float32, r.layer.stateValues)})
	}
	return r
}

func (l recurrentLayer) ops(c recurrentCall) func(*weft.Ops) error {
	return func(o *weft.Ops) error { return l.call(o, c.out.Tensor, c.inputs, c.state) }
}

// rowsAt is a span for an op that reads no pages.
func rowsAt(start, rows int) weft.Span {
	return weft.Span{Start: start, Rows: rows, Pages: make([]int32, (start+rows+weft.PageSize-1)/weft.PageSize)}
}

// recurrentStep is the contents of one call, and its right result.
type recurrentStep struct {
	spans  []weft.Span
	slots  []int32
	inputs [][]float32
	want   []float32
}

// addSpan gives a sequence its next rows.
func (s *recurrentStep) addSpan(seq *tenant, rows int) {
	s.spans, s.slots = append(s.spans, rowsAt(seq.position, rows)), append(s.slots, int32(seq.slot))
	seq.position += rows
}

// advance draws the rows that each sequence adds, and takes the oracle through them.
func (r *recurrence) advance(rows []int) recurrentStep {
	var s recurrentStep
	var owners []*tenant // of each row
	for i, seq := range r.sequences {
		if rows[i] > 0 {
			s.addSpan(seq, rows[i])
			owners = append(owners, slices.Repeat([]*tenant{seq}, rows[i])...)
		}
	}
	for _, in := range r.layer.inputs {
		s.inputs = append(s.inputs, in.draw(r.trial, len(owners)))
	}
	s.want = make([]float32, len(owners)*r.layer.width)
	for row, seq := range owners {
		var inputs [][]float32
		for i, in := range r.layer.inputs {
			inputs = append(inputs, run(s.inputs[i], row, in.width))
		}
		r.layer.oracle(run(s.want, row, r.layer.width), inputs, seq.oracle)
	}
	return s
}

// verify runs a call. It judges the output, and requires that the slots which the call does not name stay as they were.
func (r *recurrence) verify(number int, s recurrentStep, out *buffer, call func()) {
	before := r.states.inside(r.states.words)
	call()
	r.compare(fmt.Sprint("out of call ", number), out.floats(), s.want, out.cols)
	for slot := range r.states.rows {
		if cols := r.states.cols; !slices.Contains(s.slots, int32(slot)) {
			r.sameBits(fmt.Sprint("idle slot ", slot), run(r.states.inside(r.states.words), slot, cols), run(before, slot, cols), cols)
		}
	}
}

// call verifies a step on tensors of its own, and returns its output.
func (r *recurrence) call(number int, s recurrentStep) []float32 {
	c := recurrentCall{out: r.output(len(s.want)/r.layer.width, r.layer.width)}
	c.state = weft.Recurrence{Batch: r.batch(s.spans...), States: r.states.Tensor, Slots: r.ints(len(s.slots), 1, s.slots)}
	for i, in := range r.layer.inputs {
		c.inputs = append(c.inputs, r.input(c.out.rows, in.width, s.inputs[i]))
	}
	r.verify(number, s, c.out, func() { r.run(r.layer.ops(c)) })
	return c.out.floats()
}

func (r *recurrence) stateOf(seq *tenant) []float32 {
	return run(r.states.floats(), seq.slot, r.states.cols)
}

// move copies a sequence's state to the free slot beside it, where it then goes on.
func (r *recurrence) move(seq *tenant) {
	state := r.stateOf(seq)
	seq.slot ^= 1
	copy(r.stateOf(seq), state)
	r.must(r.states.write())
}

// recurrentCase makes the calls of a schedule. After each, the first sequence moves to another slot.
func recurrentCase(op recurrentOp, name string, calls schedule, tier tier) testCase {
	return testCase{fmt.Sprintf("%v,%s", op, name), tier, func(t *trial) {
		r := t.recurrence(op, len(calls[0]))
		for number, rows := range calls {
			r.call(number, r.advance(rows))
			r.move(r.sequences[0])
		}
	}}
}

// noisyCall makes the arguments of a call with random inputs. Its batch is empty, and its slots are zeros.
func (t *trial) noisyCall(layer recurrentLayer, states *weft.Tensor, limits weft.BatchLimits) recurrentCall {
	batch, err := t.dev.NewBatch(limits)
	t.own(batch, err)
	c := recurrentCall{out: t.output(limits.Rows, layer.width)}
	c.state = weft.Recurrence{Batch: batch, States: states, Slots: t.tensor(weft.I32, limits.Spans, 1)}
	for _, in := range layer.inputs {
		c.inputs = append(c.inputs, t.noise(weft.F32, limits.Rows, in.width))
	}
	return c
}

func (t *trial) fill(c recurrentCall, s recurrentStep) {
	t.must(c.state.Batch.Set(s.spans))
	t.must(c.state.Slots.WriteInts(s.slots))
	for i, values := range s.inputs {
		t.must(c.inputs[i].WriteFloats(values))
	}
}

// replayedRecurrence records one call, and replays it with other slots, starts and lengths, in another order.
func replayedRecurrence(op recurrentOp, tier tier) testCase {
	calls := schedule{{1, 2, 5, 0}, {0, 3, 1, 4}, {5, 0, 2, 1}, {4, 1, 0, 3}}
	return testCase{fmt.Sprintf("%v,replayed", op), tier, func(t *trial) {
		r := t.recurrence(op, len(calls[0]))
		c := t.noisyCall(r.layer, r.states.Tensor, weft.BatchLimits{Spans: 3, Rows: 8, Pages: 3})
		var graph *weft.Graph
		for number, rows := range calls {
			s := r.advance(rows)
			t.fill(c, s)
			if graph == nil {
				graph = t.record(r.layer.ops(c))
			}
			r.verify(number, s, c.out, func() {
				t.must(graph.Replay())
				c.out.words, r.states.words = t.readChecked(c.out), t.readChecked(r.states)
			})
		}
	}}
}

// farRecurrence keeps its states at the end of a tensor of more than 2³² values.
func farRecurrence(op recurrentOp) testCase {
	return testCase{fmt.Sprintf("far/%v", op), far, func(t *trial) {
		r := t.recurrence(op, 2)
		first := 1<<32/r.layer.stateValues + 1
		states := t.tensor(weft.F32, first+r.states.rows, r.layer.stateValues)
		for _, seq := range r.sequences {
			seq.slot += first
		}
		c := t.noisyCall(r.layer, states, weft.BatchLimits{Spans: 2, Rows: 3, Pages: 2})
		for _, rows := range (schedule{{1, 2}, {2, 1}}) {
			s := r.advance(rows)
			t.fill(c, s)
			t.must(r.layer.ops(c)(&t.dev.Ops))
			t.compare("out", t.read(c.out.Tensor), s.want, c.out.cols)
		}
		for _, seq := range r.sequences {
			t.requireComputed("the state", t.read(t.slice(states, seq.slot, seq.slot+1)), r.layer.stateValues)
		}
	}}
}

// strayRecurrence gives each stray slot a span of so many rows. The slot that is in range gets one row.
func strayRecurrence(op recurrentOp, rows int) testCase {
	return strayCase(fmt.Sprintf(",%v,rows=%d", op, rows), func(t *trial, slots *weft.Tensor) {
		// Slots that were all zeros would be refused too, for being the same.
		computed := make([]int32, len(strays))
		t.must(slots.ReadInts(computed))
		t.compareInts("slots", computed, strays)

		layer := op.draw(t)
		states := t.output(strayLimit, layer.stateValues)
		c := t.noisyCall(layer, states.Tensor, weft.BatchLimits{Spans: 3, Rows: 2*rows + 1, Pages: 3})
		c.state.Slots = slots
		t.must(c.state.Batch.Set([]weft.Span{rowsAt(9, rows), rowsAt(9, rows), rowsAt(0, 1)}))
		if t.runsOnStrays(layer.ops(c)) {
			t.requireStrayRows(c.out)
			others := as[uint32](states.floats()[:(strayLimit-1)*states.cols])
			t.require(slices.Min(others) == poison && slices.Max(others) == poison, "a slot that no span names was written")
		}
	})
}

// recurrentBench times sequences that each add rows. The states take turns, as those of a model's layers do.
func recurrentBench(op recurrentOp, sequences, rows int) benchmark {
	return benchmark{fmt.Sprintf("%v/sequences=%d,rows=%d", op, sequences, rows), func(t *trial) workload {
		layer := op.draw(t)
		stateBytes, rowValues := 4*int64(sequences)*int64(layer.stateValues), layer.width
		for _, in := range layer.inputs {
			rowValues += in.width
		}
		work := workload{bytes: 2*stateBytes + 4*int64(sequences*rows*rowValues), copies: t.copies(stateBytes)}
		if rows > 1 {
			work.copies = 1 // the state is a small part of what a prompt reads
		}
		step := recurrentStep{spans: slices.Repeat([]weft.Span{rowsAt(128, rows)}, sequences)}
		for slot := range int32(sequences) {
			step.slots = append(step.slots, slot)
		}
		states := t.tensor(weft.F32, work.copies*sequences, layer.stateValues)
		c := t.noisyCall(layer, states, weft.BatchLimits{Spans: sequences, Rows: sequences * rows, Pages: sequences * len(step.spans[0].Pages)})
		t.fill(c, step)
		work.call = func(o *weft.Ops, copy int) error {
			c.state.States = t.slice(states, copy*sequences, (copy+1)*sequences)
			return layer.ops(c)(o)
		}
		return work
	}}
}
