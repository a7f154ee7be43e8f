package main

import "github.com/mmcloughlin/avo/operand"

// A format is a quantised type that has integer loops. Package cpu's type of that name gives the layout of a panel.
type format struct {
	name            string // of its constant in package op
	low, high       int    // bits in the planes
	header, factors int    // bytes that a row has in a group's header, and ahead of a block's planes

	levels     string // the variable of 16 signed levels that the codes pick, if they do
	zero       int    // the code for 0, a power of two if it is not 0; with levels, 128 is added to each
	storedZero bool   // the header's third byte replaces zero

	scale   term
	offsets []term // one, or one for each half of a block
	halves  []term // integer factors of the halves of a block
}

var formats = []format{
	{name: "Q8_0", low: 8, header: 2, zero: 128, scale: fieldD},
	{name: "Q4_0", low: 4, header: 2, zero: 8, scale: fieldD},
	{name: "Q4_1", low: 4, header: 4, scale: fieldD, offsets: []term{minusFieldM}},
	{name: "Q5_0", low: 4, high: 1, header: 2, zero: 16, scale: fieldD},
	{name: "Q5_1", low: 4, high: 1, header: 4, scale: fieldD, offsets: []term{minusFieldM}},
	{
		name: "Q2_K", low: 2, header: 4, factors: 2, scale: fieldD, halves: []term{lowNibble(0), lowNibble(1)},
		offsets: []term{product(fieldM, highNibble(0)), product(fieldM, highNibble(1))},
	},
	{name: "Q3_K", low: 2, high: 1, header: 2, factors: 2, zero: 4, scale: fieldD, halves: []term{signed(0), signed(1)}},
	{name: "Q4_K", low: 4, header: 4, factors: 2, scale: product(fieldD, unsigned(0)), offsets: []term{product(fieldM, unsigned(1))}},
	{name: "Q5_K", low: 4, high: 1, header: 4, factors: 2, scale: product(fieldD, unsigned(0)), offsets: []term{product(fieldM, unsigned(1))}},
	{name: "Q6_K", low: 4, high: 2, header: 2, factors: 2, zero: 32, scale: fieldD, halves: []term{signed(0), signed(1)}},
	{name: "AWQ", low: 4, header: 3, storedZero: true, scale: fieldD},
	{name: "MXFP4", low: 4, header: 1, levels: "levelsMXFP4", zero: 128, scale: powerOfTwo},
	{name: "IQ4_NL", low: 4, header: 2, levels: "levelsIQ4", zero: 128, scale: fieldD},
	{name: "IQ4_XS", low: 4, header: 2, factors: 1, levels: "levelsIQ4", zero: 128, scale: product(fieldD, signed(0))},
}

func (f format) split() bool { return f.halves != nil }

func (f format) headerBytes() int { return lanes * f.header }

func (f format) blockBytes() int { return lanes*f.factors + line*(f.low+f.high) }

// A term sets a vector to a value of the current block, for one part of the walk's rows. It may spoil the walk's spare.
type term func(w *walk, part int, to vector)

// These terms are floats.

func fieldD(w *walk, part int, to vector) { w.VCVTPH2PS(w.inHeader(0, part, 2), to) }

func fieldM(w *walk, part int, to vector) { w.VCVTPH2PS(w.inHeader(2*lanes, part, 2), to) }

func minusFieldM(w *walk, part int, to vector) {
	fieldM(w, part, to)
	w.clear(w.spare)
	w.VSUBPS(to, w.spare, to)
}

// powerOfTwo is 2^(e − 128), which has the exponent field e − 1. The two scales below 2⁻¹²⁶ become 0.
func powerOfTwo(w *walk, part int, to vector) {
	w.VPMOVZXBD(w.inHeader(0, part, 1), to)
	w.VPSRLD(operand.U8(27), w.lowMask, w.spare) // 1 in each word
	w.VPSUBUSB(w.spare, to, to)
	w.VPSLLD(operand.U8(23), to, to)
}

func product(float, integer term) term {
	return func(w *walk, part int, to vector) {
		float(w, part, to)
		integer(w, part, w.spare)
		w.VCVTDQ2PS(w.spare, w.spare)
		w.VMULPS(w.spare, to, to)
	}
}

// These terms are integers. All but the last read one of the block's factor bytes.

func unsigned(factor int) term {
	return func(w *walk, part int, to vector) { w.VPMOVZXBD(w.inBlock(factor*lanes, part, 1), to) }
}

func signed(factor int) term {
	return func(w *walk, part int, to vector) { w.VPMOVSXBD(w.inBlock(factor*lanes, part, 1), to) }
}

func lowNibble(factor int) term {
	return func(w *walk, part int, to vector) {
		unsigned(factor)(w, part, to)
		w.VPSLLD(operand.U8(28), to, to)
		w.VPSRLD(operand.U8(28), to, to)
	}
}

func highNibble(factor int) term {
	return func(w *walk, part int, to vector) {
		unsigned(factor)(w, part, to)
		w.VPSRLD(operand.U8(4), to, to)
	}
}

func storedZero(w *walk, part int, to vector) {
	w.VPMOVZXBD(w.inHeader(2*lanes, part, 1), to)
}
