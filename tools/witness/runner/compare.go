package runner

import (
	"fmt"
	"slices"

	"github.com/weft/weft/tools/internal/witness"
)

const (
	// defaultTolerance is the share by which even a steady benchmark may be slower than its baseline.
	defaultTolerance = 0.05
	// mostNoise caps what a benchmark's spread adds to the tolerance, so that an unsteady one can still fail.
	mostNoise = 0.10
	// jitterMicros is allowed on top. It matters to kernels of a few microseconds, whose launch varies by about as much.
	jitterMicros = 0.2
	// mostDrift is the furthest that a ceiling may be taken to have moved. Beyond it, what slowed both of its probes is
	// as likely to be code that all kernels share as to be the card.
	mostDrift = 0.15
)

// outcome is how a time compares with the baseline.
type outcome string

const (
	same    outcome = "same"
	faster  outcome = "faster"
	slower  outcome = "slower"
	unsaved outcome = "unsaved" // the baseline lacks the benchmark
	gone    outcome = "gone"    // only the baseline has it
)

// comparison is the verdict on one benchmark, or on one ceiling.
type comparison struct {
	Name    string  `json:"name"`
	Outcome outcome `json:"outcome"`
	Change  float64 `json:"change"`  // in time, as a share of what the baseline and the ceiling predict
	Allowed float64 `json:"allowed"` // the largest change that counts as noise
}

func compared(name string, change, allowed float64) comparison {
	c := comparison{Name: name, Outcome: same, Change: change, Allowed: allowed}
	if change > allowed {
		c.Outcome = slower
	} else if 1/(1+change) > 1+allowed {
		c.Outcome = faster
	}
	return c
}

func (c comparison) String() string {
	if c.Outcome == unsaved {
		return string(c.Outcome)
	}
	return fmt.Sprintf("%+6.1f%% %s", 100*c.Change, c.Outcome)
}

// yardstick is a baseline, adjusted to how fast the card is now.
type yardstick struct {
	baseline  *baseline
	ceiling   witness.Ceiling
	tolerance float64
	drifts    []map[string]float64 // for each recording and bound: the time that the card takes now, over what it took then
}

func newYardstick(b *baseline, ceiling witness.Ceiling, tolerance float64) (*yardstick, error) {
	y := &yardstick{baseline: b, ceiling: ceiling, tolerance: tolerance}
	for _, r := range b.Recordings {
		ratios := map[string][]float64{}
		for _, probe := range ceiling.Probes {
			i := indexOf(r.Probes, probe.Name)
			if i < 0 {
				return nil, fmt.Errorf("the baseline's ceiling lacks the probe %s: save all the benchmarks again", probe.Name)
			}
			ratios[probe.Family] = append(ratios[probe.Family], probe.Micros/r.Probes[i].Micros)
		}
		drifts := map[string]float64{}
		for bound, ofProbes := range ratios {
			drifts[bound] = agreed(ofProbes)
		}
		y.drifts = append(y.drifts, drifts)
	}
	return y, nil
}

// agreed returns as much of a change as all the ratios show. A kernel that became slower or faster moves one probe
// alone, and so neither excuses nor accuses the other benchmarks.
func agreed(ratios []float64) float64 {
	return min(max(1, slices.Min(ratios)), slices.Max(ratios))
}

func (y *yardstick) driftLimit() float64 { return 1 + max(mostDrift, y.tolerance) }

// benchmark compares m with its saved time, scaled by the drift of the ceiling that bounds it.
func (y *yardstick) benchmark(m witness.Measurement) comparison {
	for i, r := range y.baseline.Recordings {
		at := indexOf(r.Benchmarks, m.Name)
		if at < 0 {
			continue
		}
		saved := r.Benchmarks[at]
		bound, _ := y.ceiling.Bound(m)
		drift := min(max(y.drifts[i][bound], 1/y.driftLimit()), y.driftLimit())
		expected := saved.Micros * drift
		noise := min(saved.Spread+m.Spread, mostNoise)
		return compared(m.Name, m.Micros/expected-1, y.tolerance+noise+jitterMicros/expected)
	}
	return comparison{Name: m.Name, Outcome: unsaved}
}

// ceilings compares each ceiling itself, with the recording from which it has fallen furthest.
func (y *yardstick) ceilings() (all []comparison) {
	for _, bound := range []string{witness.BoundMemory, witness.BoundArithmetic, witness.BoundLaunch} {
		worst := 0.0
		for _, drifts := range y.drifts {
			worst = max(worst, drifts[bound])
		}
		allowed := y.driftLimit() - 1
		if bound == witness.BoundLaunch {
			savedMicros := y.ceiling.LaunchMicros / worst
			allowed += jitterMicros / savedMicros
		}
		all = append(all, compared(ceilingPrefix+bound, worst-1, allowed))
	}
	return all
}

// ceilingPrefix sets the name of a ceiling apart from those of the benchmarks.
const ceilingPrefix = "ceiling/"

// missing lists what the baseline has under the selection, and the run has not.
func (b *baseline) missing(selection witness.Selection, ran []witness.Measurement) (all []comparison) {
	for _, r := range b.Recordings {
		for _, t := range r.Benchmarks {
			if t.selected(selection) && !slices.ContainsFunc(ran, func(m witness.Measurement) bool { return m.Name == t.Name }) {
				all = append(all, comparison{Name: t.Name, Outcome: gone})
			}
		}
	}
	return all
}
