package witness

import (
	"fmt"
	"math"
	"slices"
)

// One bad row or value must not hide in a large result, so each is judged alone as well. Fewer
// values scatter more, and they are allowed this many times the floor.
const (
	rowSlack   = 4
	valueSlack = 16
)

// unbounded stands for an error that is not finite.
const unbounded = 1e30

// sums are the sums of squares and products that relative L2 and cosine are made of.
type sums struct{ difference, got, want, product, size float64 }

func (s sums) relative() float64 { return ratio(math.Sqrt(s.difference), math.Sqrt(s.size)) }

func (s sums) cosine() float64 {
	if s.difference == 0 {
		return 1
	}
	return ratio(s.product, math.Sqrt(s.got)*math.Sqrt(s.want))
}

func ratio(a, b float64) float64 {
	if a == 0 {
		return 0
	}
	return min(a/b, unbounded)
}

// rowScore is how one row compares.
type rowScore struct {
	sums
	notFinite  int
	column     int     // of the worst value
	valueError float64 // relative to that value, or to the row's root mean square if that is larger
}

func scoreRow(got, want []float32, typical float64) rowScore {
	var s rowScore
	for _, w := range want {
		s.want += float64(w) * float64(w)
	}
	s.size = max(s.want, typical*typical*float64(len(want)))
	rms := math.Sqrt(s.size / float64(len(want)))
	for i := range want {
		g, w := float64(got[i]), float64(want[i])
		difference := math.Abs(g - w)
		if !(difference <= math.MaxFloat64) {
			if s.notFinite++; s.notFinite == 1 {
				s.column, s.valueError = i, math.Inf(1)
			}
			continue
		}
		s.difference, s.got, s.product = s.difference+difference*difference, s.got+g*g, s.product+g*w
		if difference > s.valueError*rms && difference > s.valueError*math.Abs(w) {
			s.column, s.valueError = i, ratio(difference, max(rms, math.Abs(w)))
		}
	}
	return s
}

// compare judges a matrix of cols columns against cpuref's.
func (t *trial) compare(name string, got, want []float32, cols int) {
	t.compareRows(name, got, want, cols, func(row int) string { return fmt.Sprint("row ", row) })
}

// compareRows is compare for rows that the case has its own names for.
func (t *trial) compareRows(name string, got, want []float32, cols int, rowName func(int) string) {
	if len(got) != len(want) || len(want) == 0 || len(want)%cols != 0 {
		t.fail("%s: %d values cannot be compared with %d, in rows of %d", name, len(got), len(want), cols)
		return
	}
	rows := make([]rowScore, len(want)/cols)
	t.parallel(len(rows), func(r int) { rows[r] = scoreRow(run(got, r, cols), run(want, r, cols), t.typical) })
	var all sums
	var worst, notFinite int
	var badRows []int
	for r, row := range rows {
		all = sums{all.difference + row.difference, all.got + row.got, all.want + row.want, all.product + row.product, all.size + row.size}
		notFinite += row.notFinite
		if row.relative() > rowSlack*t.floor || row.valueError > valueSlack*t.floor {
			badRows = append(badRows, r)
		}
		if row.valueError > rows[worst].valueError {
			worst = r
		}
	}
	t.measure(all.relative())
	t.cosine = min(t.cosine, all.cosine())

	problem := ""
	switch {
	case notFinite > 0:
		t.measure(unbounded)
		problem = fmt.Sprintf("%d of %d values are not finite", notFinite, len(want))
	case all.relative() > t.floor || t.typical == 0 && 1-all.cosine() > t.floor*t.floor+1e-12:
		problem = fmt.Sprintf("relative L2 is %.3g, cosine %.6f, size %.4g of cpuref's", all.relative(), all.cosine(), math.Sqrt(ratio(all.got, all.want)))
	case len(badRows) > 0:
		problem = "the whole is within the floor, but not each part"
	default:
		return
	}
	if n := len(badRows); n > 0 {
		problem += fmt.Sprintf(", %d of %d rows bad (first: %s, last: %s)", n, len(rows), rowName(badRows[0]), rowName(badRows[n-1]))
	}
	at := worst*cols + rows[worst].column
	t.fail("%s: %s, worst at %s, column %d: got %s, want %g", name, problem, rowName(worst), rows[worst].column, describe(got[at]), want[at])
}

// measure notes an error for the result.
func (t *trial) measure(err float64) {
	t.checks++
	t.worst = max(t.worst, err)
}

func describe(v float32) string {
	if math.Float32bits(v) == poison {
		return "poison (never written, or read from a guard)"
	}
	return fmt.Sprint(v)
}

func (t *trial) compareInts(name string, got, want []int32) {
	t.require(len(got) == len(want), "%s has %d values; want %d", name, len(got), len(want))
	if i := firstDifference(got, want); i >= 0 {
		t.measure(1)
		t.fail("%s[%d]: got %s, want %d", name, i, describeID(got[i]), want[i])
	}
}

func describeID(id int32) string {
	if id == poison {
		return "poison (never written)"
	}
	return fmt.Sprint(id)
}

// sameBits compares two runs. It does not count as a check, since both may be wrong.
func (t *trial) sameBits(name string, got, want []uint32, cols int) {
	if i := firstDifference(got, want); i >= 0 {
		t.fail("%s: the bits differ, first at row %d, column %d: %#08x (%v), but %#08x (%v) before",
			name, i/cols, i%cols, got[i], math.Float32frombits(got[i]), want[i], math.Float32frombits(want[i]))
	}
}

func (t *trial) requireFinite(name string, values []float32, cols int) {
	t.checks++
	for i, v := range values {
		if !(math.Abs(float64(v)) <= math.MaxFloat32) {
			t.measure(unbounded)
			t.fail("%s: row %d, column %d is %s", name, i/cols, i%cols, describe(v))
			return
		}
	}
}

// requireComputed is for results that are compared only with another run's, which zeros would match.
func (t *trial) requireComputed(name string, values []float32, cols int) {
	t.requireFinite(name, values, cols)
	t.require(slices.Min(values) < slices.Max(values), "%s: every value is %v", name, values[0])
}

// firstDifference returns the first index at which a and b differ, or -1.
func firstDifference[T comparable](a, b []T) int {
	for i := range min(len(a), len(b)) {
		if a[i] != b[i] {
			return i
		}
	}
	return -1
}

// run returns run number i of width values.
func run[T any](values []T, i, width int) []T { return values[i*width : (i+1)*width] }
