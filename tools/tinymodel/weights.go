package tinymodel

import (
	"math"
	"math/rand/v2"

	"github.com/weft/weft/safetensors"
	"github.com/weft/weft/tools/modeltest"
)

// weights collects tensors, whose random values are the same every time.
type weights struct {
	random  *rand.Rand
	tensors []safetensors.Tensor
}

func newWeights() *weights { return &weights{random: rand.New(rand.NewPCG(1, 1))} }

func (w *weights) add(name string, value func(i int) float64, shape ...int) {
	count := 1
	for _, n := range shape {
		count *= n
	}
	values := make([]float32, count)
	for i := range values {
		values[i] = float32(value(i))
	}
	w.tensors = append(w.tensors, safetensors.Tensor{Name: name, Type: safetensors.F32, Shape: shape, Data: modeltest.Float32s(values...)})
}

func (w *weights) norm(module string) {
	w.add(module+".weight", func(int) float64 { return 1 + 0.1*w.random.NormFloat64() }, Hidden)
}

func (w *weights) matrix(module string, rows, cols int) {
	w.add(module+".weight", func(int) float64 { return w.random.NormFloat64() / math.Sqrt(float64(cols)) }, rows, cols)
}

func (w *weights) bias(module string, size int) {
	w.add(module+".bias", func(int) float64 { return 0.1 * w.random.NormFloat64() }, size)
}

func (w *weights) layerNorm(module string) {
	w.norm(module)
	w.bias(module, Hidden)
}

func (w *weights) linear(module string, rows, cols int) {
	w.matrix(module, rows, cols)
	w.bias(module, rows)
}
