package cpu

import "github.com/weft/weft/internal/op"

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
	turns     knownTurns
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
			j.loops.multiply(out, a.Scale)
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
		case *op.LayerNorm:
			j.layerNorm(a, r, &j.spaces[worker])
		case *op.Pool:
			j.pool(a, r, &j.spaces[worker])
		case *op.Join:
			j.join(a, r, &j.spaces[worker])
		case *op.Add:
			j.loops.add(row(&a.Out, r), row(&a.A, r), row(&a.B, r))
		case *op.Gate:
			j.loops.activate(row(&a.Out, r), row(&a.Gate, r), row(&a.Up, r), a.Activation)
		case *op.Rotate:
			turns := j.spaces[worker].turns.at(&a.Rope, int(a.Positions.I32[r]))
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
