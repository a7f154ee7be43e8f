package cpu

import (
	"encoding/binary"
	"math"
)

// s × a × q for the first 16 columns, and b in place of a for the rest. s is a float32, a and b are e4m3 floats, and q is
// an e2m1 float.
var splitE2M1 = &scheme{headerSize: 4, decode: decodeSplitE2M1}

func codesNVFP4(q *codes, g []byte, b int) {
	for i := range q {
		eight := uint64(binary.LittleEndian.Uint32(g[20+16*b+4*i:]))
		eight = (eight | eight<<16) & 0x0000ffff0000ffff
		eight = (eight | eight<<8) & 0x00ff00ff00ff00ff
		q[i] = (eight | eight<<4) & (15 * eachByte)
	}
}

func factorsNVFP4(g []byte, b int) (first, second byte) { return g[4+2*b] & 127, g[5+2*b] & 127 }

// headerFloat returns the float32 whose halves are a row's two fields.
func headerFloat(header []byte, lane int) float32 {
	fields := view[uint16](header)
	return math.Float32frombits(uint32(fields[lane]) | uint32(fields[lanes+lane])<<16)
}

func decodeSplitE2M1(f *format, out *[blockCols]float32, header, block []byte, lane int) {
	var q codes
	f.getCodes(&q, block, lane)
	scale := headerFloat(header, lane)
	for i, eight := range q {
		factor := e4m3[block[i/2*lanes+lane]] / 2 // the levels are twice the floats
		for j := range 8 {
			out[8*i+j] = scale * (factor * differences[255+int(levelsMXFP4[eight>>(8*j)&15])])
		}
	}
}
