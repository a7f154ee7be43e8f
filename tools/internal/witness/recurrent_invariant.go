package witness

import (
	"fmt"
	"slices"
)

var (
	_ = register(Witness{Name: "short-conv-invariant", Family: FamilyInvariance, cases: invariantShortConvs})
	_ = register(Witness{Name: "delta-net-invariant", Family: FamilyInvariance, cases: invariantDeltaNets})
)

var (
	// cutPrompts cuts prompts between pages, down to a last piece of two rows, among singles and other prompts.
	cutPrompts = schedule{{1, 64, 0, 3}, {1, 64, 64, 1}, {0, 2, 37, 1}, {1, 1, 1, 0}}
	// cutLongPrompts does so with more blocks than a card runs at once.
	cutLongPrompts = schedule{{64, 1, 512, 9, 128, 192}, {640, 1, 0, 1, 128, 2}, {77, 1, 130, 1, 3, 1}, {1, 1, 1, 1, 1, 1}}
)

func invariantShortConvs() []testCase {
	return []testCase{invariantRecurrence(shortConv{37, 3, true}, cutPrompts, quick), invariantRecurrence(lfm2Conv, cutLongPrompts, large)}
}

func invariantDeltaNets() []testCase {
	oneHead := delta(1, 1, 128, 128, 4)
	return []testCase{
		invariantRecurrence(oneHead, cutPrompts, quick),
		invariantRecurrence(oneHead.with(spikes), cutPrompts, small).withSmallLimits(),
		invariantRecurrence(delta(1, 2, 9, 35, 3), cutPrompts, small),
		invariantRecurrence(delta(4, 12, 128, 128, 4).inCycles(), cutLongPrompts, large),
	}
}

// uncut returns the spans of one sequence, with each run of longer ones joined.
func (s schedule) uncut(sequence int) (spans []int) {
	for _, call := range s {
		switch rows, last := call[sequence], len(spans)-1; {
		case rows > 1 && last >= 0 && spans[last] > 1:
			spans[last] += rows
		case rows > 0:
			spans = append(spans, rows)
		}
	}
	return spans
}

// solo is what a sequence was given and gave back, when it had the calls to itself.
type solo struct {
	inputs     [][]float32
	out, state []float32
}

func (r *recurrence) runSolo(sequence int, spans []int) solo {
	alone := solo{inputs: make([][]float32, len(r.layer.inputs))}
	for number, count := range spans {
		rows := make([]int, len(r.sequences))
		rows[sequence] = count
		s := r.advance(rows)
		alone.out = append(alone.out, r.call(number, s)...)
		for i, values := range s.inputs {
			alone.inputs[i] = append(alone.inputs[i], values...)
		}
	}
	alone.state = slices.Clone(r.stateOf(r.sequences[sequence]))
	return alone
}

// repeat is advance for rows that the sequences have had before. It wants what they gave then.
func (r *recurrence) repeat(solos []solo, rows []int) recurrentStep {
	s := recurrentStep{inputs: make([][]float32, len(r.layer.inputs))}
	for i, seq := range r.sequences {
		if rows[i] == 0 {
			continue
		}
		first, end := seq.position, seq.position+rows[i]
		s.addSpan(seq, rows[i])
		s.want = append(s.want, solos[i].out[first*r.layer.width:end*r.layer.width]...)
		for j, in := range r.layer.inputs {
			s.inputs[j] = append(s.inputs[j], solos[i].inputs[j][first*in.width:end*in.width]...)
		}
	}
	return s
}

// invariantRecurrence runs each sequence alone and uncut, and then all of them as the schedule says, in other slots.
func invariantRecurrence(op recurrentOp, calls schedule, tier tier) testCase {
	return testCase{op.String(), tier, func(t *trial) {
		r := t.recurrence(op, len(calls[0]))
		var solos []solo
		for i, seq := range r.sequences {
			solos = append(solos, r.runSolo(i, calls.uncut(i)))
			seq.slot, seq.position = seq.slot^1, 0
		}
		for number, rows := range calls {
			s := r.repeat(solos, rows)
			t.sameRows(fmt.Sprint("out of shared call ", number), r.call(number, s), s.want, r.layer.width)
		}
		for i, seq := range r.sequences {
			t.sameRows(fmt.Sprint("the state of sequence ", i), r.stateOf(seq), solos[i].state, r.layer.stateValues)
		}
	}}.invariant()
}
