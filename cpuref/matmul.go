package cpuref

// MatMul sets out (rows×N) to x (rows×k) times the transpose of w (N×k).
func MatMul(out, x, w []float32, k int) error {
	if !divides(k, len(x)) || !divides(k, len(w)) {
		return errorf("MatMul: k is %d; it must divide the lengths of x (%d) and w (%d)", k, len(x), len(w))
	}
	rows, n := len(x)/k, len(w)/k
	if len(out) != rows*n {
		return errorf("MatMul: out has %d values; want %d×%d", len(out), rows, n)
	}
	for r := range rows {
		for c := range n {
			out[r*n+c] = float32(dot(x[r*k:(r+1)*k], w[c*k:(c+1)*k]))
		}
	}
	return nil
}

func dot(a, b []float32) float64 {
	var sum float64
	for i := range a {
		sum += float64(a[i]) * float64(b[i])
	}
	return sum
}
