package cpu

import (
	"math"

	"github.com/weft/weft/internal/op"
)

const (
	// A softmax is worked out for each segment of positions alone, and the segments are merged in
	// order. One task may do all that or several may share it: the bits are the same.
	segment = 4 * op.PageSize
	// taskQueries is about how many query heads, of consecutive rows, share a pass over the cache.
	taskQueries = 24
	// storeRows go to one task, if that leaves no worker idle, so that two threads seldom write to one cache line of keys.
	storeRows = 32
)

// attention is the job of an Attention.
type attention struct {
	loops  *loops
	spaces []attentionSpace

	*op.Attention
	cache *cache
	group int // query heads for each key head
	width int // of a partial

	queries  []float32    // normalised, rotated and scaled: [key head][row][group][keyDim]
	turns    []knownTurns // for each row; the next layer most likely has the same
	runs     []run
	pieces   []piece
	partials []float32 // for each piece, when rows are shared out by segment
}

type attentionSpace struct {
	key, value               []float32
	scores, partials, totals []float32
	halves                   []uint16
	widened                  []byte
	scales                   segmentScales
	product                  floatProduct
	_                        [cacheLine]byte
}

// A run is consecutive rows of one sequence.
type run struct {
	pages               []int32
	row, position, rows int
	spanEnd             int // the position after the last of its span
}

// A piece is the segment that starts at a position, for one key head of a run.
type piece struct{ run, head, start int }

// A partial is the state of one query over some positions: the values summed with weights
// exp(score − peak), padded to whole panels, then the peak and the sum of the weights.
const peakFromEnd, sumFromEnd = 2, 1

func (k *kernels) Attention(args *op.Attention) error {
	a := &k.attention
	a.Attention, a.cache = args, args.Cache.(*cache)
	a.group, a.width = args.Out.Cols/(args.Shape.KVHeads*args.Shape.HeadDim), roundUp(args.Shape.HeadDim, lanes)+lanes
	resize(&a.queries, len(args.Out.F32)/args.Shape.HeadDim*a.cache.keyDim)
	for len(a.turns) < args.Q.Rows {
		a.turns = append(a.turns, knownTurns{})
	}
	a.cutRuns(min(storeRows, roundUp(ceilDiv(args.Q.Rows, k.pool.workers()), storeRows/4)))
	k.pool.run(len(a.runs), (*attentionStore)(a))

	a.cutRuns(max(1, taskQueries/a.group))
	tasks := len(a.runs) * args.Shape.KVHeads
	if workers := k.pool.workers(); workers == 1 || tasks >= 8*workers || len(a.runs) < args.Q.Rows {
		k.pool.run(tasks, a)
		return nil
	}
	a.cutPieces()
	k.pool.run(len(a.pieces), (*attentionPieces)(a))
	a.mergePieces()
	return nil
}

func (a *attention) cutRuns(rows int) {
	a.runs = a.runs[:0]
	first := 0
	for _, span := range a.Batch.Spans {
		for i := 0; i < span.Rows; i += rows {
			a.runs = append(a.runs, run{span.Pages, first + i, span.Start + i, min(rows, span.Rows-i), span.Start + span.Rows})
		}
		first += span.Rows
	}
}

// horizon returns the first position that a row at this position sees.
func (a *attention) horizon(position int) int {
	if a.Window == 0 {
		return 0
	}
	return max(0, position+1-a.Window)
}

// limit returns the position after the last that row i of a run sees.
func (a *attention) limit(r *run, i int) int {
	switch {
	case !a.Bidirectional:
		return r.position + i + 1
	case a.Window == 0:
		return r.spanEnd
	}
	return min(r.spanEnd, r.position+i+a.Window)
}

// end is the limit of a whole run.
func (a *attention) end(r *run) int { return a.limit(r, r.rows-1) }

func (a *attention) firstSegment(r *run) int { return a.horizon(r.position) / segment * segment }

// attentionStore is the job that prepares the queries and writes the cache.
type attentionStore attention

func (j *attentionStore) do(task, worker int) {
	a := (*attention)(j)
	s, r := &a.spaces[worker], &a.runs[task]
	for i := range r.rows {
		at, position := r.row+i, r.position+i
		rope := a.Rope
		if a.Long.Present() && a.Long.I32[at] != 0 {
			rope.Freqs = a.LongFreqs
		}
		turns := a.turns[at].at(&rope, position)
		a.prepareQueries(at, position, turns)
		if a.K.Present() {
			a.store(s, at, r.pages[position/op.PageSize], position%op.PageSize, turns)
		}
	}
}

