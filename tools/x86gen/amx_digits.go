package main

import (
	"slices"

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
	field   func(name string) mem
	fetcher fetcher

	step                general
	digits, digitStride general
	w, pitch            general // pitch is the stride of all other tiles
	filled, ready       general // the halves of the results
	scales, scaleStride general
	scaledW             general
	spare, cursor       general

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
		scales: reg.R10, scaleStride: reg.R11, scaledW: reg.R12, spare: reg.R14, cursor: reg.R15,
		steps: g.AllocLocal(8), endOfW: g.AllocLocal(8), nextDigits: g.AllocLocal(8), nextScales: g.AllocLocal(8), sumsAt: g.AllocLocal(8),
		sums: g.vectors(matrixRows), weightScales: g.vector(), value: g.vector(),
	}
	t.start()
	t.fetcher = g.newFetcher(t.field("next"), reg.R13, t.cursor, nil)

	top, edge, scaled, next := g.label("step"), g.label("edge"), g.label("scaled"), g.label("next")
	g.place(top)
	g.CMPQ(t.step, operand.U8(2))
	g.JLT(edge)
	g.CMPQ(t.step, t.steps)
	g.JGE(edge)
	t.forEachPair(func(pair int) { t.scaleAmong(slices.Concat(t.multiply(pair), t.store(1-pair))) })
	g.JMP(scaled)

	// The first two steps have nothing to scale, and two past the last have nothing to multiply.
	g.place(edge)
	t.forEachPair(func(pair int) {
		g.CMPQ(t.step, t.steps)
		g.unless(g.JGE, func() { inTurn(t.multiply(pair)) })
		inTurn(t.store(1 - pair))
	})
	g.CMPQ(t.step, operand.U8(2))
	g.JLT(next)
	t.scaleAmong([]func(){func() {}})

	g.place(scaled)
	t.nextScaled()
	g.place(next)
	g.XCHGQ(t.filled, t.ready)
	g.CMPQ(t.step, t.steps)
	g.LEAQ(at(t.step, 1), t.step)
	g.JLE(top)
	g.tilerelease()
	g.leave()
}

func inTurn(pieces []func()) {
	for _, piece := range pieces {
		piece()
	}
}

// forEachPair writes a body for even steps, and one for odd ones.
func (t digitTile) forEachPair(body func(pair int)) {
	done := t.label("done")
	t.TESTQ(operand.U32(1), t.step)
	t.unless(t.JNZ, func() {
		body(0)
		t.JMP(done)
	})
	body(1)
	t.place(done)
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
	t.loadSums()
}

// multiply returns the pieces that multiply the step's digits into a pair of tiles, and move on.
func (t digitTile) multiply(pair int) []func() {
	digits, weights := indexed(t.digits, t.digitStride, 1), digitWeights[pair]
	product := func(p tileProduct, x, sums tmm) func() {
		return func() {
			t.tilezero(sums)
			t.multiplyTiles(p, weights, x, sums)
		}
	}
	return []func(){
		func() { t.tileloadd(indexed(t.w, t.pitch, 1), weights) },
		func() { t.tileloadd(digits, highDigits) },
		product(tdpbssd, highDigits, highSums[pair]),
		func() { t.tileloadd(digits.Offset(blockCols), lowDigits) },
		product(tdpbusd, lowDigits, lowSums[pair]),
		func() {
			t.fetchDigits()
			t.fetcher.fetchBlock()
			t.advance(t.digits, line)
			t.nextBlock(t.w, func() { t.ADDQ(t.nextDigits, t.digits) })
		},
	}
}

// fetchDigits asks for those of the step after next. The processor does not foresee 16 rows that lie so far apart.
func (t digitTile) fetchDigits() {
	t.LEAQ(at(t.digits, 2*line), t.cursor)
	for range matrixRows / 2 {
		t.PREFETCHT0(at(t.cursor, 0))
		t.PREFETCHT0(indexed(t.cursor, t.digitStride, 1))
		t.LEAQ(indexed(t.cursor, t.digitStride, 2), t.cursor)
	}
}

func (t digitTile) store(pair int) []func() {
	results := indexed(t.filled, t.pitch, 1)
	return []func(){
		func() { t.tilestored(highSums[pair], results) },
		func() { t.tilestored(lowSums[pair], results.Offset(matrixRows*line)) },
	}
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

// scaleAmong adds the ready results to the sums, a few rows after each piece of other work, which keeps both units busy.
func (t digitTile) scaleAmong(pieces []func()) {
	scale := t.spare
	t.VMOVUPS(at(t.scaledW, expandedScales), t.weightScales)
	t.MOVQ(t.scales, scale)
	for i, piece := range pieces {
		piece()
		for r := i * matrixRows / len(pieces); r < (i+1)*matrixRows/len(pieces); r++ {
			t.VPSLLD(operand.U8(8), at(t.ready, r*line), t.value)
			t.VPADDD(at(t.ready, (matrixRows+r)*line), t.value, t.value)
			t.VCVTDQ2PS(t.value, t.value)
			t.VMULPS(t.weightScales, t.value, t.value)
			t.VFMADD231PS_BCST(at(scale, 0), t.value, t.sums[r])
			t.ADDQ(t.scaleStride, scale)
		}
	}
}

// nextScaled moves on from the step that has been scaled. After a last block, it changes the sums for those of the next rows.
func (t digitTile) nextScaled() {
	t.advance(t.scales, 4)
	t.nextBlock(t.scaledW, func() {
		t.ADDQ(t.nextScales, t.scales)
		t.eachSum(func(sum vector, inMemory mem) { t.VMOVUPS(sum, inMemory) })
		t.MOVQ(t.spare, t.sumsAt)
		t.CMPQ(t.step, t.steps)
		t.unless(t.JGT, t.loadSums)
	})
}

func (t digitTile) loadSums() { t.eachSum(func(sum vector, inMemory mem) { t.VMOVUPS(inMemory, sum) }) }

// eachSum goes through the sums of the current rows, and leaves spare at those of the next.
func (t digitTile) eachSum(move func(sum vector, inMemory mem)) {
	stride := t.cursor
	t.MOVQ(t.sumsAt, t.spare)
	t.IMUL3Q(operand.U32(4), t.field("sumsStride"), stride)
	for _, sum := range t.sums {
		move(sum, at(t.spare, 0))
		t.ADDQ(stride, t.spare)
	}
}
