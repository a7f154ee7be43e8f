package cpu

import (
	"math"

	"github.com/weft/weft/internal/float16"
	"github.com/weft/weft/internal/op"
)

const (
	// sparseTile keys are turned on their side at a time, which puts one key in each vector lane.
	sparseTile = 4 * lanes
	// indexRows share a tile of index keys, and sparseHeads a tile of selected keys.
	indexRows   = 16
	sparseHeads = 32
	// productHeads keeps one product short however many heads an indexer has.
	productHeads = 64
)

// sparse is the state of the sparse attention ops. Each of its jobs is a view of it.
type sparse struct {
	loops  *loops
	spaces []sparseSpace

	index   *op.IndexScores
	queries []float32 // index.Q, rounded
	top     *op.TopK
	attend  *op.SparseAttention
}

type sparseSpace struct {
	columns, values []uint16 // a tile of keys: [dim][sparseTile], and [sparseTile][padded ValueDim]
	dots, sums      []float32
	present         []int32
	peaks, totals   [sparseHeads]float32
	product         floatProduct
	_               [cacheLine]byte
}

func (k *kernels) sparseState() *sparse {
	if k.sparse.spaces == nil {
		k.sparse = sparse{loops: k.loops, spaces: make([]sparseSpace, k.pool.workers())}
	}
	return &k.sparse
}

func keyAt(keys *op.Tensor, position int) []uint16 { return keys.BF16[position*keys.Cols:][:keys.Cols] }

func (*kernels) StoreKeys(s *op.StoreKeys) error {
	for r, position := range s.Positions.I32 {
		key := keyAt(&s.Keys, int(position))
		for i, v := range row(&s.X, r) {
			key[i] = float16.ToBFloat(v)
		}
	}
	return nil
}

// setColumn makes key the one in a lane of the tile.
func (s *sparseSpace) setColumn(lane int, key []uint16) {
	columns := resize(&s.columns, len(key)*sparseTile)[lane:]
	for i, v := range key {
		columns[i*sparseTile] = v
	}
}

// multiplyTile returns the products of each head of q with the tile, as [head][sparseTile].
// Those past the first n keys mean nothing.
func (s *sparseSpace) multiplyTile(l *loops, q []float32, dim, n int) []float32 {
	dots := resize(&s.dots, len(q)/dim*sparseTile)
	clear(dots)
	s.product = floatProduct{
		out: dots, x: q, w: view[byte](s.columns), dtype: op.BF16, rows: len(q) / dim, depth: dim, panels: ceilDiv(n, lanes),
		outStride: sparseTile, xStride: dim, step: 2 * sparseTile, panelStride: 2 * lanes,
	}
	l.floatProduct(&s.product)
	return dots
}

func (k *kernels) IndexScores(args *op.IndexScores) error {
	j := k.sparseState()
	j.index = args
	queries := resize(&j.queries, len(args.Q.F32))
	for i, v := range args.Q.F32 {
		queries[i] = float16.FromBFloat(float16.ToBFloat(v))
	}
	k.pool.run(ceilDiv(args.Q.Rows, indexRows)*ceilDiv(args.Keys.Rows, sparseTile), (*indexTiles)(j))
	return nil
}

// indexTiles is the job that scores one tile of keys for a few rows.
type indexTiles sparse

func (j *indexTiles) do(task, worker int) {
	args, s := j.index, &j.spaces[worker]
	tiles := ceilDiv(args.Keys.Rows, sparseTile)
	first, firstRow := task%tiles*sparseTile, task/tiles*indexRows
	size, loaded := min(sparseTile, args.Keys.Rows-first), 0
	for r := firstRow; r < min(firstRow+indexRows, args.Q.Rows); r++ {
		seen := max(0, min(size, int(args.Positions.I32[r])+1-first))
		for ; loaded < seen; loaded++ {
			s.setColumn(loaded, keyAt(&args.Keys, first+loaded))
		}
		scores := row(&args.Scores, r)[first:][:size]
		if seen > 0 {
			copy(scores, j.score(s, r, seen))
		}
		for i := seen; i < size; i++ {
			scores[i] = float32(math.Inf(-1))
		}
	}
}

