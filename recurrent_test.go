package weft_test

import (
	"testing"

	"github.com/weft/weft"
)

// recurrence is for a batch of two spans and three rows.
func (c *caller) recurrence(values int) weft.Recurrence {
	r := weft.Recurrence{
		Batch:  handle(c, "state.Batch", func(b *bench) *weft.Batch { return b.batch(span(0, 2, 0), span(0, 1, 0)) }),
		States: c.f32("state.States", 2, values, anyRows), Slots: c.tensor("state.Slots", weft.I32, 2, 1, 0),
	}
	if c.victim != "state.Slots" {
		must(c.own.t, r.Slots.WriteInts([]int32{1, 0}))
	}
	return r
}

func callShortConv(c *caller, o *weft.Ops) error {
	opt := weft.ShortConvOptions{Bias: c.f32("Bias", 1, 4, optional)}
	return o.ShortConv(c.f32("out", 3, 4, 0), c.f32("x", 3, 12, 0), c.f32("kernel", 4, 2, anyShape), c.recurrence(8), opt)
}

func callDeltaNet(c *caller, o *weft.Ops) error {
	shape := weft.DeltaShape{KeyHeads: 1, ValueHeads: 2, KeyDim: 3, ValueDim: 4, Taps: 5}
	in := weft.DeltaInputs{QKV: c.f32("QKV", 3, 14, 0), Gate: c.f32("Gate", 3, 8, 0), Decay: c.f32("Decay", 3, 2, 0), Strength: c.f32("Strength", 3, 2, 0)}
	return o.DeltaNet(c.f32("out", 3, 8, 0), in, &weft.DeltaLayer{
		Shape: shape, Kernel: c.f32("Kernel", 14, 5, 0), DecayScale: c.f32("DecayScale", 1, 2, 0), DecayBias: c.f32("DecayBias", 1, 2, 0),
		Norm: weft.Norm{Weight: c.f32("Norm.Weight", 1, 4, 0)},
	}, c.recurrence(94))
}

func TestWrongRecurrencesAreNamed(t *testing.T) {
	eachBackend(t, func(t *testing.T, b *bench) {
		out, x, states := b.zeros(weft.F32, 2, 1), b.zeros(weft.F32, 2, 3), b.zeros(weft.F32, 3, 1)
		batch, kernel, slots := b.batch(span(0, 1, 0), span(0, 1, 0)), b.zeros(weft.F32, 1, 1), b.ids(0, 1)
		convolve := func(kernel *weft.Tensor, batch *weft.Batch, states, slots *weft.Tensor) error {
			return b.ShortConv(out, x, kernel, weft.Recurrence{Batch: batch, States: states, Slots: slots}, weft.ShortConvOptions{})
		}
		withShape := func(keyHeads, valueHeads, dim, taps int) error {
			shape := weft.DeltaShape{KeyHeads: keyHeads, ValueHeads: valueHeads, KeyDim: dim, ValueDim: dim, Taps: taps}
			return b.DeltaNet(out, weft.DeltaInputs{}, &weft.DeltaLayer{Shape: shape}, weft.Recurrence{Batch: batch})
		}
		for name, err := range map[string]error{
			"kernel has 9 taps":            convolve(b.zeros(weft.F32, 1, 9), batch, states, slots),
			"state.Batch is empty":         convolve(kernel, b.batch(), states, slots),
			"state.States overlaps out":    convolve(kernel, batch, out, slots),
			"state.States overlaps kernel": convolve(b.slice(states, 0, 1), batch, states, slots),
			"lots has 2 twice":             convolve(kernel, batch, states, b.ids(2, 2)),
			"lots[1] is 3":                 convolve(kernel, batch, states, b.ids(0, 3)),
			"layer is nil":                 b.DeltaNet(out, weft.DeltaInputs{}, nil, weft.Recurrence{Batch: batch}),
			"Shape is {KeyHeads:0":         withShape(0, 1, 1, 1),
			"Shape is {KeyHeads:2":         withShape(2, 3, 1, 1),
			"KeyDim:257":                   withShape(1, 1, 257, 1),
			"Taps:9":                       withShape(1, 1, 1, 9),
		} {
			refused(t, err, weft.ErrInvalid, name)
		}
	})
}
