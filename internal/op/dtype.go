package op

import "fmt"

// DType is an element type. The values are those of weft_dtype in the C header.
type DType int32

// The element types. The quantised ones keep GGUF's names and block layouts.
const (
	F32 DType = iota + 1
	F16
	BF16
	I32
	Q8_0
	Q4_0
	Q4_1
	Q5_0
	Q5_1
	Q2_K
	Q3_K
	Q4_K
	Q5_K
	Q6_K
	AWQ
)

var dtypes = [...]struct {
	name          string
	values, bytes int
}{
	F32: {"F32", 1, 4}, F16: {"F16", 1, 2}, BF16: {"BF16", 1, 2}, I32: {"I32", 1, 4},
	Q8_0: {"Q8_0", 32, 34}, Q4_0: {"Q4_0", 32, 18}, Q4_1: {"Q4_1", 32, 20},
	Q5_0: {"Q5_0", 32, 22}, Q5_1: {"Q5_1", 32, 24},
	Q2_K: {"Q2_K", 256, 84}, Q3_K: {"Q3_K", 256, 110}, Q4_K: {"Q4_K", 256, 144},
	Q5_K: {"Q5_K", 256, 176}, Q6_K: {"Q6_K", 256, 210},
	AWQ: {name: "AWQ"},
}

func (t DType) known() bool { return t > 0 && int(t) < len(dtypes) }

func (t DType) String() string {
	if !t.known() {
		return fmt.Sprintf("DType(%d)", int32(t))
	}
	return dtypes[t].name
}

// Block returns how many values one stored block holds, and its size.
// Both are 0 for an unknown type and for AWQ, which is not stored in blocks.
func (t DType) Block() (values, bytes int) {
	if !t.known() {
		return 0, 0
	}
	return dtypes[t].values, dtypes[t].bytes
}
