package cpu

import (
	"math"

	"github.com/weft/weft/internal/op"
)

// stripCols is how many columns of one span a task convolves.
const stripCols = 512

// recurrent holds the jobs of ShortConv and DeltaNet. A task goes through the rows of a span one by one, so the bits do
// not depend on how a sequence is cut into spans.
//
// A state begins with the convolution's ring, whose row p mod taps is the input at position p. In a delta net, a
// matrix for each value head follows, laid out as deltaStep says.
type recurrent struct {
	loops  *loops
	spaces []recurrentSpace

	short *op.ShortConv
	delta *op.DeltaNet

	spans     []recurrentSpan
	convolved op.Tensor // a delta net's q, k and v, after their activation
}

type recurrentSpace struct {
	weights, term, change []float32
	step                  deltaStep
	_                     [cacheLine]byte
}

type recurrentSpan struct {
	state               []float32
	row, position, rows int
}

func (j *recurrent) findSpans(r *op.Recurrence) {
	j.spans = j.spans[:0]
	first := 0
	for i, span := range r.Batch.Spans {
		j.spans = append(j.spans, recurrentSpan{state: row(&r.States, int(r.Slots.I32[i])), row: first, position: span.Start, rows: span.Rows})
		first += span.Rows
	}
}

// A strip is some columns of the convolution of one span.
type strip struct {
	*recurrentSpan
	loops       *loops
	space       *recurrentSpace
	first, cols int
	width, taps int // of the whole convolution
}

func (j *recurrent) countStrips(kernel *op.Tensor) int {
	return len(j.spans) * ceilDiv(kernel.Rows, stripCols)
}

// openStrip returns a task's strip, with its weights laid out as a row for each tap.
func (j *recurrent) openStrip(kernel *op.Tensor, task, worker int) strip {
	s := strip{recurrentSpan: &j.spans[task%len(j.spans)], loops: j.loops, space: &j.spaces[worker], width: kernel.Rows, taps: kernel.Cols}
	s.first = task / len(j.spans) * stripCols
	s.cols = min(stripCols, s.width-s.first)
	resize(&s.space.weights, s.taps*s.cols)
	for tap := range s.taps {
		weights, from := s.weights(tap), kernel.F32[s.first*s.taps+tap:]
		for i := range weights {
			weights[i] = from[i*s.taps]
		}
		if s.position == 0 {
			clear(s.input(tap))
		}
	}
	return s
}

// of returns the strip's part of a whole row.
func (s *strip) of(row []float32) []float32 { return row[s.first:][:s.cols] }

func (s *strip) weights(tap int) []float32 { return s.space.weights[tap*s.cols:][:s.cols] }

// input returns the place in the ring for row i of the span, and so for every taps-th row before it.
func (s *strip) input(i int) []float32 { return s.of(s.state[(s.position+i)%s.taps*s.width:]) }

// convolve works out row i of the span, whose input is in the ring.
func (s *strip) convolve(out []float32, i int) {
	term := resize(&s.space.term, s.cols)
	s.loops.scaleBy(out, s.input(i+1), s.weights(0), 1)
	for tap := 1; tap < s.taps; tap++ {
		s.loops.scaleBy(term, s.input(i+1+tap), s.weights(tap), 1)
		s.loops.add(out, out, term)
	}
}

func (k *kernels) ShortConv(args *op.ShortConv) error {
	j := &k.recurrent
	j.short = args
	j.findSpans(&args.Recurrence)
	k.pool.run(j.countStrips(&args.Kernel), (*shortConvStrips)(j))
	return nil
}

// shortConvStrips is the job of a ShortConv.
type shortConvStrips recurrent

func (j *shortConvStrips) do(task, worker int) {
	a := j.short
	s := (*recurrent)(j).openStrip(&a.Kernel, task, worker)
	for i := range s.rows {
		out, x := s.of(row(&a.Out, s.row+i)), row(&a.X, s.row+i)
		b, c, v := s.of(x), s.of(x[s.width:]), s.of(x[2*s.width:])
		j.loops.scaleBy(s.input(i), b, v, 1)
		s.convolve(out, i)
		if a.Bias.Present() {
			j.loops.add(out, out, s.of(a.Bias.F32))
		}
		j.loops.scaleBy(out, out, c, 1)
	}
}

