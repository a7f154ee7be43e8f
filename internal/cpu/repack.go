package cpu

import (
	"encoding/binary"

	"github.com/weft/weft/internal/mmap"
	"github.com/weft/weft/internal/op"
)

// repackPanels are filled by one task: as many as share a cache line of an AWQ matrix.
const repackPanels = 8

// repack is the job that fills a weight.
type repack struct {
	*weight
	file op.WeightData
	errs []error // for each worker; the data may lie in a mapped file that is cut short meanwhile
}

func (r *repack) do(task, worker int) {
	if r.errs[worker] == nil {
		r.errs[worker] = mmap.Guard(func() error {
			r.fillPanels(task)
			return nil
		})
	}
}

func (r *repack) fillPanels(task int) {
	for panel := task * repackPanels; panel < min((task+1)*repackPanels, r.panels()); panel++ {
		rows := min(lanes, r.rows-panel*lanes)
		if r.format != nil && r.format.fill != nil {
			r.format.fill(r, panel, rows)
			continue
		}
		rowBytes := len(r.file.Data) / r.rows
		from := r.file.Data[panel*lanes*rowBytes:][:rows*rowBytes]
		to := r.from(panel, 0)[:r.panelBytes]
		switch {
		case r.format != nil:
			r.blocks(to, from, rowBytes)
		case r.method == asFP8:
			fp8Groups(to, from, rowBytes)
		case r.method == asPairs || r.dtype == op.F32:
			interleaveWords(view[uint32](to), from, rowBytes/4)
		default:
			interleaveHalves(to, from, r.cols)
		}
	}
}

// interleaveWords takes a cache line of each row at a time, so that what it writes stays in the cache until it is whole.
func interleaveWords(to []uint32, from []byte, words int) {
	const lineWords = cacheLine / 4
	for first := 0; first < words; first += lineWords {
		for lane := range len(from) / (4 * words) {
			for i := first; i < min(first+lineWords, words); i++ {
				to[i*lanes+lane] = word(from, lane*words+i)
			}
		}
	}
}

func interleaveHalves(to, from []byte, cols int) {
	rows, col := len(from)/(2*cols), 0
	if rows == lanes {
		for ; col+4 <= cols; col += 4 {
			for lane := 0; lane < lanes; lane += 4 {
				transpose4(to[2*(col*lanes+lane):], from[2*(lane*cols+col):], 2*cols)
			}
		}
	}
	for halves := view[uint16](to); col < cols; col++ {
		for lane := range rows {
			halves[col*lanes+lane] = binary.LittleEndian.Uint16(from[2*(lane*cols+col):])
		}
	}
}

// transpose4 moves 4×4 values of 16 bits, swapping single values and then pairs in 64-bit words.
func transpose4(to, from []byte, stride int) {
	const even, low, column = 0x0000ffff0000ffff, 0xffffffff, 2 * lanes
	le := binary.LittleEndian
	a, b, c, d := le.Uint64(from), le.Uint64(from[stride:]), le.Uint64(from[2*stride:]), le.Uint64(from[3*stride:])
	a, b = a&even|b&even<<16, a>>16&even|b&^even
	c, d = c&even|d&even<<16, c>>16&even|d&^even
	to = to[:3*column+8]
	le.PutUint64(to, a&low|c<<32)
	le.PutUint64(to[column:], b&low|d<<32)
	le.PutUint64(to[2*column:], a>>32|c&^low)
	le.PutUint64(to[3*column:], b>>32|d&^low)
}

// blocks fills a panel from rows of GGUF blocks, each of which becomes a row of a group.
func (r *repack) blocks(to, from []byte, rowBytes int) {
	f, q := r.format, new(codes)
	_, size := r.dtype.Block()
	headerBytes, factorBytes, blockBytes := f.headerBytes(), f.factorBytes(), f.blockBytes()
	fields, endsInByte := f.scheme.headerSize/2, f.scheme.headerSize%2 == 1
	for at := 0; at < rowBytes; at, to = at+size, to[r.groupBytes:] {
		header := view[uint16](to[:headerBytes])
		for lane, start := 0, at; start < len(from); lane, start = lane+1, start+rowBytes {
			group := from[start:][:size]
			for i := range fields {
				header[i*lanes+lane] = binary.LittleEndian.Uint16(group[f.scaleAt+2*i:])
			}
			if endsInByte {
				to[2*fields*lanes+lane] = group[f.scaleAt+2*fields]
			}
			for b := range r.groupCols / blockCols {
				block := to[headerBytes+b*blockBytes:][:blockBytes]
				if f.factors != nil {
					block[lane], block[lanes+lane] = f.factors(group, b)
				} else if f.factor != nil {
					block[lane] = f.factor(group, b)
				}
				f.codes(q, group, b)
				f.putCodes(view[uint32](block[factorBytes:]), lane, q)
			}
		}
	}
}

// awqShift is where a word of an AWQ matrix keeps each of its eight outputs.
var awqShift = [8]uint8{0, 16, 4, 20, 8, 24, 12, 28}

func (r *repack) awq(panel, rows int) {
	words := r.rows / 8
	for col := 0; col < r.cols; col += blockCols {
		header, block := r.block(panel, col)
		group := col / r.groupCols
		for first := 0; first < rows; first += 8 {
			at := (panel*lanes + first) / 8
			var inputs [blockCols]uint32
			for i := range inputs {
				inputs[i] = word(r.file.Data, (col+i)*words+at)
			}
			zeros := word(r.file.Zeros, group*words+at)
			for i, shift := range awqShift {
				lane := first + i
				view[uint16](header)[lane] = binary.LittleEndian.Uint16(r.file.Scales[2*(group*r.rows+8*at+i):])
				header[2*lanes+lane] = byte(zeros >> shift & 15)
				var q codes
				for j := range q {
					in := inputs[8*j:][:8]
					four := func(in []uint32) uint32 {
						return in[0]>>shift&15 | in[1]>>shift&15<<8 | in[2]>>shift&15<<16 | in[3]>>shift&15<<24
					}
					q[j] = uint64(four(in)) | uint64(four(in[4:]))<<32
				}
				r.format.putCodes(view[uint32](block), lane, &q)
			}
		}
	}
}
