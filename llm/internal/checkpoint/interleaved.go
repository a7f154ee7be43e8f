package checkpoint

import (
	"encoding/binary"
	"fmt"
	"runtime"
	"slices"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/op"
)

// In the safetensors files of gpt-oss, the outputs of an expert's gate and up alternate. Its matrices take one of two forms:
//
//	NAME                      floats, experts × inputs × outputs
//	NAME_blocks, NAME_scales  MXFP4, experts × outputs × blocks of 32 inputs: 16 bytes of codes, and one of scale

const (
	mxfp4Values    = 32
	mxfp4CodeBytes = mxfp4Values / 2
)

// InterleavedExperts is Experts for a checkpoint that, unless it is GGUF, has them in that form.
func (l *Loader) InterleavedExperts(names ExpertNames, count, width, hidden int) Stacks {
	if l.checkpoint.GGUF != nil {
		return l.Experts(names, count, width, hidden)
	}
	return l.transposedExperts(names, count, width, hidden, false)
}

// transposedExperts loads experts whose floats are stored inputs × outputs. With inTurn, all of a gate precedes its up.
func (l *Loader) transposedExperts(names ExpertNames, count, width, hidden int, inTurn bool) Stacks {
	outer := All(hidden)
	inner := l.innerOfExperts(width, func() source {
		stored, dtype := l.takeInterleaved(names.Down, interleaving{experts: count, stacks: 1, rows: outer, cols: All(width)})
		return source{tensors: stored, cols: width, form: plainForm(dtype)}
	})
	halves := l.deinterleave(names.GateUp, interleaving{experts: count, stacks: 2, rows: inner, cols: outer, inTurn: inTurn})
	down := l.deinterleave(names.Down, interleaving{experts: count, stacks: 1, rows: outer, cols: inner})
	return Stacks{Gate: halves[0], Up: halves[1], Down: down[0], Inner: inner}
}

// InterleavedBiases loads the biases of such experts, with a row for each expert. The leader alone gets those of down.
func (l *Loader) InterleavedBiases(names ExpertNames, count int, inner Part, hidden int) (gate, up, down *weft.Tensor) {
	var gates, ups, downs []float32
	if l.checkpoint.GGUF != nil {
		gates = l.FloatsOf(inner, names.Gate, "bias", count, inner.size)
		ups = l.FloatsOf(inner, names.Up, "bias", count, inner.size)
		l.OnLeader(func() { downs = l.Floats(names.Down, "bias", count, hidden) })
	} else {
		both := l.FloatsOf(inner.Times(2), withEnding(names.GateUp, "_bias"), "", count, 2*inner.size)
		for i := 0; i < len(both); i += 2 {
			gates, ups = append(gates, both[i]), append(ups, both[i+1])
		}
		l.OnLeader(func() { downs = l.Floats(withEnding(names.Down, "_bias"), "", count, hidden) })
	}
	return l.Table(gates, count), l.Table(ups, count), l.Table(downs, count)
}

func withEnding(module Name, ending string) Name {
	return Name{Safetensors: module.Safetensors + ending}
}

// interleaving is the size of some stacks of rows×cols matrices, whose rows alternate in the file.
type interleaving struct {
	experts, stacks int
	rows, cols      Part
	inTurn          bool // they do not alternate: all of one stack's rows come before the next's
}

// output returns which of an expert's outputs in the file is that row of a stack.
func (in interleaving) output(stack, row int) int {
	if in.inTurn {
		return stack*in.rows.size + row
	}
	return row*in.stacks + stack
}

// outputs returns how many an expert has in the file.
func (in interleaving) outputs() int { return in.stacks * in.rows.size }

// heldPieces returns the bytes that this rank takes from floats of that form.
func (in interleaving) heldPieces(data []byte, f form) (pieces [][]byte) {
	outputs := in.rows.Times(in.stacks)
	if in.inTurn {
		outputs = Join(slices.Repeat([]Part{in.rows}, in.stacks)...)
	}
	for expert := range slices.Chunk(data, len(data)/in.experts) {
		pieces = append(pieces, f.pieces(expert, in.cols, outputs)...)
	}
	return pieces
}

