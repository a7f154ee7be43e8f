package checkpoint

import (
	"encoding/binary"
	"runtime"
	"slices"
	"sync"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/float16"
)

// A GPU rounds activations to 8 bits for a BF16 weight, and to 11 for any other. Some networks magnify that rounding: a
// router overturns its choice, or a recurrent layer or sharp attention multiplies the errors. For those the loader turns
// BF16 matrices into F16, which has the same size and holds every such value from 2⁻¹⁷ up to its limit.
//
// A rank decides by the values of its own share. Ranks that decide differently only round differently.

// minLargest is the least that a matrix's largest value may be. F16 rounds the smallest values by 2⁻¹⁵ of that.
const minLargest = 0x1p-10

// MagnifiesRounding notes that the network is one of those.
func (l *Loader) MagnifiesRounding() { l.usage.magnifiesRounding = true }

// Alike runs load, and sees that either all the BF16 matrices that it takes become F16, or none.
func (l *Loader) Alike(load func()) {
	first := len(l.usage.matrices)
	load()
	l.usage.alike[first] = len(l.usage.matrices) - first
}

// planHalves marks the BF16 matrices. Their values are first read as they are copied.
func (u *Usage) planHalves() {
	for first := 0; first < len(u.matrices); {
		count := max(1, u.alike[first])
		group := slices.DeleteFunc(slices.Clone(u.matrices[first:][:count]), matrix.hasOtherThanBF16)
		allFit := sync.OnceValue(func() bool { return !slices.ContainsFunc(group, matrix.needsBF16) })
		for _, m := range group {
			for i := range m {
				m[i].becomesF16 = allFit
			}
		}
		first += count
	}
}

func (m matrix) hasOtherThanBF16() bool {
	return slices.ContainsFunc(m, func(t tensor) bool { return t.dtype != "BF16" })
}

// needsBF16 reports whether a matrix is too large or too small in scale for F16.
func (m matrix) needsBF16() bool {
	var pieces [][]byte
	for _, t := range m {
		held := [][]byte{t.data}
		if t.held != nil {
			held = t.held()
		}
		for _, data := range held {
			pieces = slices.AppendSeq(pieces, slices.Chunk(data, pieceBytes))
		}
	}
	largest := make([]uint16, len(pieces)+1)
	// A file that is cut short fails the copy as well.
	_ = inParallel(runtime.GOMAXPROCS(0), len(pieces), func(i int) error {
		largest[i] = largestMagnitude(pieces[i])
		return nil
	})
	value := float16.FromBFloat(slices.Max(largest))
	return !(value == 0 || minLargest <= value && value <= float16.MaxHalf)
}

// largestMagnitude compares bfloats by their bits, which puts a NaN above all others.
func largestMagnitude(data []byte) (largest uint16) {
	for ; len(data) >= 2; data = data[2:] {
		largest = max(largest, binary.LittleEndian.Uint16(data)&0x7fff)
	}
	return largest
}

var halfOfBFloat = sync.OnceValue(func() *[1 << 16]uint16 {
	var table [1 << 16]uint16
	for bits := range table {
		table[bits] = float16.ToHalf(float16.FromBFloat(uint16(bits)))
	}
	return &table
})

// toHalves converts bfloats in place.
func toHalves(data []byte) {
	table := halfOfBFloat()
	for ; len(data) >= 2; data = data[2:] {
		binary.LittleEndian.PutUint16(data, table[binary.LittleEndian.Uint16(data)])
	}
}

// typeAfterStaging returns the type of the weights that are made from m, which the file has as dtype.
func (m matrix) typeAfterStaging(dtype weft.DType) weft.DType {
	if dtype == weft.BF16 && m[0].dtype == "F16" {
		return weft.F16
	}
	return dtype
}

// finishHalves is typeAfterStaging for data that was gathered from m. It converts the data if no stager has.
func (m matrix) finishHalves(dtype weft.DType, data []byte) weft.DType {
	if t := m[0]; t.dtype == "BF16" && t.becomesF16 != nil && t.becomesF16() {
		eachPiece(data, toHalves)
		return weft.F16
	}
	return m.typeAfterStaging(dtype)
}
