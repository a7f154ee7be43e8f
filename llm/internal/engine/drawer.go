package engine

import (
	"cmp"
	"slices"
	"unsafe"

	"github.com/weft/weft"
	"github.com/weft/weft/llm/internal/sample"
)

// drawer is the end of a step on one device: it adjusts the logits, draws ids from them, scores those, and brings the
// results back. A tensor that only some requests need is allocated when the first of them comes.
type drawer struct {
	device  *weft.Device
	sampler *weft.Sampler
	draws   []weft.Draw // what the sampler holds
	results [2]results  // for each turn

	edits, editEnds, masks, maskRows growing
	adjusted                         growing             // the logits, if they must also stay as they were, to be scored
	logprobs, top                    [MaxTop + 1]growing // for each Plan.Top
}

// results are the readbacks of one step.
type results struct{ ids, logprobs, top *weft.Readback }

// MaxTop is the most alternatives that a Request can ask for.
const MaxTop = 100

func newDrawer(device *weft.Device, rows int) (*drawer, error) {
	sampler, err := device.NewSampler(rows)
	readback := func(cols int) (r *weft.Readback) {
		if err == nil {
			r, err = device.NewReadback(rows * cols)
		}
		return r
	}
	d := &drawer{device: device, sampler: sampler, adjusted: growing{most: rows}}
	for turn := range d.results {
		d.results[turn] = results{ids: readback(1), logprobs: readback(1 + MaxTop), top: readback(MaxTop)}
	}
	return d, err
}

func (d *drawer) setDraws(draws []weft.Draw) error {
	// The sampler is greedy in the rows that it is told nothing about, so a greedy batch of any size sends nothing.
	for len(draws) > 0 && draws[len(draws)-1] == (weft.Draw{}) {
		draws = draws[:len(draws)-1]
	}
	if slices.Equal(draws, d.draws) {
		return nil
	}
	if err := d.sampler.Set(draws); err != nil {
		return err
	}
	d.draws = append(d.draws[:0], draws...)
	return nil
}

// drawSteered draws the ids of a plan whose Steering is filled in.
func (d *drawer) drawSteered(plan *Plan, ids, logits *weft.Tensor) error {
	opt, err := d.send(&plan.Steering, logits)
	adjusted := logits
	if err == nil && opt != (weft.AdjustOptions{}) {
		if plan.Logprobs {
			rows, cols := logits.Shape()
			adjusted, err = d.adjusted.view(d.device, weft.F32, rows, cols)
		}
		if err == nil {
			err = d.device.Adjust(adjusted, logits, opt)
		}
	}
	if err != nil {
		return err
	}
	return d.device.Sample(ids, adjusted, d.sampler)
}

// send puts on the device the halves of a Steering that are not empty.
func (d *drawer) send(s *Steering, logits *weft.Tensor) (opt weft.AdjustOptions, err error) {
	if len(s.Edits) > 0 {
		if opt.Edits, err = d.edits.view(d.device, weft.F32, len(s.Edits)/sample.EditValues, sample.EditValues); err != nil {
			return opt, err
		}
		if err := opt.Edits.WriteFloats(s.Edits); err != nil {
			return opt, err
		}
		if opt.EditEnds, err = d.editEnds.holding(d.device, s.EditEnds, 1); err != nil {
			return opt, err
		}
	}
	if len(s.Masks) > 0 {
		_, vocabulary := logits.Shape()
		words := unsafe.Slice((*int32)(unsafe.Pointer(&s.Masks[0])), len(s.Masks))
		if opt.Masks, err = d.masks.holding(d.device, words, MaskWords(vocabulary)); err != nil {
			return opt, err
		}
		opt.MaskRows, err = d.maskRows.holding(d.device, s.MaskRows, 1)
	}
	return opt, err
}

// report starts bringing a step's ids back, with their log-probabilities if it wants them.
func (d *drawer) report(plan *Plan, ids, logits *weft.Tensor) error {
	results := d.results[plan.Turn]
	if err := results.ids.Start(ids); err != nil || !plan.Logprobs {
		return err
	}
	for _, given := range plan.Given {
		view, err := ids.Slice(given.Row, given.Row+len(given.IDs))
		if err == nil {
			err = view.WriteInts(given.IDs)
		}
		if err != nil {
			return err
		}
	}

	var opt weft.LogprobsOptions
	rows := plan.wanted()
	logprobs, err := d.logprobs[plan.Top].view(d.device, weft.F32, rows, 1+plan.Top)
	if err == nil && plan.Top > 0 {
		opt.Top, err = d.top[plan.Top].view(d.device, weft.I32, rows, plan.Top)
	}
	if err == nil {
		err = d.device.Logprobs(logprobs, logits, ids, opt)
	}
	if err == nil && plan.Top > 0 {
		err = results.top.Start(opt.Top)
	}
	if err != nil {
		return err
	}
	return results.logprobs.Start(logprobs)
}

func (d *drawer) wait(plan *Plan) (drawn Drawn, err error) {
	results := d.results[plan.Turn]
	drawn.IDs, err = results.ids.Wait()
	if err == nil && plan.Logprobs {
		drawn.Logprobs, err = results.logprobs.WaitFloats()
	}
	if err == nil && plan.Logprobs && plan.Top > 0 {
		drawn.Top, err = results.top.Wait()
	}
	return drawn, err
}

// growing is a tensor of a fixed width that is made again when it is asked for more rows than it has. What it outgrows
// stays with the device: freeing would wait for the GPU, and in a group for the other ranks, which this may hold up in turn.
type growing struct {
	tensor *weft.Tensor
	rows   int
	most   int // unless 0, it has that many rows from the start, so that two such large tensors never exist at once
}

// view returns its first rows, whose contents are left over from before.
func (g *growing) view(device *weft.Device, dtype weft.DType, rows, cols int) (*weft.Tensor, error) {
	const leastValues = 16 << 10
	if rows > g.rows {
		room := cmp.Or(g.most, max(2*rows, leastValues/cols))
		larger, err := device.NewTensor(dtype, room, cols)
		if err != nil {
			return nil, err
		}
		g.tensor, g.rows = larger, room
	}
	return g.tensor.Slice(0, rows)
}

// holding returns an I32 view with those values in it.
func (g *growing) holding(device *weft.Device, values []int32, cols int) (*weft.Tensor, error) {
	view, err := g.view(device, weft.I32, len(values)/cols, cols)
	if err != nil {
		return nil, err
	}
	return view, view.WriteInts(values)
}
