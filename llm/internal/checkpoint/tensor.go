package checkpoint

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/weft/weft/cpuref"
	"github.com/weft/weft/internal/float16"
	"github.com/weft/weft/internal/op"
	"github.com/weft/weft/llm/internal/config"
)

// tensor is a mapped tensor of either format. Both spell their types as weft does.
type tensor struct {
	name, dtype string
	shape       []int // the slowest dimension first
	data        []byte
	release     func() // drops its pages from memory

	becomesF16 func() bool     // if set, it tells whether to convert: see planHalves
	held       func() [][]byte // if set, it returns the pieces of data that a share takes
}

// matrix is the tensors that one weight is made from.
type matrix []tensor

func (m matrix) size() (size int) {
	for _, t := range m {
		size += len(t.data)
	}
	return size
}

func (m matrix) release() {
	for _, t := range m {
		t.release()
	}
}

// hasShape ignores leading dimensions of 1, which one format keeps and the other may drop.
func (t tensor) hasShape(shape []int) bool {
	trim := func(shape []int) []int {
		for len(shape) > 0 && shape[0] == 1 {
			shape = shape[1:]
		}
		return shape
	}
	return slices.Equal(trim(t.shape), trim(shape))
}

func product(sizes []int) int {
	n := 1
	for _, size := range sizes {
		n *= size
	}
	return n
}

// areCopies reads two tensors once, although both the survey and the load ask.
func (c *Checkpoint) areCopies(a, b tensor) bool {
	c.comparing.Lock()
	defer c.comparing.Unlock()
	names := [2]string{a.name, b.name}
	if _, known := c.copies[names]; !known {
		c.copies[names] = a.isCopyOf(b)
	}
	return c.copies[names]
}

// isCopyOf compares in pieces, so that two large tensors do not both stay resident.
func (t tensor) isCopyOf(other tensor) bool {
	const piece = 32 << 20
	if t.dtype != other.dtype || len(t.data) != len(other.data) {
		return false
	}
	for at := 0; at < len(t.data); at += piece {
		end := min(at+piece, len(t.data))
		if !bytes.Equal(t.data[at:end], other.data[at:end]) {
			return false
		}
		t.release()
		other.release()
	}
	return true
}

// checkIsFloat refuses a tensor that floatAt cannot read.
func (t tensor) checkIsFloat() error {
	if types := []string{"F32", "F16", "BF16"}; !slices.Contains(types, t.dtype) {
		return config.Unsupported(fmt.Sprintf("type %s, of tensor %s,", t.dtype, t.name), strings.Join(types, ", "))
	}
	return nil
}

func (t tensor) floatAt(i int) float32 {
	switch t.dtype {
	case "F32":
		return math.Float32frombits(word(t.data, i))
	case "BF16":
		return float16.FromBFloat(binary.LittleEndian.Uint16(t.data[2*i:]))
	}
	return float16.FromHalf(binary.LittleEndian.Uint16(t.data[2*i:]))
}

// checkIsReadable refuses a tensor that floats cannot read.
func (t tensor) checkIsReadable() error {
	if dtype, _ := op.TypeNamed(t.dtype); dtype.IsBlockWeight() {
		return nil
	}
	return t.checkIsFloat()
}

// floats returns the values of a tensor of floats or of GGUF blocks.
func (t tensor) floats() ([]float32, error) {
	values := make([]float32, product(t.shape))
	return values, cpuref.Decode(values, t.dtype, t.data)
}
