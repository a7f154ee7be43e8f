package main

import (
	"math"

	"github.com/mmcloughlin/avo/operand"
)

// quantise rounds blocks of inputs. Every set takes this one, which is AVX2.
func (g *gen) quantise() {
	var order []byte
	for col := range 8 {
		order = append(order, byte(2*pairedColumn(col)), byte(2*pairedColumn(col)+1))
	}
	pairOrder := g.bytesConstant("pairOrder", order)

	g.function("quantise", "func(out *inputBlock, totals, halfTotals, x *float32, blocks int)")
	out, totals, halfTotals, x := g.param("out"), g.param("totals"), g.param("halfTotals"), g.param("x")
	magnitude, limit, inPairs := g.splat(0x7fffffff), g.splat(math.Float32bits(inputLimit)), g.broadcast16(pairOrder)
	leastPeak := g.splat(math.Float32bits(0x1p-110)) // which keeps its reciprocal finite
	values, factor, scale, halfSums := g.vectors(4), g.vector(), xmm(g.vector()), g.vectors(2)

	g.repeat(g.param("blocks"), func() {
		// Magnitudes are compared as integers, so that a NaN wins and spoils the scale.
		for i, v := range values {
			g.VPAND(g.part(at(x, 0), i, 4), magnitude, v)
		}
		peak := g.largestInteger(values, leastPeak)
		g.VDIVPS(peak, limit, factor)
		g.VDIVSS(xmm(limit), xmm(peak), scale)
		g.VMOVSS(scale, at(out, inputScale))

		for half, sum := range halfSums {
			codes := values[:2]
			for i, v := range codes {
				g.VMULPS(g.part(at(x, 0), 2*half+i, 4), factor, v)
				g.VCVTPS2DQ(v, v)
			}
			g.VPADDD(codes[0], codes[1], sum)
			g.VPACKSSDW(codes[1], codes[0], codes[0])
			g.VPERMQ(operand.U8(0b11_01_10_00), codes[0], codes[0]) // packing interleaved the two
			g.VPSHUFB(inPairs, codes[0], codes[0])
			g.VMOVDQU(codes[0], at(out, half*blockCols))
		}
		sums := g.storeInputSums(halfSums[0], halfSums[1], out)
		g.VCVTDQ2PS(sums, sums)
		g.VBROADCASTSS(scale, scale)
		g.VMULPS(scale, sums, sums)
		g.VMOVQ(sums, at(halfTotals, 0))
		g.VEXTRACTPS(operand.U8(blockSum), sums, at(totals, 0))

		g.advance(x, 4*blockCols)
		g.advance(out, inputBytes)
		g.advance(totals, 4)
		g.advance(halfTotals, 8)
	})
	g.leave()
}

// Orders for VPSHUFD.
const (
	swapWords = operand.U8(0b10_11_00_01)
	swapPairs = operand.U8(0b01_00_11_10)
)

// largestInteger returns a vector whose every word is the largest of four vectors and least. It spoils the four.
func (g *gen) largestInteger(four []vector, least vector) vector {
	peak, other := four[0], four[2]
	g.VPMAXSD(four[1], peak, peak)
	g.VPMAXSD(four[3], other, other)
	g.VPMAXSD(least, peak, peak)
	g.VPMAXSD(other, peak, peak)
	g.VPERM2I128(operand.U8(1), peak, peak, other)
	g.VPMAXSD(other, peak, peak)
	for _, order := range []operand.U8{swapPairs, swapWords} {
		g.VPSHUFD(order, peak, other)
		g.VPMAXSD(other, peak, peak)
	}
	return peak
}

// storeInputSums adds up the words of each half's vector, and returns the input block's three sums as it has stored them.
func (g *gen) storeInputSums(first, second vector, out general) vector {
	sums, both := xmm(first), xmm(second)
	g.VPHADDD(second, first, first)
	g.VEXTRACTI128(operand.U8(1), first, both)
	g.VPADDD(both, sums, sums)
	g.VPHADDD(sums, sums, sums) // first, second, first, second
	g.VPSHUFD(swapWords, sums, both)
	g.VPADDD(sums, both, both)
	g.VMOVQ(sums, at(out, inputSums))
	g.VMOVD(both, at(out, inputSums+4*blockSum))
	g.VPBLENDD(operand.U8(0b1100), both, sums, sums)
	return sums
}
