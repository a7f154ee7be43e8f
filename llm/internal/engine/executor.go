package engine

import (
	"github.com/weft/weft"
	"github.com/weft/weft/llm/internal/state"
)

// Plan is one step as the scheduler has decided it. It is plain numbers and belongs to no device, so that any number of
// executors can run the same one.
type Plan struct {
	// Turn is 0 or 1. Two steps can be under way at once, and they differ in this.
	Turn int

	Spans  []state.Span
	Ahead  []int32 // the first rows have the ids that the step before draws from these of its wanted rows
	Tokens []int32 // one for each of the other rows

	// The wanted rows are those that get logits: Picks, and then one for each final state in Recalled.
	Picks    []int32
	Recalled []float32   // from earlier steps
	Draws    []weft.Draw // how to draw an id from each wanted row
	Keep     []int32     // the wanted rows whose final states come back

	// Steered says that the ids are drawn only by Executor.Draw, by when Steering has been filled in.
	Steered  bool
	Steering Steering

	// Logprobs has each id scored, with the Top likeliest beside it.
	Logprobs bool
	Top      int
	Given    []Given

	// Copies are made first.
	Copies state.Copies
}

// Steering is how a step's logits are changed before ids are drawn from them: the contents of weft.AdjustOptions.
type Steering struct {
	Edits    []float32
	EditEnds []int32
	Masks    []uint32
	MaskRows []int32
}

// Given is some tokens of a prompt. They are scored in place of the ids that the wanted rows from Row on draw.
type Given struct {
	Row int
	IDs []int32
}

// Drawn is the results of a step.
type Drawn struct {
	IDs      []int32   // one for each wanted row
	Logprobs []float32 // 1 + Plan.Top for each, if the plan asks for them
	Top      []int32   // Plan.Top for each
	Finals   []float32 // a state for each of Plan.Keep
}

// ForWorkers returns what the other ranks of a group need of a plan, whose slices it shares. The leader alone reads tokens
// and draws them, so the others learn only how many there are.
func (p *Plan) ForWorkers() *Plan {
	return &Plan{
		Turn: p.Turn, Spans: p.Spans, Tokens: make([]int32, p.rows()),
		Picks: p.Picks, Recalled: p.Recalled, Draws: make([]weft.Draw, p.wanted()),
		Steered: p.Steered, Copies: p.Copies,
	}
}

func (p *Plan) rows() int { return len(p.Ahead) + len(p.Tokens) }

func (p *Plan) wanted() int { return len(p.Draws) }

// isDecode reports whether the step has one row for each sequence, and logits for all of those and no others.
func (p *Plan) isDecode() bool {
	return p.rows() == len(p.Spans) && len(p.Picks) == len(p.Spans) && len(p.Recalled) == 0
}

// Executor runs plans, in the order that it is given them.
type Executor interface {
	// Launch starts a step, and may return before it is done. It is finished with the plan's slices by then.
	Launch(plan *Plan) error
	// Profile is Launch, but waits for the step and says where its time went.
	Profile(plan *Plan) ([]weft.Timing, error)
	// Draw is the second half of a Steered step, which must be the last that was launched.
	Draw(plan *Plan) error
	// Wait returns the results of a step, which are valid until the next Wait of the same turn.
	Wait(plan *Plan) (Drawn, error)

	// Vocabulary returns the number of logits in a row.
	Vocabulary() int
	// Logits returns those of a wanted row of the last step launched, which must not be a row that was steered.
	Logits(row int) ([]float32, error)

	// MemoryInUse returns how many bytes are allocated on the device.
	MemoryInUse() (int64, error)
}