// score returns row r's scores for the first n keys of the tile.
func (j *indexTiles) score(s *sparseSpace, r, n int) []float32 {
	dim, weights := j.index.Keys.Cols, row(&j.index.Weights, r)
	sums := resize(&s.sums, sparseTile)
	clear(sums)
	for head := 0; head < len(weights); head += productHeads {
		heads := min(productHeads, len(weights)-head)
		dots := s.multiplyTile(j.loops, j.queries[r*j.index.Q.Cols+head*dim:][:heads*dim], dim, n)
		rectify(view[uint32](dots))
		s.product = floatProduct{
			out: sums, x: weights[head:], w: view[byte](dots), dtype: op.F32, rows: 1, depth: heads, panels: sparseTile / lanes,
			step: 4 * sparseTile, panelStride: 4 * lanes,
		}
		j.loops.floatProduct(&s.product)
	}
	return sums[:n]
}

// rectify is ReLU on the bits of floats, where it needs no branch. A NaN of either sign stays.
func rectify(values []uint32) {
	for i, bits := range values {
		if bits-signBit <= infinityBits {
			bits = 0
		}
		values[i] = bits
	}
}

func (k *kernels) SparseAttention(args *op.SparseAttention) error {
	j := k.sparseState()
	j.attend = args
	k.pool.run(args.Q.Rows*ceilDiv(args.Heads, sparseHeads), (*attendSelected)(j))
	return nil
}

// attendSelected is the job that attends for some heads of one row.
type attendSelected sparse

func (j *attendSelected) do(task, worker int) {
	a, s := j.attend, &j.spaces[worker]
	groups := ceilDiv(a.Heads, sparseHeads)
	r, firstHead := task/groups, task%groups*sparseHeads
	heads, width := min(sparseHeads, a.Heads-firstHead), roundUp(a.ValueDim, lanes)

	s.present = resize(&s.present, a.Selected.Cols)[:0]
	for _, position := range a.Selected.I32[r*a.Selected.Cols:][:a.Selected.Cols] {
		if position >= 0 {
			s.present = append(s.present, position)
		}
	}
	clear(resize(&s.sums, heads*width))
	for h := range heads {
		s.peaks[h], s.totals[h] = -math.MaxFloat32, 0
	}
	q := row(&a.Q, r)[firstHead*a.Keys.Cols:][:heads*a.Keys.Cols]
	for at := 0; at < len(s.present); at += sparseTile {
		j.addTile(s, q, s.present[at:min(at+sparseTile, len(s.present))], width)
	}

	out := row(&a.Out, r)[firstHead*a.ValueDim:][:heads*a.ValueDim]
	clear(out)
	for h := 0; h < heads && len(s.present) > 0; h++ {
		j.loops.mix(out[h*a.ValueDim:][:a.ValueDim], s.sums[h*width:], 0, 1/s.totals[h])
	}
}

// addTile takes a few more keys into the running softmax of each head of q.
func (j *attendSelected) addTile(s *sparseSpace, q []float32, positions []int32, width int) {
	a, n := j.attend, len(positions)
	values := resize(&s.values, sparseTile*width)
	for i, position := range positions {
		key := keyAt(&a.Keys, int(position))
		s.setColumn(i, key)
		copy(values[i*width:], key[:a.ValueDim])
	}
	heads, dots := len(q)/a.Keys.Cols, s.multiplyTile(j.loops, q, a.Keys.Cols, n)
	multiply(dots, a.Scale)
	for h := range heads {
		scores := dots[h*sparseTile:][:n]
		if peak := j.loops.largest(scores); peak > s.peaks[h] {
			keep := exp(s.peaks[h] - peak)
			multiply(s.sums[h*width:][:width], keep)
			s.peaks[h], s.totals[h] = peak, s.totals[h]*keep
		}
		s.totals[h] += j.loops.expSum(scores, scores, s.peaks[h], 1)
	}
	s.product = floatProduct{
		out: s.sums, x: dots, w: view[byte](values), dtype: op.BF16, rows: heads, depth: n, panels: width / lanes,
		outStride: width, xStride: sparseTile, step: 2 * width, panelStride: 2 * lanes,
	}
	j.loops.floatProduct(&s.product)
}
