package cpu

import (
	"math"

	"github.com/weft/weft/internal/op"
)

const (
	// queryRows go through the scores, the softmax and the values together, while their scores are in the cache.
	queryRows = 24
	// leastTaskQueries repay a task for laying out the keys and values of its text.
	leastTaskQueries = 4 * queryRows
)

// selfAttention is the job in which the rows of each text attend to each other, in float32 and with no cache.
// A task is one head of a passage. Scores are in units of ln 2, so that the softmax takes powers of two.
type selfAttention struct {
	loops  *loops
	spaces []selfAttentionSpace

	out, queries, keys, values op.Tensor
	positionBias               op.Tensor
	heads, dim                 int
	passages                   []passage
}

// A passage is some consecutive queries of a text.
type passage struct {
	text, length int // the text's first row, and its number of rows
	first, end   int // counted from the start of the text
}

type selfAttentionSpace struct {
	keys   []float32 // [panel of 16 keys][dim][lane], scaled
	values []float32 // [panel of 16 dims][key][lane]
	bias   []float32 // of each distance from a query to a key, from 1 − length up

	scores, padded []float32
	product        floatProduct
	_              [cacheLine]byte
}

func (a *selfAttention) run(p *pool, block *op.EncoderAttention, texts []op.Span, out, queries, keys, values op.Tensor) {
	a.out, a.queries, a.keys, a.values = out, queries, keys, values
	a.positionBias, a.heads, a.dim = block.PositionBias, block.Heads, out.Cols/block.Heads

	// A text is cut only to give each worker a few tasks.
	most := max(leastTaskQueries, ceilDiv(out.Rows*a.heads, 4*p.workers()))
	a.passages = a.passages[:0]
	at := 0
	for _, text := range texts {
		step := ceilDiv(text.Rows, ceilDiv(text.Rows, most))
		for first := 0; first < text.Rows; first += step {
			a.passages = append(a.passages, passage{text: at, length: text.Rows, first: first, end: min(first+step, text.Rows)})
		}
		at += text.Rows
	}
	p.run(len(a.passages)*a.heads, a)
}

func (a *selfAttention) do(task, worker int) {
	s, p, head := &a.spaces[worker], &a.passages[task/a.heads], task%a.heads
	a.layOutKeys(s, p, head)
	a.layOutValues(s, p, head)
	a.layOutBias(s, p, head)
	for first := p.first; first < p.end; first += queryRows {
		a.attend(s, p, head, first, min(queryRows, p.end-first))
	}
}

// head returns the values of t from one head of a row onwards.
func (a *selfAttention) head(t *op.Tensor, r, head int) []float32 { return t.F32[r*t.Cols+head*a.dim:] }

// layOutKeys turns one head of a text's keys into panels, and scales them.
func (a *selfAttention) layOutKeys(s *selfAttentionSpace, p *passage, head int) {
	keys, scale := resize(&s.keys, roundUp(p.length, lanes)*a.dim), float32(math.Log2E/math.Sqrt(float64(a.dim)))
	for i := 0; i < p.length; i += lanes {
		a.loops.transpose(keys[i*a.dim:][:lanes*a.dim], a.head(&a.keys, p.text+i, head), min(lanes, p.length-i), a.keys.Cols, scale)
	}
}

// layOutValues cuts one head of a text's values into panels.
func (a *selfAttention) layOutValues(s *selfAttentionSpace, p *passage, head int) {
	values, stride := resize(&s.values, p.length*roundUp(a.dim, lanes)), a.values.Cols
	for d := 0; d < a.dim; d += lanes {
		panel, from := values[d*p.length:][:lanes*p.length], a.head(&a.values, p.text, head)[d:]
		if left := a.dim - d; left < lanes {
			clear(panel)
			for i := range p.length {
				copy(panel[i*lanes:][:left], from[i*stride:])
			}
			return
		}
		for i := range p.length {
			whole := [lanes]float32(from[i*stride:]) // by way of a variable, this is a few moves and not a call
			*(*[lanes]float32)(panel[i*lanes:]) = whole
		}
	}
}

// layOutBias spreads one head's position bias over all the distances in a text.
func (a *selfAttention) layOutBias(s *selfAttentionSpace, p *passage, head int) {
	bias := resize(&s.bias, p.length+roundUp(p.length, lanes))
	if !a.positionBias.Present() {
		clear(bias)
		return
	}
	given := row(&a.positionBias, head)
	for i := range bias {
		distance := i + 1 - p.length
		bias[i] = math.Log2E * given[min(max(len(given)/2+distance, 0), len(given)-1)]
	}
}

// attend does one head of some rows of a text.
func (a *selfAttention) attend(s *selfAttentionSpace, p *passage, head, first, rows int) {
	paddedKeys, paddedDim := roundUp(p.length, lanes), roundUp(a.dim, lanes)
	scores, out := resize(&s.scores, queryRows*paddedKeys), a.head(&a.out, p.text+first, head)
	s.product = floatProduct{
		out: scores, x: a.head(&a.queries, p.text+first, head), w: view[byte](s.keys), dtype: op.F32, byPanels: true,
		start: s.bias[p.length-first-rows:], startStride: -1,
		rows: rows, depth: a.dim, panels: paddedKeys / lanes,
		outStride: paddedKeys, xStride: a.queries.Cols, step: 4 * lanes, panelStride: 4 * lanes * a.dim,
	}
	a.loops.floatProduct(&s.product)

	for r := range rows {
		a.loops.softmax(padScores(scores[r*paddedKeys:][:p.length], paddedKeys))
	}

	s.product = floatProduct{
		out: out, start: zeros[:], x: scores, w: view[byte](s.values), dtype: op.F32, byPanels: true,
		rows: rows, depth: p.length, panels: paddedDim / lanes,
		outStride: a.out.Cols, xStride: paddedKeys, step: 4 * lanes, panelStride: 4 * lanes * p.length,
	}
	if paddedDim == a.dim {
		a.loops.floatProduct(&s.product)
		return
	}
	// The last panel would spill into the next head.
	s.product.out, s.product.outStride = resize(&s.padded, queryRows*paddedDim), paddedDim
	a.loops.floatProduct(&s.product)
	for r := range rows {
		copy(out[r*a.out.Cols:][:a.dim], s.padded[r*paddedDim:])
	}
}
