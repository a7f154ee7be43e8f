package cpuref

import (
	"cmp"
	"math"
	"slices"
)

// RoundBF16 returns the nearest bfloat16, the even one on a tie.
func RoundBF16(v float32) float32 {
	const digits, leastExponent = 8, -125
	_, exponent := math.Frexp(float64(v))
	step := math.Ldexp(1, max(exponent, leastExponent)-digits)
	rounded := math.RoundToEven(float64(v)/step) * step
	if math.Abs(rounded) > math.MaxFloat32 {
		rounded = math.Copysign(math.Inf(1), rounded)
	}
	return float32(rounded)
}

// IndexScores sets scores[s] to Σ_j weights[j] × ReLU(q_j·keys_s) for one row, where q holds a head
// for each weight and keys a key for each score. The caller passes only the keys that the row may see.
func IndexScores(scores, q, weights, keys []float32) error {
	if !divides(len(weights), len(q)) {
		return errorf("IndexScores: weights has %d values; that must divide the %d of q", len(weights), len(q))
	}
	dim := len(q) / len(weights)
	if len(keys) != len(scores)*dim {
		return errorf("IndexScores: keys has %d values; want %d×%d", len(keys), len(scores), dim)
	}
	for s := range scores {
		var sum float64
		for j, w := range weights {
			sum += float64(w) * max(0, dot(q[j*dim:(j+1)*dim], keys[s*dim:(s+1)*dim]))
		}
		scores[s] = float32(sum)
	}
	return nil
}

// TopK fills selected with the indices of the best scores, in ascending order, and with -1 once
// they run out. A tie goes to the lower index, the two zeros tie, and a NaN ranks above every number.
func TopK(selected []int32, scores []float32) {
	order := make([]int32, len(scores))
	for i := range order {
		order[i] = int32(i)
	}
	// cmp.Compare puts a NaN first, so ascending order of the negated scores is best first.
	slices.SortStableFunc(order, func(a, b int32) int { return cmp.Compare(-scores[a], -scores[b]) })
	taken := copy(selected, order)
	slices.Sort(selected[:taken])
	for i := taken; i < len(selected); i++ {
		selected[i] = -1
	}
}

// AttendSelected is Attend for every head of one row, over the keys of dim values that selected
// names; -1 names none. A head's values are the first len(out)/heads of each key.
func AttendSelected(out, q, keys []float32, dim int, selected []int32, scale float32) error {
	if !divides(dim, len(q)) || !divides(dim, len(keys)) || !divides(len(q)/dim, len(out)) || len(out) > len(q) {
		return errorf("AttendSelected: dim is %d; it must divide the lengths of q (%d) and keys (%d), and out (%d) must hold up to that many for each head",
			dim, len(q), len(keys), len(out))
	}
	heads := len(q) / dim
	valueDim := len(out) / heads
	var seen, values [][]float32
	for i, s := range selected {
		if s < -1 || int(s) >= len(keys)/dim {
			return errorf("AttendSelected: selected[%d] is %d; want -1 to %d", i, s, len(keys)/dim-1)
		}
		if s >= 0 {
			key := keys[int(s)*dim:][:dim]
			seen, values = append(seen, key), append(values, key[:valueDim])
		}
	}
	for h := range heads {
		if err := Attend(out[h*valueDim:][:valueDim], q[h*dim:][:dim], seen, values, scale); err != nil {
			return err
		}
	}
	return nil
}
