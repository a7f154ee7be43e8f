package cpuref

// AWQ is a weight as an AutoAWQ "gemm" checkpoint stores it, all little-endian.
type AWQ struct {
	Rows    int    // outputs: a multiple of 8
	Cols    int    // inputs: a multiple of Group
	Group   int    // inputs that share a scale and a zero
	QWeight []byte // int32 [Cols, Rows/8]
	QZeros  []byte // int32 [Cols/Group, Rows/8]
	Scales  []byte // float16 [Cols/Group, Rows]
}

// DecodeRow sets out to the Cols weights of one output, each (q − zero) × scale.
func (w AWQ) DecodeRow(out []float32, row int) error {
	if w.Rows%8 != 0 || !divides(w.Group, w.Cols) {
		return errorf("DecodeRow: Rows (%d) must be a multiple of 8, and Cols (%d) of Group (%d)", w.Rows, w.Cols, w.Group)
	}
	if row < 0 || row >= w.Rows || len(out) != w.Cols {
		return errorf("DecodeRow: row is %d and out has %d values; the weight is %d×%d", row, len(out), w.Rows, w.Cols)
	}
	groups := w.Cols / w.Group
	if len(w.QWeight) != w.Cols*w.Rows/2 || len(w.QZeros) != groups*w.Rows/2 || len(w.Scales) != groups*w.Rows*2 {
		return errorf("DecodeRow: QWeight, QZeros and Scales have %d, %d and %d bytes; want %d, %d and %d",
			len(w.QWeight), len(w.QZeros), len(w.Scales), w.Cols*w.Rows/2, groups*w.Rows/2, groups*w.Rows*2)
	}
	// From the lowest nibble up, word c holds outputs 8c + {0, 2, 4, 6, 1, 3, 5, 7}.
	nibble := row/8*8 + [8]int{0, 4, 1, 5, 2, 6, 3, 7}[row%8]
	for k := range out {
		group := k / w.Group
		q, zero := field(w.QWeight, 4, 1, k*w.Rows+nibble), field(w.QZeros, 4, 1, group*w.Rows+nibble)
		out[k] = float32(q-zero) * half(w.Scales[2*(group*w.Rows+row):])
	}
	return nil
}
