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
func (h *hostSampler) finish(executor Executor, st *step) (err error) {
	h.jobs = h.jobs[:0]
	for i := range st.parts {
		if p := &st.parts[i]; p.yieldsToken() && p.sequence.needsLogits() && p.event.ID >= 0 {
			h.jobs = append(h.jobs, p)
		}
	}
	if len(h.jobs) == 0 {
		return nil
	}
	workers := min(len(h.jobs), len(h.workers), runtime.GOMAXPROCS(0))
	for i := 1; i < workers; i++ {
		h.busy.Go(func() { h.work(executor, i, workers) })
	}
	h.work(executor, 0, workers)
	h.busy.Wait()
	for i := range workers {
		err = cmp.Or(err, h.workers[i].err)
	}
	return err
}

// work does one worker's share of the jobs.
func (h *hostSampler) work(executor Executor, worker, workers int) {
	w := &h.workers[worker]
	for job := worker; job < len(h.jobs); job += workers {
		p := h.jobs[job]
		if w.logits, w.err = executor.Logits(w.logits, p.row); w.err != nil {
			return
		}
		w.pick(p.sequence, &p.event)
	}
}

func (w *hostWorker) pick(seq *Sequence, event *Event) {
	r := &seq.request
	if r.Penalties.Active() {
		w.adjusted = append(w.adjusted[:0], w.logits...)
		r.Penalties.Apply(w.adjusted, seq.tokens, len(r.Prompt))
		event.ID = w.picker.Pick(w.adjusted, seq.draw(seq.wantFrom))
	}
	if r.Logprobs && event.ID >= 0 {
		logSumExp := sample.LogSumExp(w.logits)
		event.Logprob = float64(w.logits[event.ID]) - logSumExp
		event.Top = sample.Top(w.logits, r.Top, logSumExp)
	}
}
