package cpu

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/weft/weft/internal/op"
)

// loops is the set of inner loops for one instruction set. The portable ones define the others.
type loops struct {
	name, title string

	floatProduct func(*floatProduct)
	integer      *integerLoops // without them, quantised weights are decoded to floats

	add        func(out, a, b []float32)
	mix        func(out, x []float32, outFactor, xFactor float32)
	scaleBy    func(out, x, weights []float32, factor float32)
	sumSquares func(x []float32) float64
	largest    func(x []float32) float32
	expSum     func(out, x []float32, shift, factor float32) float32
	gate       func(out, gate, up []float32, linear, cubic float32)
	toHalves   func(out []uint16, x []float32)
}

// floatProduct describes out[r][16p+i] += Σ x[r][k] × w[p][k][i], for panels p of 16 lanes i.
type floatProduct struct {
	out, x              []float32
	w                   []byte
	next                []byte // optional: the w of a product soon to follow, to be prefetched
	dtype               op.DType
	rows, depth, panels int // the ranges of r, k and p
	outStride, xStride  int // in values, between rows
	step, panelStride   int // in bytes, between values of k and of p
}

// hostLoops lists the sets that this processor can run, the fastest last.
var hostLoops = append([]*loops{&portable}, assemblyLoops()...)

var override atomic.Pointer[loops]

func chosenLoops() *loops {
	if l := override.Load(); l != nil {
		return l
	}
	return hostLoops[len(hostLoops)-1]
}

// Implementations names the sets of inner loops that this build can run on this processor:
// "portable", then "avx2" or "neon". New takes the last.
func Implementations() []string {
	names := make([]string, len(hostLoops))
	for i, l := range hostLoops {
		names[i] = l.name
	}
	return names
}

// Use makes New take the named implementation until restore is called. It is for tests, and holds
// for the whole process; a backend keeps the implementation that it was made with.
func Use(name string) (restore func(), err error) {
	i := slices.Index(Implementations(), name)
	if i < 0 {
		return nil, fmt.Errorf("no CPU implementation %q on this host: it has %s", name, strings.Join(Implementations(), ", "))
	}
	was := override.Swap(hostLoops[i])
	return func() { override.Store(was) }, nil
}
