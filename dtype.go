package weft

import "github.com/weft/weft/internal/op"

// DType is the element type of a tensor or a weight.
type DType int32

// The element types. Tensors are F32, I32 or BF16; weights are anything but I32.
// Those that GGUF has keep its names and block layouts.
const (
	F32  = DType(op.F32)
	F16  = DType(op.F16)
	BF16 = DType(op.BF16)
	I32  = DType(op.I32)
	Q8_0 = DType(op.Q8_0)
	Q4_0 = DType(op.Q4_0)
	Q4_1 = DType(op.Q4_1)
	Q5_0 = DType(op.Q5_0)
	Q5_1 = DType(op.Q5_1)
	Q2_K = DType(op.Q2_K)
	Q3_K = DType(op.Q3_K)
	Q4_K = DType(op.Q4_K)
	Q5_K = DType(op.Q5_K)
	Q6_K = DType(op.Q6_K)
	AWQ  = DType(op.AWQ) // made by Device.NewAWQWeight

	MXFP4  = DType(op.MXFP4)
	IQ4_NL = DType(op.IQ4_NL)
	IQ4_XS = DType(op.IQ4_XS)

	IQ2_XXS = DType(op.IQ2_XXS)
	IQ2_XS  = DType(op.IQ2_XS)
	IQ2_S   = DType(op.IQ2_S)
	IQ3_XXS = DType(op.IQ3_XXS)
	IQ3_S   = DType(op.IQ3_S)

	// FP8_B128 has blocks of 128 weights: a float32 scale, and then an e4m3 float for each. The codes that others keep
	// for NaN are ±480. A row may end inside its last block, after any multiple of 32 weights.
	FP8_B128 = DType(op.FP8_B128)
	// NVFP4_B256 has blocks of 256 weights: a float32 scale, an e4m3 factor with no sign for every 16, and then an e2m1
	// float for each, the low half of a byte first. A row may end as one of FP8_B128 does.
	NVFP4_B256 = DType(op.NVFP4_B256)
)

// String returns the name of the constant, such as "Q4_K".
func (t DType) String() string { return op.DType(t).String() }
