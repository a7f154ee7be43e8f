package weft

import "github.com/weft/weft/internal/op"

// PageSize is the number of positions in a page of a Cache.
const PageSize = op.PageSize

const (
	maxHeadDim = 256
	maxHeads   = 4096
	maxPages   = maxDim / PageSize
)

// CacheShape is the size of a Cache.
type CacheShape struct {
	Pages   int
	KVHeads int
	HeadDim int // at most 256
}

// Cache holds one layer's keys and values, in pages that the caller hands out to sequences.
// The "cpu" and "cuda" backends store float16 and clamp to its range; "ref" stores float32.
// A position must be written by Attention before it is attended to.
type Cache struct {
	res   *resource
	impl  op.Resource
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

// PageBytes returns the memory that one page of a cache takes on this device, padding included.
func (d *Device) PageBytes(kvHeads, headDim int) int64 {
	return 2 * PageSize * int64(kvHeads) * int64(d.headBytes(headDim))
}

func (c *Cache) resource() *resource {
	if c == nil {
		return nil
	}
	return c.res
}

// Close frees the cache. Closing twice does nothing.
func (c *Cache) Close() error { return c.resource().close() }
