package engine

import (
	"cmp"
	"runtime"
	"slices"
	"sync"

	"github.com/weft/weft/llm/internal/sample"
)

// hostSampler deals with the sequences that have penalties or want logits or log-probabilities. A row of a
// large vocabulary takes a millisecond or two, as long as a GPU's whole step, so rows are shared
// among the cores.
type hostSampler struct {
	rows    []hostRow
	workers [16]hostWorker
	busy    sync.WaitGroup
}

// hostRow is a row of a step's logits that the host reads.
type hostRow struct {
	sequence      *Sequence
	row, position int
	event         *Event
}

type hostWorker struct {
	logits, adjusted []float32
	picker           sample.Picker
	err              error
}

// finish completes the events of a step's parts, and overrules the device's pick where there are penalties.
func (h *hostSampler) finish(executor Executor, st *step) (err error) {
	defer func() { h.rows = slices.Delete(h.rows, 0, len(h.rows)) }() // so that the sequences can be garbage collected
	for _, p := range st.parts {
		for i := range p.wanted {
			if event := &st.events[p.row+i]; p.sequence.needsLogits() && event.ID >= 0 {
				h.rows = append(h.rows, hostRow{sequence: p.sequence, row: p.row + i, position: p.end - p.wanted + i, event: event})
			}
		}
	}
	if len(h.rows) == 0 {
		return nil
	}
	workers := min(len(h.rows), len(h.workers), runtime.GOMAXPROCS(0))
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

// work does one worker's share of the rows.
func (h *hostSampler) work(executor Executor, worker, workers int) {
	w := &h.workers[worker]
	w.err = nil
	for i := worker; i < len(h.rows) && w.err == nil; i += workers {
		r := h.rows[i]
		if r.sequence.request.Score {
			r.event.Logits, w.err = executor.Logits(nil, r.row)
		} else if w.logits, w.err = executor.Logits(w.logits, r.row); w.err == nil {
			w.pick(r.sequence, r.position, r.event)
		}
	}
}

// pick settles the token that follows a position, and its log-probability.
func (w *hostWorker) pick(seq *Sequence, position int, event *Event) {
	r := seq.request
	if event.InPrompt = position+1 < len(r.Prompt); event.InPrompt {
		event.ID = r.Prompt[position+1]
	} else if seq.penalties.Active() {
		w.adjusted = append(w.adjusted[:0], w.logits...)
		seq.penalties.Apply(w.adjusted, seq.tokens, len(r.Prompt))
		event.ID = w.picker.Pick(w.adjusted, seq.draw(position))
	}
	if (r.Logprobs || event.InPrompt) && event.ID >= 0 {
		logSumExp := sample.LogSumExp(w.logits)
		event.Logprob = float64(w.logits[event.ID]) - logSumExp
		event.Top = sample.Top(w.logits, r.Top, logSumExp)
	}
}
