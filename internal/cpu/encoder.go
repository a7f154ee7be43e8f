package cpu

import (
	"sync"

	"github.com/weft/weft/internal/op"
)

// An encoder's block is a few steps, each of which all the workers can share. In a large batch, each worker rather takes
// some rows through the whole block alone, so that what passes between the steps stays in its cache. The bits are the same.
const (
	// soloRows are the most that a worker takes at once, unless one text is longer.
	soloRows = 96
	// leastSoloRows are taken near the end of a batch, so that the workers finish together. Fewer would wait for the weights.
	leastSoloRows = 24
	// soloTurns is how many of the longest turns there must be for each worker.
	soloTurns = 3
)

// encoder holds the arguments of the steps, which would otherwise be allocated.
type encoder struct {
	norm      op.LayerNorm
	product   op.MatMul
	parts     [3]op.Projection
	attention selfAttention
}

// solos is the job in which each worker takes rows through a block alone.
type solos struct {
	loops   *loops
	players []*solo // for each worker, once it has had a turn

	attention   *op.EncoderAttention // one of these two is nil
	feedForward *op.EncoderFeedForward

	mutex     sync.Mutex
	row, span int // the first that nobody has taken
}

// A solo is a backend of one thread, with working space for one turn.
type solo struct {
	*kernels
	work []float32
}

func (k *kernels) EncoderAttention(a *op.EncoderAttention) error {
	longest := soloRows
	for _, span := range a.Batch.Spans {
		longest = max(longest, span.Rows)
	}
	if a.X.Rows < soloTurns*longest*k.pool.workers() {
		k.attentionBlock(a, a.X, a.Work.F32, a.Batch.Spans)
	} else {
		k.solos.run(k.pool, a, nil)
	}
	return nil
}

func (k *kernels) EncoderFeedForward(f *op.EncoderFeedForward) error {
	if f.X.Rows < soloTurns*soloRows*k.pool.workers() {
		k.feedForwardBlock(f, f.X, f.Inner.F32)
	} else {
		k.solos.run(k.pool, nil, f)
	}
	return nil
}

// attentionBlock takes the rows x of some texts through a block.
func (k *kernels) attentionBlock(a *op.EncoderAttention, x op.Tensor, work []float32, texts []op.Span) {
	e, width := &k.encoder, a.Q.Weight.(*weight).rows
	quarter := func(i int) op.Tensor { return shaped(work[i*len(x.F32):], x.Rows, width) }
	queries, keys, values, mixed := quarter(0), quarter(1), quarter(2), quarter(3)

	k.normInPlace(x, &a.Norm)
	e.parts = [...]op.Projection{projection(queries, &a.Q), projection(keys, &a.K), projection(values, &a.V)}
	e.product = op.MatMul{X: x, Parts: e.parts[:]}
	k.matMul.run(k.pool, &e.product, false)
	e.attention.run(k.pool, a, texts, mixed, queries, keys, values)
	k.addLinear(x, mixed, &a.Out)
}

// feedForwardBlock takes the rows x through a block.
func (k *kernels) feedForwardBlock(f *op.EncoderFeedForward, x op.Tensor, work []float32) {
	e, inner := &k.encoder, shaped(work, x.Rows, f.Inner.Cols)
	k.normInPlace(x, &f.Norm)
	e.parts[0] = projection(inner, &f.Up)
	e.product = op.MatMul{X: x, Parts: e.parts[:1], Activation: f.Activation}
	k.matMul.run(k.pool, &e.product, true)
	k.addLinear(x, inner, &f.Down)
}

func (k *kernels) normInPlace(x op.Tensor, norm *op.CentredNorm) {
	k.encoder.norm = op.LayerNorm{Out: x, X: x, Norm: *norm}
	_ = k.LayerNorm(&k.encoder.norm) // it cannot fail
}

// addLinear adds l(x) to out.
func (k *kernels) addLinear(out, x op.Tensor, l *op.Linear) {
	e := &k.encoder
	e.parts[0] = projection(out, l)
	e.product = op.MatMul{X: x, Parts: e.parts[:1], Residual: out}
	k.matMul.run(k.pool, &e.product, false)
}

func projection(out op.Tensor, l *op.Linear) op.Projection {
	return op.Projection{Out: out, Weight: l.Weight, Bias: l.Bias}
}

// shaped returns a tensor of the first values of data.
func shaped(data []float32, rows, cols int) op.Tensor {
	return op.Tensor{Type: op.F32, Rows: rows, Cols: cols, F32: data[:rows*cols]}
}

func (j *solos) run(p *pool, a *op.EncoderAttention, f *op.EncoderFeedForward) {
	j.attention, j.feedForward, j.row, j.span = a, f, 0, 0
	p.run(p.workers(), j)
}

// do takes turns until no row is left.
func (j *solos) do(_, worker int) {
	if j.players[worker] == nil {
		j.players[worker] = &solo{kernels: newKernels(j.loops, 1)}
	}
	s := j.players[worker]
	for x, texts := j.take(); x.Rows > 0; x, texts = j.take() {
		if a := j.attention; a != nil {
			s.attentionBlock(a, x, resize(&s.work, x.Rows*a.Work.Cols), texts)
		} else {
			s.feedForwardBlock(j.feedForward, x, resize(&s.work, x.Rows*j.feedForward.Inner.Cols))
		}
	}
}

// take returns the rows of a turn. For attention they are whole texts, which it returns too.
func (j *solos) take() (x op.Tensor, texts []op.Span) {
	j.mutex.Lock()
	defer j.mutex.Unlock()
	if j.attention != nil {
		x = j.attention.X
	} else {
		x = j.feedForward.X
	}
	left := x.Rows - j.row
	rows := min(left, soloRows, roundUp(ceilDiv(left, 2*len(j.players)), leastSoloRows))
	if j.attention != nil {
		first, wanted := j.span, rows
		for rows = 0; rows < wanted; j.span++ {
			rows += j.attention.Batch.Spans[j.span].Rows
		}
		texts = j.attention.Batch.Spans[first:j.span]
	}
	x = shaped(x.F32[j.row*x.Cols:], rows, x.Cols)
	j.row += rows
	return x, texts
}
