package weft_test

import (
	"encoding/binary"
	"errors"
	"fmt"
	"log"

	"github.com/weft/weft"
)

// check and value keep the examples short. A program would return the error.
func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func value[T any](v T, err error) T {
	check(err)
	return v
}

// This multiplies a row by a matrix, on a GPU if the program and the machine have one.
func Example() {
	dev := value(weft.Open(weft.Options{}))
	defer func() { check(dev.Close()) }() // frees the weight and the tensors too

	data := value(binary.Append(nil, binary.LittleEndian, []float32{
		1, 0, 0,
		1, 1, 1,
	}))
	w := value(dev.NewWeight(weft.F32, 2, 3, data))
	x, out := value(dev.NewTensor(weft.F32, 1, 3)), value(dev.NewTensor(weft.F32, 1, 2))

	check(x.WriteFloats([]float32{1, 2, 4}))
	check(dev.MatMul(out, x, w, weft.MatMulOptions{}))
	result := make([]float32, 2)
	check(out.ReadFloats(result))
	fmt.Printf("%.1f\n", result)
	// Output: [1.0 7.0]
}

// A recorded step feeds its own output back, so only the ids cross to the program.
func ExampleDevice_Record() {
	dev := value(weft.Open(weft.Options{}))
	defer func() { check(dev.Close()) }()

	// Row i holds the logits of the token after token i.
	next := value(dev.NewWeight(weft.F32, 3, 3, value(binary.Append(nil, binary.LittleEndian, []float32{
		0, 0, 1,
		1, 0, 0,
		0, 1, 0,
	}))))
	id, logits := value(dev.NewTensor(weft.I32, 1, 1)), value(dev.NewTensor(weft.F32, 1, 3))
	step := value(dev.Record(func(o *weft.Ops) error {
		return errors.Join(o.Embed(logits, id, next, weft.EmbedOptions{}), o.Argmax(id, logits))
	}))

	readback := value(dev.NewReadback(1))
	for range 4 {
		check(step.Replay())
		check(readback.Start(id))
		fmt.Print(value(readback.Wait()))
	}
	// Output: [2][1][0][2]
}

// Two sequences share a cache and a step. With queries of zero, each row gets the mean of the
// values of its own sequence so far.
func ExampleOps_Attention() {
	dev := value(weft.Open(weft.Options{}))
	defer func() { check(dev.Close()) }()

	cache := value(dev.NewCache(weft.CacheShape{Pages: 2, KVHeads: 1, HeadDim: 1}))
	batch := value(dev.NewBatch(weft.BatchLimits{Spans: 2, Rows: 4, Pages: 2}))
	check(batch.Set([]weft.Span{{Rows: 3, Pages: []int32{1}}, {Rows: 1, Pages: []int32{0}}}))

	column := func() *weft.Tensor { return value(dev.NewTensor(weft.F32, 4, 1)) }
	out, q, k, v := column(), column(), column(), column()
	check(v.WriteFloats([]float32{2, 4, 9, 100}))
	check(dev.Attention(out, q, k, v, cache, batch, weft.AttentionOptions{}))

	result := make([]float32, 4)
	check(out.ReadFloats(result))
	fmt.Printf("%.0f\n", result)
	// Output: [2 3 5 100]
}

// The caller supplies the random numbers, so a pick can be repeated.
func ExampleOps_Sample() {
	dev := value(weft.Open(weft.Options{}))
	defer func() { check(dev.Close()) }()

	ids, logits := value(dev.NewTensor(weft.I32, 2, 1)), value(dev.NewTensor(weft.F32, 2, 4))
	check(logits.WriteFloats([]float32{
		1, 3, 2.9, 0,
		1, 3, 2.9, 0,
	}))
	sampler := value(dev.NewSampler(2))
	check(sampler.Set([]weft.Draw{{}, {Temperature: 1, TopK: 2, Uniform: 0.99}}))
	check(dev.Sample(ids, logits, sampler))

	picks := make([]int32, 2)
	check(ids.ReadInts(picks))
	fmt.Println(picks)
	// Output: [1 2]
}
