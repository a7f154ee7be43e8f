// Package nn holds the blocks that families compose, and the means to run them.
//
// A network is built once, with a Builder: each block loads its weights, and declares the buffers that it works in and
// the state that it keeps for a sequence. A Workspace allocates what was declared. A Pass views the workspace at the size
// of one step, and the blocks queue their ops on it.
//
// A network that embeds or reranks is pooled. It runs in a TextSpace, and its logits are a vector or a score for each text.
package nn

import (
	"github.com/weft/weft"
	"github.com/weft/weft/llm/internal/checkpoint"
	"github.com/weft/weft/llm/internal/config"
	"github.com/weft/weft/llm/internal/state"
)

// Network is a forward pass.
type Network interface {
	// Body takes the pass's tokens through the layers. It leaves the final state of the wanted rows in Residual.
	Body(p *Pass)
	// Head turns those final states into logits.
	Head(p *Pass, logits *weft.Tensor)
}

// Model is a network and what it needs in order to run.
type Model struct {
	Network
	Needs Needs
}

// Buffer names a float32 matrix of working space, which has a row for each token of a step.
type Buffer int

// Residual is the residual stream, which every network has.
const Residual Buffer = 0

// Cache names the keys and values that one attention layer keeps.
type Cache int

// Slot names the values that one recurrent layer keeps.
type Slot int

// Needs is what a network's blocks have declared.
type Needs struct {
	Share  checkpoint.Share // of the model, which all the rest describes
	Vocab  int              // the width of the logits
	State  state.Needs
	Routed Routed
	// ShortContext, unless 0, is the length past which a sequence is long to LongRoPE.
	ShortContext int
	// Positions, unless 0, is how many the network has embeddings for.
	Positions int

	buffers []buffer
	scratch scratch
	// ownLogits is the width of the logits that a share computes before they are gathered; 0 if none are.
	ownLogits int
	// reordered is the width of all the copies that ops make of their inputs, for weights with act-order.
	reordered int

	pooling    config.Pooling
	tokenTypes int // that an encoder tells apart
}

type buffer struct {
	name  string
	width int
	// carried is set if the buffer's contents are still needed after Pass.Narrow, which copies the wanted rows.
	carried bool
	// perText is set if it comes after the pooling, and so has a row for each text.
	perText bool
}

func (b buffer) height(rows, texts int) int {
	if b.perText {
		return texts
	}
	return rows
}

// Width returns the width of the residual stream.
func (n *Needs) Width() int { return n.buffers[Residual].width }

// Size is the most that a step can have.
type Size struct {
	Rows      int // tokens
	Wanted    int // rows whose logits are computed
	Sequences int
	Context   int // positions of one sequence
}

// WorkBytes returns the device memory that a Workspace takes beside its caches and slots, and the copies for act-order.
func (n *Needs) WorkBytes(size Size) int64 {
	values := int64(size.Wanted) * int64(n.Vocab+n.ownLogits)
	values += 2 * int64(size.Rows) * int64(n.reordered) // the device keeps one for each power of two of rows
	for _, b := range n.buffers {
		values += int64(b.height(size.Rows, size.Wanted)) * int64(b.width)
		if b.carried {
			values += int64(size.Wanted) * int64(b.width)
		}
	}
	return 4 * values
}
