package engine

import (
	"slices"

	"github.com/weft/weft"
	"github.com/weft/weft/llm/internal/state"
)

const (
	// stride is the steps from one point of a forecast to the next. In that time every other sequence starts a new block.
	stride = weft.PageSize / 2
	// A batch of fewer than leastForecast sequences looks only one stride ahead. Its steps are bound by reading the weights,
	// so one more sequence gains more than it costs to compute one again.
	leastForecast = 16
)

// forecast works out how many pages a newcomer must leave, so that it is not preempted and computed again as the running
// sequences grow. Each is taken to go on until its answer is as long as recent ones were, or to its MaxTokens if that is sooner,
// and for one stride at least. Then its pages come free.
type forecast struct {
	usualAnswer int      // a running mean
	ends        []ending // working space: for each stride
}

// ending is some sequences that end in the same stride.
type ending struct {
	sequences, blocks int
	early             int // how many start a block in the odd strides; the others do in the even ones
}

// learn takes the length of an answer that has ended.
func (f *forecast) learn(tokens int) {
	const memory = 8 // answers
	f.usualAnswer += (tokens - f.usualAnswer) / memory
}

// margin returns the blocks that must still be available once a newcomer has joined.
func (f *forecast) margin(running []*Sequence, newcomer *Sequence) state.Margin {
	if half := len(running) / 2; len(running) < leastForecast {
		return state.Margin{Full: half, Window: half}
	}
	strides := f.usualAnswer/stride + 1
	f.ends = slices.Grow(f.ends[:0], strides)[:strides]
	clear(f.ends)
	f.add(newcomer)
	for _, seq := range running {
		f.add(seq)
	}
	growing, early, freed := len(running)+1, 0, 0
	for _, end := range f.ends {
		early += end.early
	}
	soon := max(early, len(running)/2)
	peak := soon
	for i, end := range f.ends[:strides-1] {
		growing, early, freed = growing-end.sequences, early-end.early, freed+end.blocks
		passed := i + 2 // strides
		peak = max(peak, passed/2*growing+passed%2*early-freed)
	}
	return state.Margin{Full: peak, Window: soon}
}

func (f *forecast) add(seq *Sequence) {
	steps := min(f.usualAnswer-seq.generated(), seq.maxLength()-seq.length())
	end := &f.ends[max(steps-1, 0)/stride]
	end.sequences++
	blocks := state.BlocksFor(seq.length())
	end.blocks += blocks
	end.early += state.BlocksFor(seq.length()+stride) - blocks
}
