package witness

import (
	"math"
	"slices"

	"github.com/weft/weft"
	"github.com/weft/weft/cpuref"
)

var (
	_ = register(Witness{Name: "argmax", Family: FamilyArgmax, cases: argmaxCases, benches: argmaxBenches})
	_ = register(Witness{Name: "sample", Family: FamilyArgmax, cases: sampleCases, benches: sampleBenches})
)

var infinity, notANumber = float32(math.Inf(1)), float32(math.NaN())

// hardRows each change a row of random logits, given two columns in order.
var hardRows = []func(row []float32, low, high int){
	func([]float32, int, int) {},
	func(row []float32, _, _ int) { row[len(row)-1] = 50 },
	func(row []float32, low, high int) { row[low], row[high], row[len(row)-1] = 50, 50, 50 },
	func(row []float32, _, _ int) { row[len(row)-1] = notANumber },
	func(row []float32, low, high int) { row[high], row[low] = infinity, -notANumber },
	func(row []float32, _, _ int) { row[0] = -infinity; repeat(row, 1) },
	func(row []float32, _, high int) { row[0] = -infinity; repeat(row, 1); row[high] = -3e38 },
	func(row []float32, low, high int) { row[low], row[high] = infinity, infinity },
	func(row []float32, low, high int) {
		// The two zeros tie, though their bits differ.
		row[0] = -7
		repeat(row, 1)
		row[high], row[low] = 0, float32(math.Copysign(0, -1))
	},
	func(row []float32, _, _ int) { row[0] = 50 },
}

func (t *trial) hardLogits(rows, cols int) []float32 {
	logits := t.normal(rows*cols, 3)
	for r := range rows {
		a, b := t.rand.IntN(cols), t.rand.IntN(cols)
		hardRows[r%len(hardRows)](run(logits, r, cols), min(a, b), max(a, b))
	}
	return logits
}

func argmaxCases() (cases []testCase) {
	n := len(hardRows)
	for _, s := range []shape{
		{n, 1, small}, {n, 5, quick}, {n, 256, small}, {n, 1025, quick}, {n, 32001, small}, {1, 128256, quick}, {3, 51865, small}, {2, 140_001, small},
		{64, 128256, large}, {n, 262_147, large}, {70_000, 9, large},
	} {
		cases = append(cases, testCase{s.String(), s.tier, func(t *trial) { checkArgmax(t, s) }})
	}
	return append(cases, farRows(shape{rows: 3, cols: 1024}, checkArgmax))
}

func checkArgmax(t *trial, s shape) {
	values, want := t.hardLogits(s.rows, s.cols), make([]int32, s.rows)
	ids, logits := t.intOutput(s.rows, 1), t.input(s.rows, s.cols, values)
	t.parallel(s.rows, func(r int) { want[r] = int32(cpuref.Argmax(run(values, r, s.cols))) })
	t.run(func(o *weft.Ops) error { return o.Argmax(ids.Tensor, logits) })
	t.compareInts("ids", ids.ints(), want)
}

var filters = []cpuref.Filter{
	{Temperature: 0.8, TopP: 0.9}, {Temperature: 1}, {Temperature: 1.5, TopK: 40}, {Temperature: 1.2, MinP: 0.05},
	{Temperature: 2, TopK: 100, TopP: 0.7, MinP: 0.2}, {TopK: 5}, {Temperature: 3, TopK: 2}, {Temperature: 5, TopK: 1},
	{Temperature: 4, TopK: 1 << 30, TopP: 0.5}, {Temperature: 1, TopP: 1e-6}, {Temperature: 1, MinP: 1},
	{Temperature: 20, TopK: 100}, {Temperature: 1e-30}, {Temperature: 1e30, TopK: 3},
}

// The patterns of logits.
const (
	ties      pattern = "ties"      // whole numbers, so that every filter's edge is a tie
	plateaus  pattern = "plateaus"  // three values, each of which carries more than 32 bits of mass
	masked    pattern = "masked"    // most ids are -Inf
	shifted   pattern = "shifted"   // far from zero, where a plain exponential overflows
	clustered pattern = "clustered" // the largest lie side by side, so that a GPU finds them in few of its stretches
	hardOnes  pattern = "hard-rows" // NaN, infinities and ties for the best
)