func (k *kernels) DeltaNet(args *op.DeltaNet) error {
	j := &k.recurrent
	j.delta = args
	j.findSpans(&args.Recurrence)
	j.convolved.Cols = args.QKV.Cols
	resize(&j.convolved.F32, len(args.QKV.F32))
	k.pool.run(j.countStrips(&args.Kernel), (*deltaStrips)(j))
	k.pool.run(len(j.spans)*args.Shape.ValueHeads, (*deltaHeads)(j))
	return nil
}

// deltaStrips is the job of a delta net's convolution.
type deltaStrips recurrent

func (j *deltaStrips) do(task, worker int) {
	s := (*recurrent)(j).openStrip(&j.delta.Kernel, task, worker)
	for i := range s.rows {
		out := s.of(row(&j.convolved, s.row+i))
		copy(s.input(i), s.of(row(&j.delta.QKV, s.row+i)))
		s.convolve(out, i)
		j.loops.activate(out, out, ones, op.SiLU)
	}
}

// deltaHeads is the job of the delta rule. A task is one value head of one span.
type deltaHeads recurrent

func (j *deltaHeads) do(task, worker int) {
	a, space := j.delta, &j.spaces[worker]
	span, head := &j.spans[task%len(j.spans)], task/len(j.spans)
	keyDim, valueDim := a.Shape.KeyDim, a.Shape.ValueDim
	matrix := span.state[len(a.Kernel.F32)+head*keyDim*valueDim:][:keyDim*valueDim]
	if span.position == 0 {
		clear(matrix)
	}
	// Each step reads the matrix with the next row's key as it goes. One that changes nothing does so for the first row.
	step, last := &space.step, span.row+span.rows-1
	_, k, _ := j.inputs(span.row, head)
	*step = deltaStep{
		state: matrix, change: resize(&space.change, valueDim), out: resize(&space.term, valueDim),
		key: k, query: k, nextKey: k, kept: 1,
	}
	clear(step.change)
	j.loops.delta(step)

	for r := span.row; r <= last; r++ {
		q, k, v := j.inputs(r, head)
		kept := exp(a.DecayScale.F32[head] * softplus(row(&a.Decay, r)[head]+a.DecayBias.F32[head]))
		strength := 1 / (1 + exp(-row(&a.Strength, r)[head]))
		// k is not scaled to length 1. Instead its scale goes into what was read with it, and into the change.
		keyScale := j.inverseLength(k)
		j.loops.mix(step.change, v, -strength*kept*keyScale*keyScale, strength*keyScale)

		out := row(&a.Out, r)[head*valueDim:][:valueDim]
		step.key, step.query, step.out, step.kept = k, q, out, kept
		_, step.nextKey, _ = j.inputs(min(r+1, last), head)
		j.loops.delta(step)

		j.loops.multiply(out, j.inverseLength(q)/float32(math.Sqrt(float64(keyDim))))
		j.loops.normalise(out, out, &a.Norm)
		j.loops.activate(out, row(&a.Gate, r)[head*valueDim:], out, op.SiLU)
	}
}

// inputs returns the convolved values of a row that a value head takes.
func (j *deltaHeads) inputs(r, head int) (q, k, v []float32) {
	shape, qkv := &j.delta.Shape, row(&j.convolved, r)
	keyAt, keyWidth := j.delta.KeyHead(head)*shape.KeyDim, shape.KeyHeads*shape.KeyDim
	return qkv[keyAt:][:shape.KeyDim], qkv[keyWidth+keyAt:][:shape.KeyDim], qkv[2*keyWidth+head*shape.ValueDim:][:shape.ValueDim]
}

func (j *deltaHeads) inverseLength(x []float32) float32 {
	return float32(1 / math.Sqrt(j.loops.sumSquares(x)+1e-6))
}

// softplus is ln(1 + eˣ), in a form that cannot overflow.
func softplus(x float32) float32 {
	return max(x, 0) + float32(math.Log1p(math.Exp(-math.Abs(float64(x)))))
}
