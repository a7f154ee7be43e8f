package weft

import "github.com/weft/weft/internal/op"

// PageSize is the number of positions in a page of a Cache.
const PageSize = op.PageSize

const (
	maxHeadDim = 512
	maxHeads   = 4096
	maxPages   = maxDim / PageSize
)

// CacheShape is the size and the format of a Cache.
type CacheShape struct {
	Pages   int
	KVHeads int
	HeadDim int // at most 512
	// FP8 keeps a byte for each value and a scale for each head, which is about half the memory on "cpu" and "cuda".
	// cpuref.RoundCachedKey and cpuref.RoundCachedValue say what is lost; "ref" rounds in that way too.
	FP8 bool
}

// Cache holds one layer's keys and values, in pages that the caller hands out to sequences.
// Unless it is FP8, the "cpu" and "cuda" backends store float16 and clamp to its range; "ref" stores float32.
// A position must be written by Attention before it is attended to.
type Cache struct {
	res   *resource
	impl  op.Cache
	shape op.CacheShape
}

// NewCache allocates a cache. On the CPU a page takes memory once it is first written.
func (d *Device) NewCache(shape CacheShape) (*Cache, error) {
	if shape.Pages < 1 || shape.Pages > maxPages || shape.KVHeads < 1 || shape.KVHeads > maxHeads ||
		shape.HeadDim < 1 || shape.HeadDim > maxHeadDim {
		return nil, errorf(ErrInvalid, "NewCache: shape is %+v; want 1 to %d Pages, 1 to %d KVHeads and a HeadDim of 1 to %d",
			shape, maxPages, maxHeads, maxHeadDim)
	}
	if err := d.lock("NewCache"); err != nil {
		return nil, err
	}
	defer d.mu.Unlock()
	impl, err := d.backend.NewCache(op.CacheShape(shape))
	if err != nil {
		return nil, err
	}
	return &Cache{d.own(impl.Bytes(), impl.Free), impl, op.CacheShape(shape)}, nil
}

// CacheBytes returns the memory that a cache of that shape takes on this device, padding included.
func (d *Device) CacheBytes(shape CacheShape) int64 { return d.cacheBytes(op.CacheShape(shape)) }

// PageBytes is CacheBytes for one page that is not FP8.
func (d *Device) PageBytes(kvHeads, headDim int) int64 {
	return d.CacheBytes(CacheShape{Pages: 1, KVHeads: kvHeads, HeadDim: headDim})
}

// CopyPage copies one page to another, after the ops called so far, so that two sequences can go on from the same
// unfilled page. It cannot be recorded in a Graph.
func (c *Cache) CopyPage(to, from int32) error {
	res := c.resource()
	if err := res.lock("CopyPage", "cache"); err != nil {
		return err
	}
	defer res.unlock()
	if to == from || min(to, from) < 0 || int(max(to, from)) >= c.shape.Pages {
		return errorf(ErrInvalid, "CopyPage: to is %d and from is %d; want two different pages from 0 to %d", to, from, c.shape.Pages-1)
	}
	return c.impl.CopyPage(to, from)
}

func (c *Cache) resource() *resource {
	if c == nil {
		return nil
	}
	return c.res
}

// Close frees the cache. Closing twice does nothing.
func (c *Cache) Close() error { return c.resource().close() }
