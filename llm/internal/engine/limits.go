package engine

import (
	"time"

	"github.com/weft/weft/llm/internal/nn"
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

	// ShortContext, unless 0, is the length past which a model computes all of a sequence in another way, as with LongRoPE.
	ShortContext int

	// SlowMask, unless 0, is the longest that a mask may take without its sequence being set apart: see guide.go.
	SlowMask time.Duration

	// RunAhead queues a step before the ids of the last are read, for a device that works on its own.
	RunAhead bool
}

// stepRows returns the most rows of a step in which that many sequences are decoding.
func (l Limits) stepRows(decoding int) int {
	if decoding == 0 {
		return max(l.Chunk, l.Batch)
	}
	return max(l.SharedChunk, decoding+l.SharedChunk/2, l.Batch)
}

// isLong reports whether a sequence counts as long once it has that many tokens.
func (l Limits) isLong(seq *Sequence, tokens int) bool {
	return l.ShortContext > 0 && max(tokens, seq.request.ScoreLength) > l.ShortContext
}

// StepSize returns the most that a step can have.
func (l Limits) StepSize() nn.Size {
	return nn.Size{
		Rows:      max(l.stepRows(0), l.stepRows(l.Batch)),
		Wanted:    l.LogitRows,
		Sequences: l.Batch,
		Context:   l.Context,
	}
}