func (a *attention) prepareQueries(row, position int, turns []turn) {
	dim, scale := a.Shape.HeadDim, a.Scale
	if a.Growth != 0 {
		scale *= 1 + a.Growth*float32(math.Log1p(float64(position/a.GrowthPeriod)))
	}
	for head := range a.Shape.KVHeads * a.group {
		q := a.query(head/a.group, row)[head%a.group*a.cache.keyDim:][:a.cache.keyDim]
		a.prepare(q, a.givenHead(row, head)[:dim], &a.QNorm, turns)
		a.loops.multiply(q, scale)
		if a.cache.FP8 {
			mixQuery(q)
		}
	}
}

// givenHead returns a head of Q, followed by its gate if it has one.
func (a *attention) givenHead(r, head int) []float32 {
	width := a.Q.Cols / (a.Shape.KVHeads * a.group)
	return row(&a.Q, r)[head*width:][:width]
}

// store writes row r of K and V to a slot of a page.
func (a *attention) store(s *attentionSpace, r int, page int32, slot int, turns []turn) {
	dim := a.Shape.HeadDim
	key, value := resize(&s.key, a.cache.keyDim), resize(&s.value, dim)
	for head := range a.Shape.KVHeads {
		a.prepare(key, row(&a.K, r)[head*dim:][:dim], &a.KNorm, turns)
		a.prepare(value, row(&a.V, r)[head*dim:][:dim], &a.VNorm, nil)
		if a.cache.FP8 {
			a.cache.storeKey(page, head, slot, key)
			a.cache.storeValue(page, head, slot, value)
			continue
		}
		halves := resize(&s.halves, dim)
		a.loops.toHalves(halves, key)
		keys := view[uint16](a.cache.keys(page, head))[slot:]
		for d, h := range halves {
			keys[d*op.PageSize] = h
		}
		a.loops.toHalves(view[uint16](a.cache.values(page, head))[slot*dim:][:dim], value)
	}
}

// query returns the prepared queries from those of a key head and row onwards.
func (a *attention) query(head, row int) []float32 {
	return a.queries[(head*a.Q.Rows+row)*a.group*a.cache.keyDim:]
}

// prepare sets out to a head, normalised, rotated and padded with zeros.
func (a *attention) prepare(out, head []float32, norm *op.Norm, turns []turn) {
	clear(out[len(head):])
	out = out[:len(head)]
	copy(out, a.loops.normalised(out, head, norm))
	rotate(out, len(out), turns, a.Rope.Interleaved)
}

// do attends for one key head of a run.
func (a *attention) do(task, worker int) {
	s, r, head := &a.spaces[worker], &a.runs[task%len(a.runs)], task/len(a.runs)
	totals := a.reset(resize(&s.totals, r.rows*a.group*a.width))
	partials := resize(&s.partials, len(totals))
	for start := a.firstSegment(r); start < a.end(r); start += segment {
		a.attend(s, partials, r, head, start)
		a.merge(totals, partials)
	}
	a.finish(s, totals, r, head)
}

// attentionPieces is the job that shares out a few single rows by segment.
type attentionPieces attention

func (a *attention) cutPieces() {
	a.pieces = a.pieces[:0]
	for i := range a.runs {
		for head := range a.Shape.KVHeads {
			for start := a.firstSegment(&a.runs[i]); start < a.end(&a.runs[i]); start += segment {
				a.pieces = append(a.pieces, piece{i, head, start})
			}
		}
	}
	resize(&a.partials, len(a.pieces)*a.group*a.width)
}

func (j *attentionPieces) do(task, worker int) {
	a, p, size := (*attention)(j), j.pieces[task], j.group*j.width
	a.attend(&a.spaces[worker], a.partials[task*size:][:size], &a.runs[p.run], p.head, p.start)
}

func (a *attention) mergePieces() {
	totals := a.reset(resize(&a.spaces[0].totals, a.group*a.width))
	for i, p := range a.pieces {
		a.merge(totals, a.partials[i*len(totals):])
		if r := &a.runs[p.run]; p.start+segment >= a.end(r) {
			a.finish(&a.spaces[0], totals, r, p.head)
			a.reset(totals)
		}
	}
}

// reset makes partials those of no positions.
func (a *attention) reset(partials []float32) []float32 {
	clear(partials)
	for end := a.width; end <= len(partials); end += a.width {
		partials[end-peakFromEnd] = -math.MaxFloat32
	}
	return partials
}

func (a *attention) merge(totals, partials []float32) {
	for end := a.width; end <= len(totals); end += a.width {
		was, other := totals[end-peakFromEnd], partials[end-peakFromEnd]
		keep, take := float32(1), float32(1)
		if other > was {
			keep = exp(was - other)
		} else {
			take = exp(other - was)
		}
		a.loops.mix(totals[end-a.width:end], partials[end-a.width:], keep, take)
		totals[end-peakFromEnd] = max(was, other)
	}
}

