package gguf

import (
	"encoding/binary"
	"fmt"

	"github.com/weft/weft/internal/sniff"
)

// The limits that the package's documentation states.
const (
	maxHeader   = 48 << 20
	maxKeys     = 1 << 16
	maxTensors  = 1 << 16
	maxArray    = 1 << 22
	maxNesting  = 4
	maxName     = 1024
	maxDims     = 4
	maxElements = 1 << 48
	maxParts    = 1024
)

func overLimit(what string, n, limit uint64) error {
	return fmt.Errorf("%d %s are over the limit of %d: the file is damaged", n, what, limit)
}

// A cursor walks a header. After its first error it stays put and yields zeros,
// so that callers check once for a group of reads.
type cursor struct {
	data  []byte
	pos   int
	spent int // bytes of header in earlier parts
	err   error
}

func (c *cursor) fail(err error) {
	if c.err == nil {
		c.err = err
	}
}

func (c *cursor) take(n uint64) []byte {
	switch {
	case c.err != nil:
	case n > uint64(maxHeader-c.spent-c.pos):
		c.fail(overLimit("bytes of header", max(n, n+uint64(c.spent+c.pos)), maxHeader))
	case n > uint64(len(c.data)-c.pos):
		c.fail(sniff.CutOff("its header alone", len(c.data), n+uint64(c.pos)))
	default:
		c.pos += int(n)
		return c.data[c.pos-int(n) : c.pos]
	}
	return nil
}

func (c *cursor) uint32() uint32 {
	if b := c.take(4); b != nil {
		return binary.LittleEndian.Uint32(b)
	}
	return 0
}

func (c *cursor) uint64() uint64 {
	if b := c.take(8); b != nil {
		return binary.LittleEndian.Uint64(b)
	}
	return 0
}

// bounded returns n if it is within the limit.
func (c *cursor) bounded(what string, n, limit uint64) int {
	if n > limit {
		c.fail(overLimit(what, n, limit))
		return 0
	}
	return int(n)
}

func (c *cursor) name() string {
	return string(c.take(uint64(c.bounded("bytes of name", c.uint64(), maxName))))
}

// skip checks a value and steps over it without allocating.
func (c *cursor) skip(k kind, depth int) {
	switch k {
	case kindString:
		c.take(c.uint64())
	case kindArray:
		c.bounded("levels of nested arrays", uint64(depth+1), maxNesting)
		element := c.kind()
		n := c.bounded("array elements", c.uint64(), maxArray)
		if size := kinds[element].size; size > 0 {
			c.take(uint64(n * size))
			return
		}
		for i := 0; i < n && c.err == nil; i++ {
			c.skip(element, depth+1)
		}
	default:
		c.take(uint64(kinds[k].size))
	}
}

func (c *cursor) kind() kind {
	k := kind(c.uint32())
	if k >= kind(len(kinds)) {
		c.fail(fmt.Errorf("unknown value type %d: the file is damaged", k))
		return 0
	}
	return k
}
