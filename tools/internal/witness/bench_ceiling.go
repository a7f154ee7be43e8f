package witness

import (
	"fmt"
	"math"
	"time"
)

// The three things that can bound an op's speed.
const (
	BoundMemory     = "memory"
	BoundArithmetic = "arithmetic"
	BoundLaunch     = "launch"
)

// Ceiling is the most that a device has been measured to do.
type Ceiling struct {
	GBps         float64 `json:"gb_per_second"`
	TFLOPs       float64 `json:"tflop_per_second"`
	LaunchMicros float64 `json:"launch_microseconds"` // what a call takes that has next to nothing to do
	Source       string  `json:"source"`

	// Probes are the measurements behind the figures. A probe's Family is the bound that it measures.
	Probes []Measurement `json:"probes"`
}

// Ceiling measures the device now. Each bound has two probes that share no kernel, so that a slower device, which
// slows both, can be told from a slower kernel, which slows one.
func (t *Target) Ceiling(budget time.Duration) (Ceiling, error) {
	side, tokens := 256, 32
	if t.RealGPU() {
		side, tokens = 4096, 4096
	}
	session := &session{target: t}
	defer session.close()
	c := Ceiling{LaunchMicros: math.MaxFloat64, Source: "the best of two of Weft's ops for each, measured now"}
	for _, probe := range []struct {
		bound, op string
		benchmark
	}{
		{BoundMemory, "add", addBench(4*side, 4096)},
		{BoundMemory, "decode", mul(bf16, 1, 4096, 8*side).bench("BF16/")},
		{BoundArithmetic, "prefill", mul(bf16, side, 2*side, 2*side).bench("BF16/")},
		{BoundArithmetic, "attention", attentionBench(llama1B, 1, tokens, tokens)},
		{BoundLaunch, "add", addBench(1, 32)},
		{BoundLaunch, "rmsnorm", normBench(1, 32)},
	} {
		m := session.bench(Witness{Name: probe.op, Family: probe.bound}, probe.benchmark, budget)
		if m.Error != "" {
			return Ceiling{}, fmt.Errorf("measuring the %s ceiling with %s: %s", probe.bound, m.Name, m.Error)
		}
		c.GBps, c.TFLOPs, c.LaunchMicros = max(c.GBps, m.GBps), max(c.TFLOPs, m.TFLOPs), min(c.LaunchMicros, m.Micros)
		c.Probes = append(c.Probes, m)
	}
	return c, nil
}

// Bound returns the ceiling that m comes nearest to, and the share of it that m reaches.
func (c Ceiling) Bound(m Measurement) (bound string, share float64) {
	memory, arithmetic, launch := m.GBps/c.GBps, m.TFLOPs/c.TFLOPs, c.LaunchMicros/m.Micros
	switch max(memory, arithmetic, launch) {
	case memory:
		return BoundMemory, memory
	case arithmetic:
		return BoundArithmetic, arithmetic
	}
	return BoundLaunch, launch
}
