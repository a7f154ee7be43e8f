package cpu

import (
	"github.com/weft/weft/internal/mmap"
	"github.com/weft/weft/internal/op"
)

// cache holds keys and values as float16, or as the codes of cache_fp8.go. For each page and head it has the keys as
// keyDim×PageSize and then the values as PageSize×HeadDim, so that both halves of attention are a floatProduct.
type cache struct {
	op.CacheShape
	keyDim               int // HeadDim, and any padding
	keyBytes, valueBytes int // of one page and head
	headBytes            int // those two, and any scales
	data                 []byte
}

// cacheSlack lets the last panel of the last value be read whole when HeadDim is no multiple of 16.
const cacheSlack = 2 * lanes

// layOut returns a cache that has no memory yet.
func layOut(shape op.CacheShape) *cache {
	c := &cache{CacheShape: shape, keyDim: shape.HeadDim}
	each, scaleBytes := 2, 0
	if shape.FP8 {
		c.keyDim = roundUp(shape.HeadDim, mixedValues)
		each, scaleBytes = 1, 2*2*op.PageSize
	}
	c.keyBytes, c.valueBytes = each*op.PageSize*c.keyDim, each*op.PageSize*shape.HeadDim
	c.headBytes = c.keyBytes + c.valueBytes + scaleBytes
	return c
}

func (k *kernels) CacheBytes(shape op.CacheShape) int64 { return layOut(shape).Bytes() }

func (k *kernels) NewCache(shape op.CacheShape) (op.Cache, error) {
	c := layOut(shape)
	var err error
	// Huge pages would make up to 2 MB of every layer resident ahead of its use.
	if c.data, err = reserve("NewCache", int(c.Bytes())+cacheSlack, false); err != nil {
		return nil, err
	}
	return c, nil
}

func (c *cache) Bytes() int64 { return int64(c.Pages) * int64(c.KVHeads) * int64(c.headBytes) }

func (c *cache) Free() error {
	data := c.data
	c.data = nil
	return mmap.Free(data)
}

func (c *cache) CopyPage(to, from int32) error {
	copy(c.keys(to, 0), c.keys(from, 0)[:c.KVHeads*c.headBytes])
	return nil
}

// keys returns the data from a head's keys in a page onwards.
func (c *cache) keys(page int32, head int) []byte {
	return c.data[(int(page)*c.KVHeads+head)*c.headBytes:]
}

func (c *cache) values(page int32, head int) []byte { return c.keys(page, head)[c.keyBytes:] }