func (a *attention) finish(s *attentionSpace, totals []float32, r *run, kvHead int) {
	dim := a.Shape.HeadDim
	for i := range r.rows * a.group {
		total := totals[i*a.width:][:a.width]
		at, head := r.row+i/a.group, kvHead*a.group+i%a.group
		sum := total[a.width-sumFromEnd]
		if a.Sinks.Present() {
			// If this overflows, the result is zero, as it should be.
			sum += exp(a.Sinks.F32[head] - total[a.width-peakFromEnd])
		}
		out := row(&a.Out, at)[head*dim:][:dim]
		clear(out)
		a.loops.mix(out, total, 0, 1/sum)
		if gates := a.givenHead(at, head)[dim:]; len(gates) > 0 {
			powers := resize(&s.value, dim)
			a.loops.expSum(powers, gates, 0, -1)
			for d, power := range powers {
				out[d] /= 1 + power
			}
		}
	}
}

// visible returns the positions from lo up to hi that row i of a run sees; maybe none.
func (a *attention) visible(r *run, i, lo, hi int) (first, end int) {
	return max(lo, a.horizon(r.position+i)), min(hi, a.limit(r, i))
}

// padScores lengthens scores to whole vectors, as far as there is room, with some that get no weight.
func padScores(scores []float32, room int) []float32 {
	padded := scores[:min(roundUp(len(scores), lanes), room)]
	for i := len(scores); i < len(padded); i++ {
		padded[i] = float32(math.Inf(-1))
	}
	return padded
}

// attend sets the partials of a run's queries for the segment at start.
func (a *attention) attend(s *attentionSpace, partials []float32, r *run, head, start int) {
	scores := resize(&s.scores, r.rows*a.group*segment)
	a.reset(partials)
	lo, hi := max(start, a.horizon(r.position)/op.PageSize*op.PageSize), min(start+segment, a.end(r))
	for at := 0; at < len(scores); at += segment {
		clear(scores[at:][lo-start : roundUp(hi-start, lanes)])
	}
	dim, p := a.Shape.HeadDim, &s.product

	*p = floatProduct{
		x: a.query(head, r.row), dtype: op.F16, rows: r.rows * a.group, depth: a.cache.keyDim,
		outStride: segment, xStride: a.cache.keyDim, step: 2 * op.PageSize, panelStride: 2 * lanes,
	}
	for at := lo; at < hi; at += op.PageSize {
		p.out, p.w = scores[at-start:], a.cache.keyMatrix(&s.widened, r.pages[at/op.PageSize], head)
		p.panels, p.next = ceilDiv(min(op.PageSize, hi-at), lanes), a.cache.values(r.pages[lo/op.PageSize], head)
		if at+op.PageSize < hi {
			p.next = a.cache.keys(r.pages[at/op.PageSize+1], head)
		}
		a.loops.floatProduct(p)
	}

	if a.cache.FP8 {
		s.scales.load(a.cache, r.pages, head, lo, hi)
	}
	for i := range r.rows * a.group {
		if first, end := a.visible(r, i/a.group, lo, hi); first < end {
			seen, partial := scores[i*segment:][first-start:end-start], partials[:(i+1)*a.width]
			if a.cache.FP8 {
				multiplyEach(seen, s.scales.keys[first-start:])
			}
			padded := padScores(seen, start+segment-first)
			peak := max(a.loops.largest(padded), -math.MaxFloat32)
			partial[len(partial)-peakFromEnd] = peak
			partial[len(partial)-sumFromEnd] = a.loops.expSum(padded, padded, peak, 1)
			if a.cache.FP8 {
				multiplyEach(seen, s.scales.values[first-start:])
			}
		}
	}

	p.panels, p.outStride, p.xStride, p.step = ceilDiv(dim, lanes), a.width, segment, 2*dim
	for at := lo; at < hi; at += op.PageSize {
		values := a.cache.valueMatrix(&s.widened, r.pages[at/op.PageSize], head)
		if p.next = nil; at+op.PageSize < hi {
			p.next = a.cache.values(r.pages[at/op.PageSize+1], head)
		} else if at/op.PageSize+1 < len(r.pages) {
			p.next = a.cache.keys(r.pages[at/op.PageSize+1], head)
		}
		// Rows that see the same part of the page go together. What a row does not see is left
		// out, not given a weight of 0, which would let a NaN through.
		for i, next := 0, 0; i < r.rows; i = next {
			first, end := a.visible(r, i, at, at+op.PageSize)
			for next = i + 1; next < r.rows; next++ {
				if f, e := a.visible(r, next, at, at+op.PageSize); f != first || e != end {
					break
				}
			}
			if first < end {
				p.out, p.x = partials[i*a.group*a.width:], scores[i*a.group*segment+first-start:]
				p.w, p.rows, p.depth = values[(first-at)*p.step:], (next-i)*a.group, end-first
				a.loops.floatProduct(p)
			}
		}
	}
}
