package cpuref

import "math"

// LayerNorm sets out to (x − mean) / √(variance + eps) × weight, over each run of len(weight) values. out may be x.
func LayerNorm(out, x, weight []float32, eps float32) error {
	width := len(weight)
	if !divides(width, len(x)) || len(out) != len(x) {
		return errorf("LayerNorm: out has %d values and x %d; want the same multiple of weight's %d", len(out), len(x), width)
	}
	for at := 0; at < len(x); at += width {
		run := x[at : at+width]
		var mean, variance float64
		for _, v := range run {
			mean += float64(v)
		}
		mean /= float64(width)
		for _, v := range run {
			variance += (float64(v) - mean) * (float64(v) - mean)
		}
		deviation := math.Sqrt(variance/float64(width) + float64(eps))
		for i, v := range run {
			out[at+i] = float32((float64(v) - mean) / deviation * float64(weight[i]))
		}
	}
	return nil
}

// GELU is x times the chance that a standard normal variable is less than x.
func GELU(x float64) float64 { return x / 2 * math.Erfc(-x/math.Sqrt2) }

// Activate takes each value of x through activation, in place.
func Activate(x []float32, activation func(float64) float64) {
	for i, v := range x {
		x[i] = float32(activation(float64(v)))
	}
}

// Pool sets out to the mean of the rows of x, which are as wide as out, or to the largest value of each column. With no
// rows, out is zero.
func Pool(out, x []float32, largest bool) error {
	if !divides(len(out), len(x)) {
		return errorf("Pool: x has %d values; want a multiple of out's %d", len(x), len(out))
	}
	rows := len(x) / len(out)
	for c := range out {
		sum, top := 0.0, math.Inf(-1)
		for r := range rows {
			value := float64(x[r*len(out)+c])
			sum, top = sum+value, max(top, value)
		}
		switch {
		case rows == 0:
			out[c] = 0
		case largest:
			out[c] = float32(top)
		default:
			out[c] = float32(sum / float64(rows))
		}
	}
	return nil
}
