package cpu

import (
	"github.com/weft/weft/internal/mmap"
	"github.com/weft/weft/internal/op"
)

// cache holds float16 keys and values. For each page and head it has the keys as HeadDim×PageSize
// and then the values as PageSize×HeadDim, so that both halves of attention are a floatProduct.
type cache struct {
	op.CacheShape
	data []byte
}

// cacheSlack lets the last panel of the last value be read whole when HeadDim is no multiple of 16.
const cacheSlack = 2 * lanes

func (k *kernels) NewCache(shape op.CacheShape) (op.Cache, error) {
	c := &cache{CacheShape: shape}
	var err error
	// Huge pages would make up to 2 MB of every layer resident ahead of its use.
	if c.data, err = reserve("NewCache", int(c.Bytes())+cacheSlack, false); err != nil {
		return nil, err
	}
	return c, nil
}

func (c *cache) Bytes() int64 { return 2 * int64(c.Pages) * int64(c.KVHeads) * int64(c.matrixBytes()) }

func (c *cache) Free() error {
	data := c.data
	c.data = nil
	return mmap.Free(data)
}

func (c *cache) CopyPage(to, from int32) error {
	pageBytes := 2 * c.KVHeads * c.matrixBytes()
	copy(c.keys(to, 0), c.keys(from, 0)[:pageBytes])
	return nil
}

func (c *cache) matrixBytes() int { return 2 * op.PageSize * c.HeadDim }

// keys returns the data from a head's keys in a page onwards.
func (c *cache) keys(page int32, head int) []byte {
	return c.data[(int(page)*c.KVHeads+head)*2*c.matrixBytes():]
}

func (c *cache) values(page int32, head int) []byte { return c.keys(page, head)[c.matrixBytes():] }
