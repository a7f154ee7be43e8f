package cpu

import (
	"encoding/binary"
	"math"
	"math/bits"

	"github.com/weft/weft/internal/float16"
	"github.com/weft/weft/internal/iqgrid"
)

// This file has the IQ2 and IQ3 formats, in which several weights share an index into a grid of magnitudes. They have
// no code for each weight, so a panel keeps the file's blocks as they are.

const gridCols = 256 // in a block of the file

// eight is how 8 consecutive weights are stored: weight = ± d × (2 × factor + 1) / 8 × magnitude.
type eight struct {
	front, back uint32 // the magnitudes of the first four and of the last four, a byte each
	signs       byte   // a set bit makes that weight negative
	factor      byte
}

// gridFormat makes the format whose blocks start with a float16 d, and in which read finds eight number i.
func gridFormat(read func(block []byte, i int) eight) *format {
	return &format{fill: (*repack).keepBlocks, decodeKept: func(out []float32, block []byte) {
		d := float16.FromHalf(binary.LittleEndian.Uint16(block)) / 8
		for i := range gridCols / 8 {
			e := read(block, i)
			scale := d * differences[255+2*int(e.factor)+1]
			decodeFour((*[4]float32)(out[8*i:]), scale, e.front, e.signs)
			decodeFour((*[4]float32)(out[8*i+4:]), scale, e.back, e.signs>>4)
		}
	}}
}

func decodeFour(out *[4]float32, scale float32, magnitudes uint32, signs byte) {
	weight := func(i int) float32 {
		size := scale * differences[255+int(byte(magnitudes>>(8*i)))]
		return math.Float32frombits(math.Float32bits(size) ^ uint32(signs>>i)<<31)
	}
	out[0], out[1], out[2], out[3] = weight(0), weight(1), weight(2), weight(3)
}

// withEighthSign completes the seven signs at the bottom of stored, so that an even number are set.
func withEighthSign(stored uint32) byte {
	seven := byte(stored & 127)
	return seven | byte(bits.OnesCount8(seven))<<7
}

func readIQ2XXS(block []byte, i int) eight {
	index, shared := int(block[2+i/4*8+i%4]), word(block[2:], i/4*2+1)
	front, back := iqgrid.IQ2XXS[2*index], iqgrid.IQ2XXS[2*index+1]
	return eight{front: front, back: back, signs: withEighthSign(shared >> (i % 4 * 7)), factor: byte(shared >> 28)}
}

func readIQ2XS(block []byte, i int) eight {
	code := uint32(binary.LittleEndian.Uint16(block[2+2*i:]))
	front, back := iqgrid.IQ2XS[2*(code&511)], iqgrid.IQ2XS[2*(code&511)+1]
	return eight{front: front, back: back, signs: withEighthSign(code >> 9), factor: nibble(block[66:], i/2)}
}

func readIQ2S(block []byte, i int) eight {
	index := int(block[2+i]) | int(block[66+i/4]>>(i%4*2)&3)<<8
	front, back := iqgrid.IQ2S[2*index], iqgrid.IQ2S[2*index+1]
	return eight{front: front, back: back, signs: block[34+i], factor: nibble(block[74:], i/2)}
}

func readIQ3XXS(block []byte, i int) eight {
	shared := word(block[66:], i/4)
	front, back := iqgrid.IQ3XXS[block[2+2*i]], iqgrid.IQ3XXS[block[3+2*i]]
	return eight{front: front, back: back, signs: withEighthSign(shared >> (i % 4 * 7)), factor: byte(shared >> 28)}
}

func readIQ3S(block []byte, i int) eight {
	high := int(block[66+i/4] >> (i % 4 * 2))
	front, back := iqgrid.IQ3S[int(block[2+2*i])|high&1<<8], iqgrid.IQ3S[int(block[3+2*i])|high&2<<7]
	return eight{front: front, back: back, signs: block[74+i], factor: nibble(block[106:], i/4)}
}

// keepBlocks fills a panel with its rows as the file has them.
func (r *repack) keepBlocks(panel, rows int) {
	rowBytes := r.panelBytes / lanes
	copy(r.from(panel, 0), r.file.Data[panel*r.panelBytes:][:rows*rowBytes])
}

// decodeKept is decode for a format that keeps the file's blocks. It takes whole ones.
func (w *weight) decodeKept(out []float32, r, col int) {
	size := w.groupBytes / lanes
	blocks := w.data[(r*(w.cols/w.groupCols)+col/w.groupCols)*size:]
	for ; len(out) > 0; out, blocks = out[w.groupCols:], blocks[size:] {
		w.format.decodeKept(out, blocks)
	}
}
