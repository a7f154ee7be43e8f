package weft_test

import (
	"math"
	"slices"
	"testing"

	"github.com/weft/weft"
)

// callExperts has three experts of width 5, each padded to 16 rows, and a shared one of width 6.
func callExperts(c *caller, o *weft.Ops) error {
	norm := func(name string) weft.Norm { return weft.Norm{Weight: c.f32(name+".Norm.Weight", 1, 4, optional)} }
	m := &weft.Mixture{
		Router: weft.Router{
			Norm: norm("Router"), Weight: c.f32("Router.Weight", 3, 4, anyRows), Active: 2, Sigmoid: true,
			Bias:       c.f32("Router.Bias", 1, 3, optional),
			Scales:     c.f32("Router.Scales", 1, 3, optional),
			ChoiceBias: c.f32("Router.ChoiceBias", 1, 3, optional),
		},
		Routed: weft.FeedForward{
			Norm: norm("Routed"),
			Gate: c.weight("Routed.Gate", 48, 4, 0), Up: c.weight("Routed.Up", 48, 4, 0), Down: c.weight("Routed.Down", 48, 5, anyCols),
		},
		GateBias: c.f32("GateBias", 3, 5, optional), UpBias: c.f32("UpBias", 3, 5, optional), DownBias: c.f32("DownBias", 3, 4, optional),
		Shared: weft.FeedForward{
			Norm: norm("Shared"),
			Gate: c.weight("Shared.Gate", 6, 4, 0), Up: c.weight("Shared.Up", 6, 4, 0), Down: c.weight("Shared.Down", 4, 6, anyCols),
		},
		SharedRouter: c.f32("SharedRouter", 1, 4, optional),
	}
	return o.Experts(c.f32("out", 2, 4, 0), c.f32("x", 2, 4, anyShape), m, weft.ExpertsOptions{
		Residual: c.f32("Residual", 2, 4, optional), SharedOut: c.f32("SharedOut", 2, 4, optional),
	})
}

func TestWrongMixturesAreNamed(t *testing.T) {
	eachBackend(t, func(t *testing.T, b *bench) {
		zeros := func(rows, cols int) *weft.Weight { return b.weight(rows, make([]float32, rows*cols)...) }
		whole, x, nan := b.zeros(weft.F32, 4, 4), b.zeros(weft.F32, 2, 4), float32(math.NaN())
		out, shifted, row := b.slice(whole, 0, 2), b.slice(whole, 1, 3), b.slice(whole, 1, 2)
		stack, square := zeros(32, 4), zeros(4, 4)
		bfloats, err := b.NewWeight(weft.BF16, 32, 4, make([]byte, 32*4*2))
		must(t, err)
		right := weft.Mixture{
			Router: weft.Router{Weight: b.zeros(weft.F32, 2, 4), Active: 1},
			Routed: weft.FeedForward{Gate: stack, Up: stack, Down: stack},
		}
		with := func(edit func(m *weft.Mixture)) error {
			m := right
			edit(&m)
			return b.Experts(out, x, &m, weft.ExpertsOptions{})
		}
		shared := right
		shared.Shared = weft.FeedForward{Gate: square, Up: square, Down: square}
		for name, err := range map[string]error{
			"m is nil":                    b.Experts(out, x, nil, weft.ExpertsOptions{}),
			"Router.Active is 0":          with(func(m *weft.Mixture) { m.Router.Active = 0 }),
			"Router.Active is 3":          with(func(m *weft.Mixture) { m.Router.Active = 3 }),
			"Router.Active is 33":         with(func(m *weft.Mixture) { m.Router = weft.Router{Weight: b.zeros(weft.F32, 40, 4), Active: 33} }),
			"Router.Weight has 1025":      with(func(m *weft.Mixture) { m.Router.Weight = b.zeros(weft.F32, 1025, 4) }),
			"Router.ChoiceBias needs":     with(func(m *weft.Mixture) { m.Router.ChoiceBias = b.zeros(weft.F32, 1, 2) }),
			"Router.Norm.Eps":             with(func(m *weft.Mixture) { m.Router.Norm = weft.Norm{Weight: b.zeros(weft.F32, 1, 4), Eps: -1} }),
			"Routed.Down":                 with(func(m *weft.Mixture) { m.Routed.Down = zeros(8, 4) }), // not padded
			"Routed.Gate is BF16":         with(func(m *weft.Mixture) { m.Routed.Gate = bfloats }),
			"Activation":                  with(func(m *weft.Mixture) { m.Activation = 7 }),
			"Limit":                       with(func(m *weft.Mixture) { m.Limit = -1 }),
			"Slope":                       with(func(m *weft.Mixture) { m.Slope = nan }),
			"SharedRouter":                with(func(m *weft.Mixture) { m.SharedRouter = b.zeros(weft.F32, 1, 4) }),
			"SharedRouter or SharedOut":   b.Experts(out, x, &right, weft.ExpertsOptions{SharedOut: b.slice(whole, 2, 4)}),
			"out overlaps Router.Weight":  with(func(m *weft.Mixture) { m.Router.Weight = shifted }),
			"out overlaps Routed.Norm":    with(func(m *weft.Mixture) { m.Routed.Norm.Weight = row }),
			"out overlaps DownBias":       with(func(m *weft.Mixture) { m.DownBias = shifted }),
			"out overlaps x":              b.Experts(out, shifted, &right, weft.ExpertsOptions{}),
			"out overlaps Residual":       b.Experts(out, x, &right, weft.ExpertsOptions{Residual: shifted}),
			"SharedOut overlaps out":      b.Experts(out, x, &shared, weft.ExpertsOptions{SharedOut: out}),
			"SharedOut overlaps x":        b.Experts(out, x, &shared, weft.ExpertsOptions{SharedOut: x}),
			"SharedOut overlaps Residual": b.Experts(x, x, &shared, weft.ExpertsOptions{SharedOut: out, Residual: shifted}),
			"SharedOut overlaps Router":   b.Experts(out, x, &shared, weft.ExpertsOptions{SharedOut: right.Router.Weight}),
		} {
			refused(t, err, weft.ErrInvalid, "Experts: "+name)
		}
		must(t, b.Experts(x, x, &shared, weft.ExpertsOptions{Residual: x, SharedOut: out}))
	})
}

// Rows of one value go to the expert of their sign. With gates so large, SiLU is its argument.
func TestExpertsByHand(t *testing.T) {
	eachBackend(t, func(t *testing.T, b *bench) {
		padding := make([]float32, 15)
		stack := func(first, second float32) *weft.Weight {
			return b.weight(32, slices.Concat([]float32{first}, padding, []float32{second}, padding)...)
		}
		m := &weft.Mixture{
			Router: weft.Router{Weight: b.floats(2, 1, -1), Active: 1},
			Routed: weft.FeedForward{Gate: stack(20, -30), Up: stack(2, 3), Down: stack(0.5, 4)},
		}
		x := b.floats(3, 1, -1, 2)
		must(t, b.Experts(x, x, m, weft.ExpertsOptions{Residual: x}))
		near(t, b.read(x), 1+20*2*0.5, -1+30*-3*4, 2+40*4*0.5)
	})
}
