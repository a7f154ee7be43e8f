package cpu

import (
	"math"

	"github.com/weft/weft/internal/op"
)

// taskValues is about the least work that is worth handing to another thread.
const taskValues = 4096

// rowwise is the job of the ops that treat each row alone.
type rowwise struct {
	loops  *loops
	spaces []rowSpace // for each worker

	args          any
	rows, perTask int
}

type rowSpace struct {
	turns     []turn
	sum, term []float32
	_         [cacheLine]byte
}

func (k *kernels) eachRow(args any, shape *op.Tensor) error {
	j := &k.rowwise
	j.args, j.rows, j.perTask = args, shape.Rows, ceilDiv(taskValues, shape.Cols)
	k.pool.run(ceilDiv(j.rows, j.perTask), j)
	return nil
}

func (k *kernels) Embed(a *op.Embed) error     { return k.eachRow(a, &a.Out) }
func (k *kernels) Gather(a *op.Gather) error   { return k.eachRow(a, &a.Out) }
func (k *kernels) Permute(a *op.Permute) error { return k.eachRow(a, &a.Out) }
func (k *kernels) RMSNorm(a *op.RMSNorm) error { return k.eachRow(a, &a.Out) }
func (k *kernels) Add(a *op.Add) error         { return k.eachRow(a, &a.Out) }
func (k *kernels) Gate(a *op.Gate) error       { return k.eachRow(a, &a.Out) }
func (k *kernels) Rotate(a *op.Rotate) error   { return k.eachRow(a, &a.X) }

func (j *rowwise) do(task, worker int) {
	for r := task * j.perTask; r < min((task+1)*j.perTask, j.rows); r++ {
		switch a := j.args.(type) {
		case *op.Embed:
			out := row(&a.Out, r)
			a.Table.(*weight).decodeRow(out, int(a.IDs.I32[r]))
			multiply(out, a.Scale)
		case *op.Gather:
			if from, cols := int(a.Rows.I32[r]), a.X.Cols; a.X.Type == op.I32 {
				copy(a.Out.I32[r*cols:][:cols], a.X.I32[from*cols:])
			} else {
				copy(row(&a.Out, r), row(&a.X, from))
			}
		case *op.Permute:
			out, x := row(&a.Out, r), j.loops.normalised(resize(&j.spaces[worker].term, a.X.Cols), row(&a.X, r), &a.Norm)
			for i, col := range a.Order.I32 {
				out[i] = x[col]
			}
		case *op.RMSNorm:
			j.rmsNorm(a, r)
		case *op.Join:
			j.join(a, r, &j.spaces[worker])
		case *op.Add:
			j.loops.add(row(&a.Out, r), row(&a.A, r), row(&a.B, r))
		case *op.Gate:
			j.loops.activate(row(&a.Out, r), row(&a.Gate, r), row(&a.Up, r), a.Activation)
		case *op.Rotate:
			turns := turnsAt(&j.spaces[worker].turns, &a.Rope, int(a.Positions.I32[r]))
			rotate(row(&a.X, r), a.HeadDim, turns, a.Rope.Interleaved)
		}
	}
}

func (j *rowwise) rmsNorm(a *op.RMSNorm, r int) {
	weights := a.Norm.Weight.F32
	for at := r * a.X.Cols; at < (r+1)*a.X.Cols; at += len(weights) {
		out, x := a.Out.F32[at:][:len(weights)], a.X.F32[at:][:len(weights)]
		if !a.Residual.Present() {
			j.loops.normalise(out, x, &a.Norm)
			continue
		}
		factor, residual := j.loops.normFactor(x, a.Norm.Eps), a.Residual.F32[at:][:len(weights)]
		for i, w := range weights {
			out[i] = x[i]*factor*w + residual[i]
		}
	}
}

func multiply(x []float32, factor float32) {
	for i := range x {
		x[i] *= factor
	}
}

// turn is the rotation of one pair of values, times the rope's scale.
type turn struct{ cos, sin float32 }

// turnsAt returns the rotations for a position: none if the rope is off.
func turnsAt(scratch *[]turn, rope *op.Rope, position int) []turn {
	turns := resize(scratch, len(rope.Freqs.F32))
	for i, freq := range rope.Freqs.F32 {
		sin, cos := math.Sincos(float64(float32(float32(position) * freq)))
		turns[i] = turn{float32(cos) * rope.Scale, float32(sin) * rope.Scale}
	}
	return turns
}

func rotate(heads []float32, headDim int, turns []turn, interleaved bool) {
	step, partner := 1, len(turns)
	if interleaved {
		step, partner = 2, 1
	}
	for ; len(heads) > 0; heads = heads[headDim:] {
		for i, t := range turns {
			a, b := &heads[i*step], &heads[i*step+partner]
			*a, *b = *a*t.cos-*b*t.sin, *a*t.sin+*b*t.cos
		}
	}
}
