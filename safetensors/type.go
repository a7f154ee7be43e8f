package safetensors

// A Type is the encoding of a tensor's elements, spelt as in the file. A file
// may also hold the 4-, 6- and 8-bit floats and the complex type, which have no constant here.
type Type string

// The common element types.
const (
	Bool Type = "BOOL"
	U8   Type = "U8"
	I8   Type = "I8"
	U16  Type = "U16"
	I16  Type = "I16"
	U32  Type = "U32"
	I32  Type = "I32"
	U64  Type = "U64"
	I64  Type = "I64"
	F16  Type = "F16"
	BF16 Type = "BF16"
	F32  Type = "F32"
	F64  Type = "F64"
)

// Bits returns the size of one element in bits, or zero for an unknown type.
func (t Type) Bits() int {
	switch t {
	case "F4":
		return 4
	case "F6_E2M3", "F6_E3M2":
		return 6
	case Bool, U8, I8, "F8_E4M3", "F8_E5M2", "F8_E8M0", "F8_E4M3FNUZ", "F8_E5M2FNUZ":
		return 8
	case U16, I16, F16, BF16:
		return 16
	case U32, I32, F32:
		return 32
	case U64, I64, F64, "C64":
		return 64
	}
	return 0
}
