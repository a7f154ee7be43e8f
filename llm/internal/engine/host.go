package engine

import (
	"cmp"
	"runtime"
	"sync"

	"github.com/weft/weft/llm/internal/sample"
)

// hostSampler deals with the sequences that have penalties or want log-probabilities. A row of a
// large vocabulary takes a millisecond or two, as long as a GPU's whole step, so rows are shared
// among the cores.
type hostSampler struct {
	jobs    []*part
	workers [16]hostWorker
	busy    sync.WaitGroup
}

type hostWorker struct {
	logits, adjusted []float32
	picker           sample.Picker
	err              error
}

// finish completes the events of a step's parts, and overrules the device's pick where there are penalties.
func (h *hostSampler) finish(r *runner, t *step) (err error) {
	h.jobs = h.jobs[:0]
	for i := range t.parts {
		if p := &t.parts[i]; p.yieldsToken() && p.sequence.needsLogits() && p.event.ID >= 0 {
			h.jobs = append(h.jobs, p)
		}
	}
	if len(h.jobs) == 0 {
		return nil
	}
	n := min(len(h.jobs), len(h.workers), runtime.GOMAXPROCS(0))
	for i := 1; i < n; i++ {
		h.busy.Go(func() { h.work(r, i, n) })
	}
	h.work(r, 0, n)
	h.busy.Wait()
	for i := range n {
		err = cmp.Or(err, h.workers[i].err)
	}
	return err
}

// work does worker i's share, out of n.
func (h *hostSampler) work(r *runner, i, n int) {
	w := &h.workers[i]
	for ; i < len(h.jobs); i += n {
		p := h.jobs[i]
		if w.logits, w.err = r.readLogits(w.logits, p.row); w.err != nil {
			return
		}
		w.pick(p.sequence, &p.event)
	}
}

func (w *hostWorker) pick(q *Sequence, event *Event) {
	r := &q.request
	if r.Penalties.Active() {
		w.adjusted = append(w.adjusted[:0], w.logits...)
		r.Penalties.Apply(w.adjusted, q.tokens, len(r.Prompt))
		event.ID = w.picker.Pick(w.adjusted, q.draw(q.wantFrom))
	}
	if r.Logprobs && event.ID >= 0 {
		logSumExp := sample.LogSumExp(w.logits)
		event.Logprob, event.Top = float64(w.logits[event.ID])-logSumExp, sample.Top(w.logits, r.Top, logSumExp)
	}
}
