package cpu

import "github.com/weft/weft/internal/float16"

// A scheme says how a header and a block's factors turn codes into weights.
type scheme struct {
	// headerSize is the bytes that one row has in a header: fields of 16 bits, and then one byte if it is odd.
	headerSize int
	// decode sets out to the weights that one row has in a block. It may be any function of the codes.
	decode func(f *format, out *[blockCols]float32, header, block []byte, lane int)

	// Only the integer loops need the rest.
	split   bool // each half of a block has a factor of its own
	offsets int  // how many terms of a block do not depend on the codes: 0, 1, or one for each half
}

// In the comments, q is a code, d and m are the fields of the header, and a and b are the factors.
var (
	// d × (q − zero)
	scaled = &scheme{headerSize: 2, decode: decodeScaled}
	// d × q + m
	shifted = &scheme{headerSize: 4, decode: decodeShifted, offsets: 1}
	// d × (q − m), where m is a byte
	zeroed = &scheme{headerSize: 3, decode: decodeZeroed}
	// d×a × q − m×b
	twoLevel = &scheme{headerSize: 4, decode: decodeTwoLevel, offsets: 1}
	// d×a × (q − zero) for the first 16 columns, and b in place of a for the rest
	splitSigned = &scheme{headerSize: 2, decode: decodeSplitSigned, split: true}
	// d×(a&15) × q − m×(a>>4) for the first 16 columns, and b in place of a for the rest
	splitNibble = &scheme{headerSize: 4, decode: decodeSplitNibble, split: true, offsets: 2}
)

// headerField returns a row's float16 field number i.
func headerField(header []byte, i, lane int) float32 {
	return float16.FromHalf(view[uint16](header)[i*lanes+lane])
}

func decodeScaled(f *format, out *[blockCols]float32, header, block []byte, lane int) {
	terms := affine{scale: headerField(header, 0, lane), zero: f.zero}
	f.decodeAffine(out, block, lane, terms, terms)
}

func decodeShifted(f *format, out *[blockCols]float32, header, block []byte, lane int) {
	terms := affine{scale: headerField(header, 0, lane), offset: -headerField(header, 1, lane)}
	f.decodeAffine(out, block, lane, terms, terms)
}

func decodeZeroed(f *format, out *[blockCols]float32, header, block []byte, lane int) {
	terms := affine{scale: headerField(header, 0, lane), zero: header[2*lanes+lane]}
	f.decodeAffine(out, block, lane, terms, terms)
}

func decodeTwoLevel(f *format, out *[blockCols]float32, header, block []byte, lane int) {
	d, m := headerField(header, 0, lane), headerField(header, 1, lane)
	a, b := block[lane], block[lanes+lane]
	terms := affine{scale: d * float32(a), offset: m * float32(b)}
	f.decodeAffine(out, block, lane, terms, terms)
}

func decodeSplitSigned(f *format, out *[blockCols]float32, header, block []byte, lane int) {
	d := headerField(header, 0, lane)
	a, b := int8(block[lane]), int8(block[lanes+lane])
	front := affine{scale: d * float32(a), zero: f.zero}
	back := affine{scale: d * float32(b), zero: f.zero}
	f.decodeAffine(out, block, lane, front, back)
}

func decodeSplitNibble(f *format, out *[blockCols]float32, header, block []byte, lane int) {
	d, m := headerField(header, 0, lane), headerField(header, 1, lane)
	a, b := block[lane], block[lanes+lane]
	front := affine{scale: d * float32(a&15), offset: m * float32(a>>4)}
	back := affine{scale: d * float32(b&15), offset: m * float32(b>>4)}
	f.decodeAffine(out, block, lane, front, back)
}

// affine holds the terms of weight = scale × (code − zero) − offset.
type affine struct {
	scale, offset float32
	zero          byte
}

// decodeAffine decodes a row's first 16 columns in a block with the terms front, and the rest with back.
func (f *format) decodeAffine(out *[blockCols]float32, block []byte, lane int, front, back affine) {
	var q codes
	f.getCodes(&q, block, lane)
	front.decode(out[:blockCols/2], q[:len(q)/2])
	back.decode(out[blockCols/2:], q[len(q)/2:])
}

// decode sets out to the weights of some words, each of eight codes.
func (a affine) decode(out []float32, words []uint64) {
	centred := (*[256]float32)(differences[255-int(a.zero):]) // code − zero, for each code
	for i, eight := range words {
		weight := func(code int) float32 { return a.scale*centred[byte(eight>>(8*code))] - a.offset }
		to := (*[8]float32)(out[8*i:])
		to[0], to[1], to[2], to[3] = weight(0), weight(1), weight(2), weight(3)
		to[4], to[5], to[6], to[7] = weight(4), weight(5), weight(6), weight(7)
	}
}

// differences has each difference of two bytes, from −255 up: a load is cheaper than a conversion.
var differences = func() (values [511]float32) {
	for i := range values {
		values[i] = float32(i - 255)
	}
	return values
}()
