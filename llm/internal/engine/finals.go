package engine

import "github.com/weft/weft"

// finals moves the final states of prompts between the host and one device, without waiting for the device.
type finals struct {
	device *weft.Device
	width  int
	most   int // rows in a step

	recalled, kept, keptRows growing
	readbacks                [2]finalsReadback // for each turn
}

// finalsReadback grows as a growing tensor does.
type finalsReadback struct {
	*weft.Readback
	rows int
}

// send returns a tensor that holds a plan's recalled states.
func (f *finals) send(plan *Plan) (*weft.Tensor, error) {
	view, err := f.recalled.view(f.device, weft.F32, len(plan.Recalled)/f.width, f.width)
	if err != nil {
		return nil, err
	}
	return view, view.WriteFloats(plan.Recalled)
}

// report starts bringing back the rows of final that a plan keeps.
func (f *finals) report(plan *Plan, final *weft.Tensor) error {
	if len(plan.Keep) == 0 {
		return nil
	}
	rows, err := f.keptRows.holding(f.device, plan.Keep, 1)
	if err != nil {
		return err
	}
	kept, err := f.kept.view(f.device, weft.F32, len(plan.Keep), f.width)
	if err != nil {
		return err
	}
	if err := f.device.Gather(kept, final, rows); err != nil {
		return err
	}
	readback := &f.readbacks[plan.Turn]
	if err := f.grow(readback, len(plan.Keep)); err != nil {
		return err
	}
	return readback.Start(kept)
}

func (f *finals) grow(r *finalsReadback, rows int) error {
	const leastRows = 32 // pinning memory waits for a GPU, so it should be rare
	if rows <= r.rows {
		return nil
	}
	room := min(max(2*rows, leastRows), f.most)
	larger, err := f.device.NewReadback(room * f.width)
	if err != nil {
		return err
	}
	*r = finalsReadback{Readback: larger, rows: room}
	return nil
}

func (f *finals) wait(plan *Plan) ([]float32, error) {
	if len(plan.Keep) == 0 {
		return nil, nil
	}
	return f.readbacks[plan.Turn].WaitFloats()
}