func sampleCases() (cases []testCase) {
	n := len(filters)
	add := func(s shape, p pattern) {
		cases = append(cases, testCase{s.String() + p.suffix(), s.tier, func(t *trial) { checkSample(t, s, p) }})
	}
	for _, s := range []shape{
		{n, 1, small}, {3 * n, 7, small}, {3 * n, 33, small}, {5 * n, 300, small}, {10 * n, 300, large}, {n, 1025, quick},
		{1, 128256, small}, {3, 270_000, small}, {5, 32001, small}, {2 * n, 8200, small}, {5 * n, 128256, large}, {66_000, 9, huge},
	} {
		add(s, "")
	}
	add(shape{n, 100, small}, plateaus)
	add(shape{n, 11_000, small}, clustered)
	for _, p := range []pattern{ties, masked, shifted, clustered, hardOnes} {
		add(shape{2 * n, 777, quickIf(p == hardOnes)}, p)
		add(shape{n, 151_936, large}, p)
	}
	// A new device has no more working space than this asks for, so the emulator sees a read past the last stretch's peak.
	wholeStretches := shape{n, 512, small}
	return append(cases, testCase{wholeStretches.String(), small, func(t *trial) {
		t.reopen(nil)
		checkSample(t, wholeStretches, "")
	}})
}

func (t *trial) logits(s shape, p pattern) []float32 {
	if p == hardOnes {
		return t.hardLogits(s.rows, s.cols)
	}
	values := t.normal(s.rows*s.cols, 3)
	for i, v := range values {
		switch {
		case p == ties:
			values[i] = float32(math.Round(float64(v) / 2))
		case p == plateaus:
			values[i] = -float32(i % 3)
		case p == masked && i%29 != 3:
			values[i] = -infinity
		case p == clustered && i%s.cols/128 == s.cols/200:
			values[i] += 20
		case p == shifted:
			values[i] += float32(200 - i/s.cols%2*400)
		}
	}
	return values
}

func (t *trial) sampler(draws []weft.Draw) *weft.Sampler {
	sampler, err := t.dev.NewSampler(len(draws) + 1)
	t.own(sampler, err)
	t.must(sampler.Set(draws))
	return sampler
}

func checkSample(t *trial, s shape, p pattern) {
	values, draws := t.logits(s, p), make([]weft.Draw, s.rows)
	for r := range draws {
		f := filters[r%len(filters)]
		uniform := [...]float32{t.rand.Float32(), t.rand.Float32(), 1 - 0x1p-24, t.rand.Float32(), 0}[r%5]
		draws[r] = weft.Draw{Temperature: f.Temperature, TopK: f.TopK, TopP: f.TopP, MinP: f.MinP, Uniform: uniform}
	}
	ids, logits, sampler := t.intOutput(s.rows, 1), t.input(s.rows, s.cols, values), t.sampler(draws)
	t.regrouping.narrow = func(lo, hi int) { t.must(sampler.Set(draws[lo:hi])) }
	t.run(func(o *weft.Ops) error { return o.Sample(ids.Tensor, logits, sampler) })

	misses := make([]float64, s.rows)
	t.parallel(s.rows, func(r int) {
		misses[r] = miss(run(values, r, s.cols), filters[r%len(filters)], draws[r].Uniform, int(ids.ints()[r]))
	})
	worst := slices.Max(misses)
	if t.measure(worst); worst > t.floor {
		r := slices.Index(misses, worst)
		want := cpuref.Sample(run(values, r, s.cols), filters[r%len(filters)], draws[r].Uniform)
		t.fail("row %d, %+v: got %s, want %d, which is off by %.3g in cumulative probability",
			r, draws[r], describeID(ids.ints()[r]), want, worst)
	}
}

// miss returns how far uniform lies from the interval of cumulative probability that belongs to
// pick, or 1 if the filter drops pick. Rounding may move the edge of TopP or MinP by a hair.
func miss(logits []float32, f cpuref.Filter, uniform float32, pick int) float64 {
	if cpuref.Argmax(logits) < 0 && pick == -1 {
		return 0
	}
	best := 1.0
	for _, hair := range []float32{1, 1 - 2e-5, 1 + 2e-5} {
		moved := f
		moved.TopP, moved.MinP = f.TopP*hair, min(1, f.MinP*hair)
		chances := cpuref.Probabilities(logits, moved)
		if pick < 0 || pick >= len(chances) || chances[pick] == 0 {
			continue
		}
		var before float64
		for _, chance := range chances[:pick] {
			before += chance
		}
		if best = min(best, max(0, before-float64(uniform), float64(uniform)-before-chances[pick])); best == 0 {
			break
		}
	}
	return best
}
