// Package cluster runs one model on several ranks: it brings them together, sends them each step, and watches over them.
//
// Rank 0 is the leader, which has the scheduler. Every other rank is a worker, in the leader's process or in another. A worker
// has two connections to the leader: one for the messages of this file, and a link for its weft.Group.
//
//	worker                                  leader
//	proves the key (key.go), says Hello  →  checks the build and the model
//	                                     ←  Terms, or a refusal
//	both join the weft.Group
//	reports its Room                     →  refuses a model that would not fit
//	loads its share                      ←  Load
//	reports its Room                     →  sizes the cache and the steps
//	allocates those                      ←  Start
//	reports its Room                     →  takes requests
//	runs it                              ←  each step
//
// The first fault of any rank ends the whole group, since the others hold a share of every sequence's state.
package cluster

import (
	"fmt"
	"time"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/printable"
	"github.com/weft/weft/llm/internal/engine"
)

// Hello is who a worker is.
type Hello struct {
	Rank, Ranks int
	Build       Build
	Backend     string
	Model       string // its fingerprint
	ModelName   string // for messages
}

// Terms are the leader's options that every rank must follow.
type Terms struct {
	Timeout time.Duration // see watch.go

	BatchInvariant, FP8Cache, NoFP8Products bool
	Pooling                                 string
}

// verdict answers a Hello.
type verdict struct {
	Refusal string
	Terms   Terms
}

// Room is a rank's memory, by which the leader sizes the model.
type Room struct {
	Rank        string // the leader fills this in with what it calls the rank
	Device      weft.Info
	WeightBytes int64
}

// Start is the size of a model's working space: Limits if it generates, and otherwise the most that a step has.
type Start struct {
	Limits      engine.Limits
	Rows, Texts int
}

// step is one step of a model: a Plan if it generates, and otherwise the length of each text.
type step struct {
	Turn     int
	Profiled bool
	Plan     *engine.Plan
	Lengths  []int
}

// order is a message from the leader. The zero order is a heartbeat.
type order struct {
	Load  bool
	Start *Start
	Step  *step

	End     bool
	Failure string // why, unless the model was closed
}

// report is a message from a worker.
type report struct {
	Room     *Room
	Failure  string
	Progress int64 // in a heartbeat: two for each step that it has launched, and one for a step that it is launching
}

// failure is why a group has ended, or could not start. Like a fault of one device, it leaves nothing to do but close.
type failure string

func (f failure) Error() string { return string(f) }
func (failure) Unwrap() error   { return weft.ErrDevice }

// failuref makes a failure, which may quote another machine.
func failuref(format string, args ...any) error {
	return failure(printable.Text(fmt.Sprintf(format, args...)))
}
