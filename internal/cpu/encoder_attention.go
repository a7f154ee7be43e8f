package cpu

import (
	"math"

	"github.com/weft/weft/internal/op"
)

const (
	// queryRows go through the scores, the softmax and the values together, while their scores are in the first-level cache.
	queryRows = 2 * floatTileRows
	// leastTaskQueries repay a task for laying out the keys and values of its text.
	leastTaskQueries = 8 * queryRows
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

	scores, mixed []float32
	sums          [queryRows]float32
	product       floatProduct
	_             [cacheLine]byte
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
	keys := resize(&s.keys, roundUp(p.length, lanes)*a.dim)
	key := func(i int) []float32 { return a.head(&a.keys, p.text+min(i, p.length-1), head)[:a.dim] } // the last fills its panel
	for i := 0; i < roundUp(p.length, lanes); i += 4 {
		k0, k1, k2, k3, panel := key(i), key(i+1), key(i+2), key(i+3), keys[i/lanes*lanes*a.dim+i%lanes:]
		for d := range k0 {
			to := (*[4]float32)(panel[d*lanes:])
			to[0], to[1], to[2], to[3] = k0[d], k1[d], k2[d], k3[d]
		}
	}
	a.loops.multiply(keys, float32(math.Log2E/math.Sqrt(float64(a.dim))))
}

// layOutValues cuts one head of a text's values into panels.
func (a *selfAttention) layOutValues(s *selfAttentionSpace, p *passage, head int) {
	values := resize(&s.values, p.length*roundUp(a.dim, lanes))
	for i := range p.length {
		value := a.head(&a.values, p.text+i, head)[:a.dim]
		for d := 0; d < len(value); d += lanes {
			to := (*[lanes]float32)(values[d*p.length+i*lanes:])
			if d+lanes <= len(value) {
				whole := [lanes]float32(value[d:]) // by way of a variable, this is a few moves and not a call
				*to = whole
			} else {
				clear(to[copy(to[:], value[d:]):])
			}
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
	scores, mixed := resize(&s.scores, queryRows*paddedKeys), resize(&s.mixed, queryRows*paddedDim)
	s.product = floatProduct{
		out: scores, x: a.head(&a.queries, p.text+first, head), w: view[byte](s.keys), dtype: op.F32, byPanels: true,
		start: s.bias[p.length-first-rows:], startStride: -1,
		rows: rows, depth: a.dim, panels: paddedKeys / lanes,
		outStride: paddedKeys, xStride: a.queries.Cols, step: 4 * lanes, panelStride: 4 * lanes * a.dim,
	}
	a.loops.floatProduct(&s.product)

	for r := range rows {
		s.sums[r] = a.loops.powers(padScores(scores[r*paddedKeys:][:p.length], paddedKeys))
	}

	s.product = floatProduct{
		out: mixed, start: zeros[:], x: scores, w: view[byte](s.values), dtype: op.F32, byPanels: true,
		rows: rows, depth: p.length, panels: paddedDim / lanes,
		outStride: paddedDim, xStride: paddedKeys, step: 4 * lanes, panelStride: 4 * lanes * p.length,
	}
	a.loops.floatProduct(&s.product)
	for r := range rows {
		a.loops.scaleBy(a.head(&a.out, p.text+first+r, head)[:a.dim], mixed[r*paddedDim:], ones, 1/s.sums[r])
	}
}
