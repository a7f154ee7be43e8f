package main

import (
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// This file has AMX's product of quantised weights: see package cpu's matrixLoops.

// splitDigits turns input blocks into their high bytes and then their low bytes, in the order of the columns.
func (g *gen) splitDigits() {
	order := make([]byte, 2*blockCols)
	for col := range blockCols {
		order[col], order[blockCols+col] = byte(2*pairedColumn(col)+1), byte(2*pairedColumn(col))
	}
	digitOrder := g.bytesConstant("digitOrder", order)

	g.function("splitDigitsAMX", "func(out *digitBlock, scales *float32, x *inputBlock, blocks int)")
	out, scales, x := g.param("out"), g.param("scales"), g.param("x")
	places, v, scale := g.vector(), g.vector(), g.GP32()
	g.VMOVUPS(digitOrder, places)
	g.repeat(g.param("blocks"), func() {
		g.VPERMB(at(x, 0), places, v)
		g.VMOVUPS(v, at(out, 0))
		g.MOVL(at(x, inputScale), scale)
		g.MOVL(scale, at(scales, 0))
		g.advance(x, inputBytes)
		g.advance(out, line)
		g.advance(scales, 4)
	})
	g.leave()
}

// digitTile multiplies a panel by all the rows, 16 at a time. A step is one block of 16 rows.
//
// Every block has scales of its own, so its sums must go through memory to the vector units. That takes long, and so three
// steps are under way at once:
//
//	step n      its digits are multiplied, into one pair of tiles
//	step n − 1  the other pair is stored, to one half of the results
//	step n − 2  the other half is scaled, and added to the sums of 16 rows in vectors
type digitTile struct {
	*gen
	field func(name string) mem

	step                  general
	digits, digitStride   general
	w, pitch              general // pitch is the stride of all other tiles
	filled, ready         general // the halves of the results
	scales, scaleStride   general
	scaledW, ahead, spare general

	steps, endOfW, nextDigits, nextScales, sumsAt mem // on the stack

	sums                []vector
	weightScales, value vector
}

// The tile registers, as package cpu's digitTiles shapes them.
var (
	highSums, lowSums, digitWeights = [2]tmm{0, 2}, [2]tmm{1, 3}, [2]tmm{6, 7}
	highDigits, lowDigits           = tmm(4), tmm(5)
)

func (g *gen) digitTile() {
	g.function("digitTileAMX", "func(t *tile)")
	t := digitTile{
		gen: g, field: fields("tile", g.Load(g.Param("t"), reg.RAX)),
		step: reg.RBX, digits: reg.RCX, digitStride: reg.RDX, w: reg.RSI, pitch: reg.RDI, filled: reg.R8, ready: reg.R9,
		scales: reg.R10, scaleStride: reg.R11, scaledW: reg.R12, ahead: reg.R13, spare: reg.R14,
		steps: g.AllocLocal(8), endOfW: g.AllocLocal(8), nextDigits: g.AllocLocal(8), nextScales: g.AllocLocal(8), sumsAt: g.AllocLocal(8),
		sums: g.vectors(matrixRows), weightScales: g.vector(), value: g.vector(),
	}
	t.start()
	top, odd, stored := g.label("step"), g.label("odd"), g.label("stored")
	g.place(top)
	g.TESTQ(operand.U32(1), t.step)
	g.JNZ(odd)
	t.multiplyAndStore(0)
	g.JMP(stored)
	g.place(odd)
	t.multiplyAndStore(1)
	g.place(stored)

	g.CMPQ(t.step, operand.U8(2))
	g.unless(g.JLT, t.addToSums)
	g.XCHGQ(t.filled, t.ready)
	g.CMPQ(t.step, t.steps)
	g.LEAQ(at(t.step, 1), t.step)
	g.JLE(top)
	g.tilerelease()
	g.leave()
}

func (t digitTile) start() {
	t.LEAQ(variable("digitTiles"), t.spare)
	t.ldtilecfg(t.spare)
	t.XORQ(t.step, t.step)
	t.MOVQ(operand.U32(line), t.pitch)
	t.MOVQ(t.field("digits"), t.digits)
	t.MOVQ(t.field("scales"), t.scales)
	t.IMUL3Q(operand.U32(line), t.field("digitStride"), t.digitStride)
	t.IMUL3Q(operand.U32(4), t.field("digitStride"), t.scaleStride)
	t.MOVQ(t.field("w"), t.w)
	t.MOVQ(t.w, t.scaledW)
	t.MOVQ(t.field("results"), t.filled)
	t.LEAQ(at(t.filled, 2*matrixRows*line), t.ready)
	t.MOVQ(t.field("ahead"), t.ahead)

	r := t.spare
	t.MOVQ(t.field("rows"), r)
	t.advance(r, matrixRows-1)
	t.SHRQ(operand.U8(4), r)
	t.IMULQ(t.field("blocks"), r)
	t.MOVQ(r, t.steps)
	t.IMUL3Q(operand.U32(expandedBytes), t.field("blocks"), r)
	t.ADDQ(t.w, r)
	t.MOVQ(r, t.endOfW)
	// From past the last block of some rows to the first block of the next.
	t.IMUL3Q(operand.U32(matrixRows), t.field("digitStride"), r)
	t.SUBQ(t.field("blocks"), r)
	t.SHLQ(operand.U8(2), r)
	t.MOVQ(r, t.nextScales)
	t.SHLQ(operand.U8(4), r)
	t.MOVQ(r, t.nextDigits)
	t.MOVQ(t.field("sums"), r)
	t.MOVQ(r, t.sumsAt)
}

func (t digitTile) multiplyAndStore(pair int) {
	t.CMPQ(t.step, t.steps)
	t.unless(t.JGE, func() {
		digits := indexed(t.digits, t.digitStride, 1)
		t.tileloadd(indexed(t.w, t.pitch, 1), digitWeights[pair])
		t.tileloadd(digits, highDigits)
		t.tileloadd(digits.Offset(blockCols), lowDigits)
		t.tilezero(highSums[pair])
		t.tilezero(lowSums[pair])
		t.multiplyTiles(tdpbssd, digitWeights[pair], highDigits, highSums[pair])
		t.multiplyTiles(tdpbusd, digitWeights[pair], lowDigits, lowSums[pair])
		for range matrixFetches {
			t.fetch(at(t.ahead, 0))
			t.ADDQ(t.field("step"), t.ahead)
		}
		t.advance(t.digits, line)
		t.nextBlock(t.w, func() { t.ADDQ(t.nextDigits, t.digits) })
	})
	results := indexed(t.filled, t.pitch, 1)
	t.tilestored(highSums[1-pair], results)
	t.tilestored(lowSums[1-pair], results.Offset(matrixRows*line))
}

// nextBlock moves w on. After the last block it goes back to the first, for the next rows.
func (t digitTile) nextBlock(w general, nextRows func()) {
	t.advance(w, expandedBytes)
	t.CMPQ(w, t.endOfW)
	t.unless(t.JNE, func() {
		t.MOVQ(t.field("w"), w)
		nextRows()
	})
}

func (t digitTile) addToSums() {
	t.CMPQ(t.scaledW, t.field("w"))
	t.unless(t.JNE, func() { t.eachSum(func(sum vector, inMemory mem) { t.VMOVUPS(inMemory, sum) }) })

	t.VMOVUPS(at(t.scaledW, expandedScales), t.weightScales)
	scale := t.spare
	t.MOVQ(t.scales, scale)
	for r, sum := range t.sums {
		t.VPSLLD(operand.U8(8), at(t.ready, r*line), t.value)
		t.VPADDD(at(t.ready, (matrixRows+r)*line), t.value, t.value)
		t.VCVTDQ2PS(t.value, t.value)
		t.VMULPS(t.weightScales, t.value, t.value)
		t.VFMADD231PS_BCST(at(scale, 0), t.value, sum)
		t.ADDQ(t.scaleStride, scale)
	}
	t.advance(t.scales, 4)
	t.nextBlock(t.scaledW, func() {
		t.ADDQ(t.nextScales, t.scales)
		t.eachSum(func(sum vector, inMemory mem) { t.VMOVUPS(sum, inMemory) })
		t.MOVQ(t.spare, t.sumsAt)
	})
}

// eachSum goes through the sums of the current rows, and leaves spare at those of the next.
func (t digitTile) eachSum(move func(sum vector, inMemory mem)) {
	stride := reg.R15
	t.MOVQ(t.sumsAt, t.spare)
	t.IMUL3Q(operand.U32(4), t.field("sumsStride"), stride)
	for _, sum := range t.sums {
		move(sum, at(t.spare, 0))
		t.ADDQ(stride, t.spare)
	}
}
