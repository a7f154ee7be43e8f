package engine

import (
	"time"

	"github.com/weft/weft"
	"github.com/weft/weft/llm/internal/nn"
	"github.com/weft/weft/llm/internal/state"
)

// Limits sizes an engine.
type Limits struct {
	Context    int   // the most positions of a sequence
	CacheBytes int64 // of pages: enough for one sequence of that length, at least
	Slots      int   // of recurrent state, if the model has any: at least Batch. Those that no sequence owns keep snapshots
	Retain     int   // see state.NewStore

	Batch int // sequences that run at once
	Queue int // sequences accepted beyond those

	Chunk       int // rows of a step in which nobody is decoding
	SharedChunk int // rows of a step that others wait on for their next token
	LogitRows   int // rows of a step that may have logits: at least Batch

	// Tile, unless 0, is the rows that the device multiplies at once. A step that is full has a multiple of it.
	Tile int

	// ShortContext, unless 0, is the length past which a model computes all of a sequence in another way, as with LongRoPE.
	ShortContext int

	// SlowMask, unless 0, is the longest that a mask may take without its sequence being set apart: see guide.go.
	SlowMask time.Duration

	// RunAhead queues a step before the ids of the last are read, for a device that works on its own.
	RunAhead bool

	// BatchInvariant gives a request the same bits however it is scheduled. The device must have been opened so too.
	BatchInvariant bool

	Spare Spare
}

// leastPromptRows is a page for the earliest prompt, and one for a short one.
const leastPromptRows = 2 * weft.PageSize

// stepRows returns the most rows of a step in which that many sequences are decoding.
func (l Limits) stepRows(decoding int) int {
	rows := max(l.Chunk, l.Batch)
	if decoding > 0 {
		rows = max(l.SharedChunk, decoding+l.SharedChunk/2, l.Batch)
	}
	if l.BatchInvariant {
		rows = max(rows, l.Batch+leastPromptRows)
	}
	return roundUp(rows, max(l.Tile, 1))
}

// spreadRows returns the rows to which a step is filled from a backlog of prompts, if it has some already and may have most.
//
// The device multiplies a step's last tile whole, however few of its rows are used. So a batch of more than one tile takes
// only a part of a short backlog, and enough more to fill that tile. The rest then fills the last tiles of the next steps.
func (l Limits) spreadRows(rows, backlog, most int) int {
	const parts = 3
	if l.Tile == 0 || rows <= l.Tile || rows+backlog >= most {
		return most
	}
	return min(roundUp(rows+max(backlog/parts, leastPromptRows), l.Tile), most)
}

// logitRows returns the most wanted rows of a step.
func (l Limits) logitRows() int {
	if l.BatchInvariant {
		return max(l.LogitRows, l.Batch+weft.PageSize) // a prompt that is scored needs a page of them at once
	}
	return l.LogitRows
}

// wholePieces rounds rows up to a number at which a prompt can be cut.
func (l Limits) wholePieces(rows int) int {
	if l.BatchInvariant {
		return roundUp(rows, weft.PageSize)
	}
	return rows
}

func roundUp(n, multiple int) int { return (n + multiple - 1) / multiple * multiple }

// isLong reports whether a sequence counts as long once it has that many tokens.
func (l Limits) isLong(seq *Sequence, tokens int) bool {
	return l.ShortContext > 0 && max(tokens, seq.request.ScoreLength) > l.ShortContext
}

// Layout divides the cache that the limits allow.
func (l Limits) Layout(costs state.Costs) state.Layout {
	return costs.Layout(l.CacheBytes, l.Context, l.Slots)
}

// StepSize returns the most that a step can have.
func (l Limits) StepSize() nn.Size {
	return nn.Size{
		Rows:      max(l.stepRows(0), l.stepRows(l.Batch), l.logitRows()),
		Wanted:    l.logitRows(),
		Sequences: l.Batch,
		Context:   l.Context,
	}
}
