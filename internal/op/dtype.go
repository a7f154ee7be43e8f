package op

import (
	"fmt"
	"slices"
)

//go:generate go test -run TestRuntimeHeaderIsFresh -update

// DType is an element type. The values are those of weft_dtype in the C header.
type DType int32

// The element types. Those that GGUF has keep its names and block layouts.
// The values are part of the C ABI, so a new type goes at the end.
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
	MXFP4
	IQ4_NL
	IQ4_XS
	IQ2_XXS
	IQ2_XS
	IQ2_S
	IQ3_XXS
	IQ3_S
	FP8_B128
	NVFP4_B256
)

type description struct {
	name string
	// A row is stored as a run of blocks, each of so many values in so many bytes.
	// Both are 0 for a type that is stored in some other way.
	values, bytes int
	ragged        bool // a row may end inside its last block, after any multiple of 32 values
	weight        bool // a weight may have this type
}

// dtypes is the table of formats. The C runtime reads it as cuda/runtime/dtypes.h, which go generate writes.
// docs/formats.md gives the steps for adding a row.
var dtypes = [...]description{
	F32:  {name: "F32", values: 1, bytes: 4, weight: true},
	F16:  {name: "F16", values: 1, bytes: 2, weight: true},
	BF16: {name: "BF16", values: 1, bytes: 2, weight: true},
	I32:  {name: "I32", values: 1, bytes: 4},
	Q8_0: {name: "Q8_0", values: 32, bytes: 34, weight: true},
	Q4_0: {name: "Q4_0", values: 32, bytes: 18, weight: true},
	Q4_1: {name: "Q4_1", values: 32, bytes: 20, weight: true},
	Q5_0: {name: "Q5_0", values: 32, bytes: 22, weight: true},
	Q5_1: {name: "Q5_1", values: 32, bytes: 24, weight: true},
	Q2_K: {name: "Q2_K", values: 256, bytes: 84, weight: true},
	Q3_K: {name: "Q3_K", values: 256, bytes: 110, weight: true},
	Q4_K: {name: "Q4_K", values: 256, bytes: 144, weight: true},
	Q5_K: {name: "Q5_K", values: 256, bytes: 176, weight: true},
	Q6_K: {name: "Q6_K", values: 256, bytes: 210, weight: true},
	AWQ:  {name: "AWQ", weight: true},

	MXFP4:  {name: "MXFP4", values: 32, bytes: 17, weight: true},
	IQ4_NL: {name: "IQ4_NL", values: 32, bytes: 18, weight: true},
	IQ4_XS: {name: "IQ4_XS", values: 256, bytes: 136, weight: true},

	IQ2_XXS: {name: "IQ2_XXS", values: 256, bytes: 66, weight: true},
	IQ2_XS:  {name: "IQ2_XS", values: 256, bytes: 74, weight: true},
	IQ2_S:   {name: "IQ2_S", values: 256, bytes: 82, weight: true},
	IQ3_XXS: {name: "IQ3_XXS", values: 256, bytes: 98, weight: true},
	IQ3_S:   {name: "IQ3_S", values: 256, bytes: 110, weight: true},

	FP8_B128:   {name: "FP8_B128", values: 128, bytes: 132, ragged: true, weight: true},
	NVFP4_B256: {name: "NVFP4_B256", values: 256, bytes: 148, ragged: true, weight: true},
}

// describe returns zeros for an unknown type.
func (t DType) describe() description {
	if t < 0 || int(t) >= len(dtypes) {
		return description{}
	}
	return dtypes[t]
}

// Types lists every type, in the order of their values.
func Types() []DType {
	var types []DType
	for t, row := range dtypes {
		if row.name != "" {
			types = append(types, DType(t))
		}
	}
	return types
}

// WeightTypes lists the types that a weight may have, in the order of their values.
func WeightTypes() []DType {
	return slices.DeleteFunc(Types(), func(t DType) bool { return !t.describe().weight })
}

// TypeNamed returns the type that String calls name. GGUF and safetensors files use the same names.
func TypeNamed(name string) (DType, bool) {
	for _, t := range Types() {
		if t.String() == name {
			return t, true
		}
	}
	return 0, false
}

func (t DType) String() string {
	if name := t.describe().name; name != "" {
		return name
	}
	return fmt.Sprintf("DType(%d)", int32(t))
}

// Block returns how many values one stored block holds, and its size. A float is a block of one value.
// Both are 0 for an unknown type and for one that is not stored in blocks, such as AWQ.
func (t DType) Block() (values, bytes int) {
	row := t.describe()
	return row.values, row.bytes
}

// ColsMultiple returns what the length of a row of blocks must be a multiple of.
func (t DType) ColsMultiple() int {
	if t.describe().ragged {
		return 32
	}
	return t.describe().values
}

// RowBytes returns the size of a row of cols values, for a type that is stored in blocks.
func (t DType) RowBytes(cols int) int {
	values, bytes := t.Block()
	return (cols + values - 1) / values * bytes
}

// IsBlockWeight reports whether t is a type of weight that is stored as rows of blocks: any but AWQ.
func (t DType) IsBlockWeight() bool {
	row := t.describe()
	return row.weight && row.values > 0
}
