package cpuref

import "math"

// Rope is a rotary position embedding. The zero Rope does nothing.
type Rope struct {
	// Freqs turns pair i of a head by position × Freqs[i]. That product is rounded to float32, as it
	// was when models were trained. Values past the first 2·len(Freqs) of a head are left alone.
	Freqs []float32
	// Interleaved pairs value 2i with 2i+1, instead of i with i+len(Freqs).
	Interleaved bool
	// Scale multiplies the rotated values. 0 means 1.
	Scale float32
}

// Rotate applies rope in place to each head of x, all at one position.
func Rotate(x []float32, headDim, position int, rope Rope) error {
	pairs := len(rope.Freqs)
	if !divides(headDim, len(x)) || 2*pairs > headDim {
		return errorf("Rotate: headDim is %d; it must divide the %d values of x and hold the %d pairs of rope.Freqs", headDim, len(x), pairs)
	}
	scale := float64(rope.Scale)
	if scale == 0 {
		scale = 1
	}
	for i, freq := range rope.Freqs {
		sin, cos := math.Sincos(float64(float32(float32(position) * freq)))
		first, second := i, i+pairs
		if rope.Interleaved {
			first, second = 2*i, 2*i+1
		}
		for head := 0; head < len(x); head += headDim {
			a, b := float64(x[head+first]), float64(x[head+second])
			x[head+first], x[head+second] = float32(scale*(a*cos-b*sin)), float32(scale*(a*sin+b*cos))
		}
	}
	return nil
}

// Attend sets out to the mean of values, weighted by softmax(scale × q·key), for one head of one
// row. The caller passes only the positions that the row may see; with none, out is zero.
func Attend(out, q []float32, keys, values [][]float32, scale float32) error {
	return AttendWithSink(out, q, keys, values, scale, float32(math.Inf(-1)))
}

// AttendWithSink is Attend with one more score in the softmax, sink, whose value is zero.
func AttendWithSink(out, q []float32, keys, values [][]float32, scale, sink float32) error {
	return attend(out, q, keys, values, scale, sink, make([]float32, len(keys)))
}

// AttendWithBias is Attend with bias[p] added to the score of position p, after the scale.
func AttendWithBias(out, q []float32, keys, values [][]float32, scale float32, bias []float32) error {
	if len(bias) != len(keys) {
		return errorf("AttendWithBias: keys has %d positions and bias %d", len(keys), len(bias))
	}
	return attend(out, q, keys, values, scale, float32(math.Inf(-1)), bias)
}

func attend(out, q []float32, keys, values [][]float32, scale, sink float32, bias []float32) error {
	if len(keys) != len(values) {
		return errorf("Attend: keys has %d positions and values %d", len(keys), len(values))
	}
	scores, top := make([]float64, len(keys)), float64(sink)
	for p, key := range keys {
		if len(key) != len(q) || len(values[p]) != len(out) {
			return errorf("Attend: keys[%d] has %d values and values[%d] %d; q has %d and out %d", p, len(key), p, len(values[p]), len(q), len(out))
		}
		scores[p] = float64(scale)*dot(q, key) + float64(bias[p])
		top = max(top, scores[p])
	}
	total := math.Exp(float64(sink) - top)
	for p := range scores {
		scores[p] = math.Exp(scores[p] - top)
		total += scores[p]
	}
	sums := make([]float64, len(out))
	for p, value := range values {
		share := scores[p] / total
		for i, v := range value {
			sums[i] += share * float64(v)
		}
	}
	for i, sum := range sums {
		out[i] = float32(sum)
	}
	return nil
}

// QueryGrowth returns the factor by which Mistral 3 scales a query: 1 + growth × ln(1 + ⌊position / period⌋).
func QueryGrowth(position int, growth float32, period int) float32 {
	return float32(1 + float64(growth)*math.Log1p(math.Floor(float64(position)/float64(period))))
}
