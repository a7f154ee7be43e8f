package cpu

import (
	"cmp"
	"fmt"

	"github.com/weft/weft/internal/float16"
	"github.com/weft/weft/internal/op"
)

// weight is a matrix in panels of 16 rows; the last panel is filled up with zeros. A panel is a run of groups of columns.
type weight struct {
	lease
	dtype      op.DType
	method     method
	format     *format // nil for floats
	rows, cols int
	groupCols  int
	groupBytes int
	panelBytes int
}

// A method is a way to lay a weight out and multiply it.
type method int

const (
	asFloats   method = iota // a group is one column
	asPairs                  // BF16 for AMX: see matrixLoops
	asFP8                    // see fp8Groups
	asIntegers               // see format and integerLoops
	asDecoded                // a format that has no integer loops
)

func (l *loops) methodFor(dtype op.DType, cols int) method {
	switch {
	case dtype == op.BF16 && l.matrix != nil && cols%blockCols == 0:
		return asPairs
	case isFloat(dtype):
		return asFloats
	case dtype == op.FP8_B128:
		return asFP8
	case l.integer != nil && l.integer.dot[dtype] != nil:
		return asIntegers
	}
	return asDecoded
}

func (k *kernels) NewWeight(data op.WeightData) (op.Resource, error) {
	w := &weight{dtype: data.Type, method: k.loops.methodFor(data.Type, data.Cols), format: formats[data.Type], rows: data.Rows, cols: data.Cols}
	if w.method == asDecoded && w.format == nil {
		return nil, fmt.Errorf("weft: NewWeight: the cpu backend has no format for %v", w.dtype)
	}
	values, size := data.Type.Block()
	w.groupCols, w.groupBytes = max(values, data.Group), lanes*size
	if f := w.format; f != nil && f.decodeKept == nil {
		w.groupBytes = f.headerBytes() + w.groupCols/blockCols*f.blockBytes()
	}
	w.panelBytes = ceilDiv(w.cols, w.groupCols) * w.groupBytes
	var err error
	if w.lease, err = k.weights.take(w.panels() * w.panelBytes); err != nil {
		return nil, err
	}
	job := &repack{weight: w, file: data, errs: make([]error, k.pool.workers())}
	k.pool.run(ceilDiv(w.panels(), repackPanels), job)
	if err := cmp.Or(job.errs...); err != nil {
		_ = w.Free() // the first error is the cause
		return nil, fmt.Errorf("weft: NewWeight: %w", err)
	}
	return w, nil
}

// isFloat reports whether the float loops take this type as it is.
func isFloat(dtype op.DType) bool { return dtype == op.F32 || dtype == op.F16 || dtype == op.BF16 }

func (w *weight) panels() int { return ceilDiv(w.rows, lanes) }

// from returns the data from the group that holds column col of a panel onwards.
func (w *weight) from(panel, col int) []byte {
	return w.data[panel*w.panelBytes+col/w.groupCols*w.groupBytes:]
}

// block returns the quantised block that holds column col of a panel, and its group's header.
func (w *weight) block(panel, col int) (header, block []byte) {
	group, size := w.from(panel, col), w.format.blockBytes()
	header = group[:w.format.headerBytes()]
	return header, group[len(header)+col%w.groupCols/blockCols*size:][:size]
}

// decodeRow sets out to row r.
func (w *weight) decodeRow(out []float32, r int) {
	panel, lane := r/lanes, r%lanes
	switch w.method {
	case asFloats:
		widen(out, w.dtype, w.from(panel, 0)[lane*floatBytes(w.dtype):], lanes)
	case asPairs:
		decodePairs(out, view[uint32](w.from(panel, 0))[lane:])
	case asFP8:
		w.decodeFP8(out, panel, lane)
	default:
		w.decode(out, r, 0)
	}
}

// decode fills out with the weights of quantised row r from col on.
func (w *weight) decode(out []float32, r, col int) {
	if w.format.decodeKept != nil {
		w.decodeKept(out, r, col)
		return
	}
	perGroup, first, size := w.groupCols/blockCols, w.format.headerBytes(), w.format.blockBytes()
	group, b := w.from(r/lanes, col), col%w.groupCols/blockCols
	for ; len(out) > 0; out, b = out[blockCols:], b+1 {
		if b == perGroup {
			group, b = group[w.groupBytes:], 0
		}
		w.format.scheme.decode(w.format, (*[blockCols]float32)(out), group, group[first+b*size:], r%lanes)
	}
}

// widen fills out with the floats that lie stride elements apart in data.
func widen(out []float32, dtype op.DType, data []byte, stride int) {
	switch dtype {
	case op.F32:
		values := view[float32](data)
		for i := range out {
			out[i] = values[i*stride]
		}
	case op.F16:
		values := view[uint16](data)
		for i := range out {
			out[i] = float16.FromHalf(values[i*stride])
		}
	case op.BF16:
		values := view[uint16](data)
		for i := range out {
			out[i] = float16.FromBFloat(values[i*stride])
		}
	case op.FP8_B128:
		for i := range out {
			out[i] = e4m3[data[i*stride]] * (1.0 / fp8Divisor)
		}
	}
}
