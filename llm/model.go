package llm

import (
	"errors"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/weft/weft"
	"github.com/weft/weft/llm/internal/batcher"
	"github.com/weft/weft/llm/internal/checkpoint"
	"github.com/weft/weft/llm/internal/config"
	"github.com/weft/weft/llm/internal/engine"
	"github.com/weft/weft/llm/internal/grammar"
	"github.com/weft/weft/tokenizer"
)

// Model is a model loaded on a device of its own, or on those of a [Group]. It is safe for concurrent use.
type Model struct {
	files  *checkpoint.Checkpoint
	device *weft.Device // the leader's, if the model is divided
	ranks  ranks
	text   text
	log    *slog.Logger

	// A model that generates has an engine, and any other has a batcher and a head. The one that it has is its scheduler.
	scheduler scheduler
	engine    *engine.Engine
	batcher   *batcher.Batcher
	head      *config.Head
	causal    bool // it has a head, and could generate without it

	info         Info
	deviceInfo   weft.Info
	limits       engine.Limits
	cacheLimited bool // the context is shorter than was wanted, for lack of pages
	stopIDs      []int32
	grammars     func() *grammar.Cache // made at the first call, since it indexes the vocabulary

	scopes  atomic.Uint32
	closing sync.Once
}

// scheduler is the goroutine that runs the requests of all callers.
type scheduler interface {
	Admits(requests int) error
	Stats() engine.Stats
	Err() error
	Abandon(cause error)
	SetProfiler(f func(engine.Profile))
	Close()
}

// newScope returns a part of the prefix cache that no other caller shares.
func (m *Model) newScope() uint32 { return m.scopes.Add(1) | 1<<31 }

// Info describes the model.
func (m *Model) Info() Info {
	info := m.info
	info.WeightTypes = slices.Clone(info.WeightTypes)
	info.LeftOut = slices.Clone(info.LeftOut)
	info.Prompts = maps.Clone(info.Prompts)
	return info
}

// Device describes the model's device, or the leader's of a group, as it was before the model was loaded.
func (m *Model) Device() weft.Info { return m.deviceInfo }

// Tokenizer returns the model's tokenizer, or nil if it has none.
func (m *Model) Tokenizer() *tokenizer.Tokenizer { return m.text.tokenizer }

// Stats returns a snapshot. It does not wait for the step in progress.
func (m *Model) Stats() Stats { return Stats(m.scheduler.Stats()) }

// Health returns nil while the model takes requests, and then an error that matches
// [ErrUnhealthy] or [ErrClosed].
func (m *Model) Health() error { return m.scheduler.Err() }

// StepProfile is where the time of one step of the batch went.
type StepProfile struct {
	Sequences int // requests that took part
	Rows      int // tokens computed: as many as Sequences, unless the step held a piece of a prompt
	Timings   []weft.Timing
}

// SetProfiler has every step timed, by kernel on a GPU and by op on a CPU, which slows it somewhat.
// The batch waits while f runs, so f must not wait for the model. Nil turns profiling off.
func (m *Model) SetProfiler(f func(StepProfile)) {
	if f == nil {
		m.scheduler.SetProfiler(nil)
		return
	}
	m.scheduler.SetProfiler(func(p engine.Profile) { f(StepProfile(p)) })
}

// Close fails the requests in flight with [ErrClosed], waits for the step in progress and frees
// the model. Closing twice does nothing.
func (m *Model) Close() (err error) {
	m.closing.Do(func() {
		if m.scheduler != nil {
			m.scheduler.Close()
		}
		m.ranks.close(nil)
		if err = m.device.Close(); m.files != nil {
			err = errors.Join(err, m.files.Close())
		}
	})
	return err
}
