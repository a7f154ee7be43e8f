// Package ref is the "ref" backend: it composes each op from the unfused pieces of cpuref and
// does no arithmetic of its own. A row's result does not depend on the batch that it is in.
package ref

import (
	"cmp"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/weft/weft/cpuref"
	"github.com/weft/weft/internal/op"
)

type kernels struct{}

// Idle makes the "ref" devices that are opened while it is set check each op and then skip it.
// The witnesses use it to show that none of them passes without its op.
var Idle atomic.Bool

// New returns the backend.
func New() op.Kernels { return kernels{} }

func (kernels) Name() string { return "cpuref" }
func (kernels) Close() error { return nil }

// Parallel calls do for 0 to n-1, spread over the cores, and returns one of the errors.
func Parallel(n int, do func(i int) error) error {
	errs := make([]error, max(1, min(n, runtime.GOMAXPROCS(0))))
	var next atomic.Int64
	work := func(worker int) {
		for errs[worker] == nil {
			i := int(next.Add(1) - 1)
			if i >= n {
				return
			}
			errs[worker] = do(i)
		}
	}
	var others sync.WaitGroup
	for worker := 1; worker < len(errs); worker++ {
		others.Go(func() { work(worker) })
	}
	work(0)
	others.Wait()
	return cmp.Or(errs...)
}

// run returns run number i of width values.
func run(values []float32, i, width int) []float32 { return values[i*width : (i+1)*width] }

func (kernels) Gather(g *op.Gather) error {
	if g.X.Type == op.I32 {
		for r, from := range g.Rows.I32 {
			copy(g.Out.I32[r*g.X.Cols:][:g.X.Cols], g.X.I32[int(from)*g.X.Cols:])
		}
		return nil
	}
	return cpuref.Gather(g.Out.F32, g.X.F32, g.Rows.I32, g.X.Cols)
}

func (kernels) Permute(p *op.Permute) error {
	x, err := normalised(p.X.F32, p.Norm)
	for r := 0; r < p.X.Rows && err == nil; r++ {
		err = cpuref.Gather(run(p.Out.F32, r, p.Out.Cols), run(x, r, p.X.Cols), p.Order.I32, 1)
	}
	return err
}

func (kernels) RMSNorm(n *op.RMSNorm) error {
	result, err := normalised(n.X.F32, n.Norm)
	if err != nil {
		return err
	}
	return store(n.Out.F32, result, n.Residual)
}

// normalised returns a copy of x, after the norm if that is on.
func normalised(x []float32, norm op.Norm) ([]float32, error) {
	result := make([]float32, len(x))
	if !norm.Weight.Present() {
		copy(result, x)
		return result, nil
	}
	return result, cpuref.RMSNorm(result, x, norm.Weight.F32, norm.Eps)
}

// store sets out to result, plus addend if there is one.
func store(out, result []float32, addend op.Tensor) error {
	if addend.Present() {
		return cpuref.Add(out, result, addend.F32)
	}
	copy(out, result)
	return nil
}

func (kernels) Join(j *op.Join) error {
	sum := make([]float32, len(j.Out.F32))
	for _, branch := range j.Branches {
		term, err := normalised(branch.X.F32, branch.Norm)
		if err = cmp.Or(err, cpuref.Add(sum, sum, term)); err != nil {
			return err
		}
	}
	sum, err := normalised(sum, j.Norm)
	err = cmp.Or(err, store(j.Out.F32, sum, j.Residual))
	cpuref.Scale(j.Out.F32, j.Scale)
	return err
}

func (kernels) Copy(c *op.Copy) error {
	for r := range c.X.Rows {
		copy(run(c.Out.F32, r, c.Out.Cols), run(c.X.F32, r, c.X.Cols)[c.FirstCol:])
	}
	return nil
}

func (kernels) Add(a *op.Add) error { return cpuref.Add(a.Out.F32, a.A.F32, a.B.F32) }

var activations = [...]func(float64) float64{op.SiLU: cpuref.SiLU, op.GELUTanh: cpuref.GELUTanh, op.GELU: cpuref.GELU}

func (kernels) Gate(g *op.Gate) error {
	return cpuref.Gate(g.Out.F32, g.Gate.F32, g.Up.F32, activations[g.Activation])
}

func (kernels) Sample(s *op.Sample) error {
	return Parallel(s.Logits.Rows, func(r int) error {
		logits := run(s.Logits.F32, r, s.Logits.Cols)
		if !s.Settings.Present() {
			s.IDs.I32[r] = int32(cpuref.Argmax(logits))
			return nil
		}
		draw := run(s.Settings.F32, r, op.SampleColumns)
		filter := cpuref.Filter{
			Temperature: draw[op.SampleTemperature], TopK: int(draw[op.SampleTopK]),
			TopP: draw[op.SampleTopP], MinP: draw[op.SampleMinP],
		}
		s.IDs.I32[r] = int32(cpuref.Sample(logits, filter, draw[op.SampleUniform]))
		return nil
	})
}