func (l *Loader) deinterleave(module Name, in interleaving) []*weft.Weight {
	stored, dtype := l.takeInterleaved(module, in)
	weights := make([]*weft.Weight, in.stacks)
	if l.err != nil {
		return weights
	}
	f, gather := plainForm(dtype), in.joinMXFP4
	if dtype != weft.MXFP4 {
		gather = in.transposeFloats
		stored[0].held = func() [][]byte { return in.heldPieces(stored[0].data, f) }
	}
	rows, cols := in.rows.Len(), in.cols.Len()
	l.count(f.label, in.experts*in.outputs(), in.cols.size, f.bytes(in.experts*in.stacks*rows, cols), stored)
	l.upload(stored, func(m matrix) error {
		expertBytes := f.bytes(op.StackedRows(rows), cols)
		for stack := range weights {
			data := make([]byte, in.experts*expertBytes)
			err := inParallel(runtime.GOMAXPROCS(0), in.experts, func(expert int) error {
				gather(data[expert*expertBytes:], m, expert, stack)
				return nil
			})
			if err == nil {
				weights[stack], err = l.device.NewWeight(m.finishHalves(dtype, data), in.experts*op.StackedRows(rows), cols, data)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
	return weights
}

func (l *Loader) takeInterleaved(module Name, in interleaving) (matrix, weft.DType) {
	outputs, inputs := in.outputs(), in.cols.size
	blocks := inputs / mxfp4Values
	if !l.Has(withEnding(module, "_blocks"), "") {
		t := l.take(module, "", in.experts, inputs, outputs)
		l.Fail(t.checkIsFloat())
		return matrix{t}, l.weightType(t)
	}
	if inputs%mxfp4Values != 0 {
		l.Fail(fmt.Errorf("%s has %d inputs, but MXFP4 needs a multiple of %d", module.Safetensors, inputs, mxfp4Values))
	}
	stored := matrix{
		l.take(withEnding(module, "_blocks"), "", in.experts, outputs, blocks, mxfp4CodeBytes),
		l.take(withEnding(module, "_scales"), "", in.experts, outputs, blocks),
	}
	for _, t := range stored {
		if t.dtype != "U8" {
			l.Fail(fmt.Errorf("tensor %s has type %s, but MXFP4 needs U8", t.name, t.dtype))
		}
	}
	return stored, weft.MXFP4
}

// transposeFloats writes one expert's matrix of a stack, row by row.
func (in interleaving) transposeFloats(to []byte, m matrix, expert, stack int) {
	const band = 32 // inputs whose cache lines are kept while the rows go by
	outputs, rows, cols := in.outputs(), in.rows.indices(), in.cols.indices()
	size := m.size() / (in.experts * in.cols.size * outputs)
	from := m[0].data[expert*in.cols.size*outputs*size:]
	for first := 0; first < len(cols); first += band {
		for i, row := range rows {
			output := in.output(stack, row)
			for j, col := range cols[first:min(first+band, len(cols))] {
				target, value := to[(i*len(cols)+first+j)*size:], from[(col*outputs+output)*size:]
				if size == 2 {
					*(*[2]byte)(target) = [2]byte(value)
				} else {
					*(*[4]byte)(target) = [4]byte(value)
				}
			}
		}
	}
}

// joinMXFP4 writes one expert's matrix of a stack as GGUF's blocks. Those start with their scale, and their byte i holds
// codes i and i+16, where the file's holds 2i and 2i+1.
func (in interleaving) joinMXFP4(to []byte, m matrix, expert, stack int) {
	le, blocks := binary.LittleEndian, in.cols.size/mxfp4Values
	cols := in.cols.runs()[0] // an inner width is divided into one run for each rank
	for _, row := range in.rows.indices() {
		first := (expert*in.outputs() + in.output(stack, row)) * blocks
		for b := first + cols.First/mxfp4Values; b < first+cols.end()/mxfp4Values; b++ {
			codes := m[0].data[b*mxfp4CodeBytes:][:mxfp4CodeBytes]
			to[0] = m[1].data[b]
			le.PutUint64(to[1:], spreadNibbles(le.Uint32(codes))|spreadNibbles(le.Uint32(codes[8:]))<<4)
			le.PutUint64(to[9:], spreadNibbles(le.Uint32(codes[4:]))|spreadNibbles(le.Uint32(codes[12:]))<<4)
			to = to[1+mxfp4CodeBytes:]
		}
	}
}

// spreadNibbles gives each of eight nibbles a byte of its own.
func spreadNibbles(nibbles uint32) uint64 {
	x := uint64(nibbles)
	x = (x | x<<16) & 0x0000ffff0000ffff
	x = (x | x<<8) & 0x00ff00ff00ff00ff
	return (x | x<<4) & 0x0f0f0f0f0f0f0f0f
}
