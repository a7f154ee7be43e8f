package cpuref_test

import (
	"fmt"
	"log"

	"github.com/weft/weft/cpuref"
)

// This is the expected result of a quantised product: decode the weight, then multiply.
func Example() {
	block := make([]byte, 34)                // one Q8_0 block of 32 weights
	copy(block, []byte{0x00, 0x38, 2, 4, 6}) // a scale of 0.5 as float16, then the values
	w := make([]float32, 32)
	if err := cpuref.Decode(w, "Q8_0", block); err != nil {
		log.Fatal(err)
	}

	x, out := make([]float32, 32), make([]float32, 1)
	copy(x, []float32{100, 10, 1})
	if err := cpuref.MatMul(out, x, w, 32); err != nil {
		log.Fatal(err)
	}
	fmt.Println(w[:4], out)
	// Output: [1 2 3 0] [123]
}

func ExampleProbabilities() {
	logits := []float32{2, 0, 2, 1}
	fmt.Printf("%.2f\n", cpuref.Probabilities(logits, cpuref.Filter{Temperature: 1}))
	fmt.Printf("%.2f\n", cpuref.Probabilities(logits, cpuref.Filter{Temperature: 1, TopK: 1})) // a tie stays together
	// Output:
	// [0.40 0.05 0.40 0.15]
	// [0.50 0.00 0.50 0.00]
}
