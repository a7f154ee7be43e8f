package ref

import (
	"cmp"
	"slices"

	"github.com/weft/weft/cpuref"
	"github.com/weft/weft/internal/op"
)

// cache holds the pages that have been used. Each position in a page is a row of K, then one of V.
type cache struct {
	shape op.CacheShape
	pages map[int32][]float32
}

func (kernels) NewCache(shape op.CacheShape) (op.Cache, error) {
	return &cache{shape, map[int32][]float32{}}, nil
}

func (c *cache) width() int { return c.shape.KVHeads * c.shape.HeadDim }

func (kernels) CacheBytes(shape op.CacheShape) int64 {
	return int64(shape.Pages) * op.PageSize * 2 * int64(shape.KVHeads) * int64(shape.HeadDim) * 4
}

func (c *cache) Bytes() int64 { return kernels{}.CacheBytes(c.shape) }

func (c *cache) Free() error {
	c.pages = nil
	return nil
}

func (c *cache) CopyPage(to, from int32) error {
	c.pages[to] = slices.Clone(c.pages[from])
	return nil
}

// place is where a row of a batch lies in its sequence.
type place struct {
	position int
	pages    []int32
	spanEnd  int // the position after the last of its span
}

// end returns the position after the last that the row sees.
func (p place) end(a *op.Attention) int {
	switch {
	case !a.Bidirectional:
		return p.position + 1
	case a.Window == 0:
		return p.spanEnd
	}
	return min(p.spanEnd, p.position+a.Window)
}

// horizon returns the first position that a row at this position sees.
func horizon(position, window int) int {
	if window == 0 {
		return 0
	}
	return max(0, position+1-window)
}

// places lists the rows of the batch, and allocates the pages that they see for the first time.
func (c *cache) places(batch *op.Batch, window int) []place {
	var places []place
	for _, span := range batch.Spans {
		firstSeen := horizon(span.Start, window) / op.PageSize
		for _, page := range span.Pages[firstSeen:] {
			if c.pages[page] == nil {
				c.pages[page] = make([]float32, op.PageSize*2*c.width())
			}
		}
		for r := range span.Rows {
			places = append(places, place{position: span.Start + r, pages: span.Pages, spanEnd: span.Start + span.Rows})
		}
	}
	return places
}

func (c *cache) at(p place) (k, v []float32) {
	page, slot := c.pages[p.pages[p.position/op.PageSize]], p.position%op.PageSize
	return run(page, 2*slot, c.width()), run(page, 2*slot+1, c.width())
}

func rotate(x []float32, headDim, position int, rope op.Rope) error {
	return cpuref.Rotate(x, headDim, position, cpuref.Rope{Freqs: rope.Freqs.F32, Interleaved: rope.Interleaved, Scale: rope.Scale})
}

func (kernels) Rotate(r *op.Rotate) error {
	return Parallel(r.X.Rows, func(row int) error {
		return rotate(run(r.X.F32, row, r.X.Cols), r.HeadDim, int(r.Positions.I32[row]), r.Rope)
	})
}

// prepared returns a copy of heads of Q or K, from row r of the batch, normalised and rotated.
func prepared(a *op.Attention, heads []float32, norm op.Norm, r, position int) ([]float32, error) {
	heads, err := normalised(heads, norm)
	if err != nil {
		return nil, err
	}
	rope := a.Rope
	if a.Long.Present() && a.Long.I32[r] != 0 {
		rope.Freqs = a.LongFreqs
	}
	return heads, rotate(heads, a.Shape.HeadDim, position, rope)
}

func (kernels) Attention(a *op.Attention) error {
	c := a.Cache.(*cache)
	places := c.places(a.Batch, a.Window)
	for r := range a.K.Rows { // none if K is absent
		key, keyErr := prepared(a, run(a.K.F32, r, a.K.Cols), a.KNorm, r, places[r].position)
		value, valueErr := normalised(run(a.V.F32, r, a.V.Cols), a.VNorm)
		if err := cmp.Or(keyErr, valueErr); err != nil {
			return err
		}
		k, v := c.at(places[r])
		copy(k, key)
		copy(v, value)
		for head := 0; c.shape.FP8 && head < c.shape.KVHeads; head++ {
			cpuref.RoundCachedKey(run(k, head, c.shape.HeadDim))
			cpuref.RoundCachedValue(run(v, head, c.shape.HeadDim))
		}
	}
	return Parallel(len(places), func(r int) error { return c.attend(a, r, places[r]) })
}

func (c *cache) attend(a *op.Attention, r int, p place) error {
	first := horizon(p.position, a.Window)
	seen := p.end(a) - first
	keys, values := make([][]float32, seen), make([][]float32, seen)
	headDim, group := c.shape.HeadDim, a.Out.Cols/c.width()
	for kvHead := range c.shape.KVHeads {
		for i := range seen {
			k, v := c.at(place{position: first + i, pages: p.pages})
			keys[i], values[i] = run(k, kvHead, headDim), run(v, kvHead, headDim)
		}
		for head := kvHead * group; head < (kvHead+1)*group; head++ {
			if err := attendHead(a, r, head, p.position, keys, values); err != nil {
				return err
			}
		}
	}
	return nil
}

func attendHead(a *op.Attention, r, head, position int, keys, values [][]float32) error {
	headDim := a.Shape.HeadDim
	out := run(run(a.Out.F32, r, a.Out.Cols), head, headDim)
	withGate := run(run(a.Q.F32, r, a.Q.Cols), head, headDim*a.Q.Cols/a.Out.Cols)
	q, err := prepared(a, withGate[:headDim], a.QNorm, r, position)
	if err != nil {
		return err
	}
	if a.Growth != 0 {
		cpuref.Scale(q, cpuref.QueryGrowth(position, a.Growth, a.GrowthPeriod))
	}
	if a.Sinks.Present() {
		err = cpuref.AttendWithSink(out, q, keys, values, a.Scale, a.Sinks.F32[head])
	} else {
		err = cpuref.Attend(out, q, keys, values, a.Scale)
	}
	if err != nil || !a.Gated {
		return err
	}
	return cpuref.Gate(out, withGate[headDim:], out, cpuref.Sigmoid)
}
