package cpu

import "github.com/weft/weft/internal/op"

// copyValues is about the least that is worth another thread's copying.
const copyValues = 1 << 15

func (k *kernels) Join(a *op.Join) error { return k.eachRow(a, &a.Out) }

// join makes row r of a Join. The sum is kept apart, since Out may be any of the inputs.
func (j *rowwise) join(a *op.Join, r int, s *rowSpace) {
	sum, term := resize(&s.sum, a.Out.Cols), resize(&s.term, a.Out.Cols)
	clear(sum)
	for i := range a.Branches {
		branch := &a.Branches[i]
		j.loops.add(sum, sum, j.loops.normalised(term, row(&branch.X, r), &branch.Norm))
	}
	out := row(&a.Out, r)
	j.loops.add(out, row(&a.Residual, r), j.loops.normalised(sum, sum, &a.Norm))
	if a.Scale != 1 {
		j.loops.multiply(out, a.Scale)
	}
}

// copying is the job of a Copy. A task is a stretch of Out, and not whole rows, since one row may be a recurrent
// state of millions of values.
type copying op.Copy

func (k *kernels) Copy(a *op.Copy) error {
	k.pool.run(ceilDiv(len(a.Out.F32), copyValues), (*copying)(a))
	return nil
}

func (c *copying) do(task, _ int) {
	end := min((task+1)*copyValues, len(c.Out.F32))
	for at := task * copyValues; at < end; {
		r, col := at/c.Out.Cols, at%c.Out.Cols
		at += copy(c.Out.F32[at:end], row(&c.X, r)[c.FirstCol+col:c.FirstCol+c.Out.Cols])
	}
}
