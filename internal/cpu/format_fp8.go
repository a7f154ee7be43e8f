package cpu

import "github.com/weft/weft/internal/float16"

// FP8 weights have too wide a range for the integer loops, so the float loops read them. A group of a panel is the 16
// rows' float32 scales, and then the codes column by column.
const (
	fp8Cols       = 128
	fp8ScaleBytes = 4 * lanes
	// fp8Divisor is how much less an e4m3 float is worth once its bits are read as those of a float16.
	fp8Divisor = 256
)

// e4m3 has the value of each code.
var e4m3 = func() (values [256]float32) {
	for code := range values {
		values[code] = float16.FromE4M3(byte(code))
	}
	return values
}()

// fp8Groups fills a panel from rows of FP8_B128 blocks.
func fp8Groups(to, from []byte, rowBytes int) {
	const blockBytes = 4 + fp8Cols
	for at := 0; at < rowBytes; at, to = at+blockBytes, to[lanes*blockBytes:] {
		scales, codes := view[uint32](to[:fp8ScaleBytes]), (*[fp8Cols * lanes]byte)(to[fp8ScaleBytes:])
		for lane := range len(from) / rowBytes {
			block := from[lane*rowBytes+at:][:blockBytes]
			scales[lane] = word(block, 0)
			for col, code := range block[4:] {
				codes[col*lanes+lane] = code
			}
		}
	}
}

// fp8Group returns the parts of the group that holds a column of a panel.
func (w *weight) fp8Group(panel, col int) (scales []float32, codes []byte) {
	group := w.from(panel, col)
	return view[float32](group[:fp8ScaleBytes]), group[fp8ScaleBytes:]
}

func (w *weight) decodeFP8(out []float32, panel, lane int) {
	for k := 0; k < len(out); k += fp8Cols {
		scales, codes := w.fp8Group(panel, k)
		for i := range min(fp8Cols, len(out)-k) {
			out[k+i] = scales[lane] * e4m3[codes[i*lanes+lane]]
		}
	}
}

// fp8 sums each group from zero, and then scales it.
func (p *product) fp8() {
	part := resize(&p.part, len(p.sums))
	p.floats = floatProduct{out: part, outStride: p.stride(), start: zeros[:]}
	for k := 0; k < p.w.cols; k += fp8Cols {
		for i := range p.panels() {
			scales, _ := p.w.fp8Group(p.panel(i), k)
			copy(p.scales[i*lanes:], scales)
		}
		_, codes := p.w.fp8Group(p.panel(0), k)
		p.floatStretch(codes, k, fp8Cols)
		for r := range p.rows {
			p.loops.scaleBy(p.row(part, r), p.row(part, r), p.scales[:], fp8Divisor)
		}
		p.loops.add(p.sums, p.sums, part)
	}
}
