package ref

import (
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

func (c *cache) Bytes() int64 { return int64(c.shape.Pages) * op.PageSize * 2 * int64(c.width()) * 4 }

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
			places = append(places, place{span.Start + r, span.Pages})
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

// prepared returns a copy of a row of Q or K with its heads normalised and rotated.
func prepared(a *op.Attention, row []float32, norm op.Norm, position int) ([]float32, error) {
	heads, err := normalised(row, norm)
	if err != nil {
		return nil, err
	}
	return heads, rotate(heads, a.Shape.HeadDim, position, a.Rope)
}

func (kernels) Attention(a *op.Attention) error {
	c := a.Cache.(*cache)
	places := c.places(a.Batch, a.Window)
	for r, p := range places {
		key, err := prepared(a, run(a.K.F32, r, a.K.Cols), a.KNorm, p.position)
		if err != nil {
			return err
		}
		k, v := c.at(p)
		copy(k, key)
		copy(v, run(a.V.F32, r, a.V.Cols))
	}
	return Parallel(len(places), func(r int) error { return c.attend(a, r, places[r]) })
}

func (c *cache) attend(a *op.Attention, r int, p place) error {
	q, err := prepared(a, run(a.Q.F32, r, a.Q.Cols), a.QNorm, p.position)
	if err != nil {
		return err
	}
	first := horizon(p.position, a.Window)
	seen := p.position + 1 - first
	keys, values := make([][]float32, seen), make([][]float32, seen)
	out, headDim, group := run(a.Out.F32, r, a.Out.Cols), c.shape.HeadDim, a.Q.Cols/c.width()
	for kvHead := range c.shape.KVHeads {
		for i := range seen {
			k, v := c.at(place{first + i, p.pages})
			keys[i], values[i] = run(k, kvHead, headDim), run(v, kvHead, headDim)
		}
		for head := kvHead * group; head < (kvHead+1)*group; head++ {
			if err := cpuref.Attend(run(out, head, headDim), run(q, head, headDim), keys, values, a.Scale); err != nil {
				return err
			}
		}
	}
	return nil
}
