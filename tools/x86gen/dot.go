package main

import (
	"math/bits"

	"github.com/mmcloughlin/avo/operand"
)

// dotWalk multiplies a stretch by one row. Each list has a vector for each part.
type dotWalk struct {
	pairReader
	x, totals  general
	lookaheads []lookahead

	evenX, oddX         vector
	integers, firstHalf []vector // the sums of a block
	sums, offsetSums    []vector
}

func (g *gen) dot(loop string, f format, panels int) {
	d, parts := dotWalk{pairReader: g.startWalk(loop, f, panels).pairReader(), evenX: g.vector(), oddX: g.vector()}, panels*g.parts()
	d.integers, d.firstHalf, d.sums, d.offsetSums = g.vectors(parts), g.vectors(parts), g.vectors(parts), g.vectors(parts)
	d.x, d.totals = g.load(d.field("x")), g.load(d.field("totals"))
	d.lookaheads = g.lookaheads(panels)

	inMemory := func(field string) mem { return at(g.load(d.field(field)), 0) }
	g.loadVectors(inMemory("sums"), d.sums)
	if f.offsets != nil {
		g.loadVectors(inMemory("offsets"), d.offsetSums)
	}
	d.eachBlock(func() {
		d.aimLookaheads()
		if f.split() {
			d.sumHalves()
		} else {
			d.sumBlock()
		}
		d.addToSums()
		g.advance(d.x, inputBytes)
	})
	g.storeVectors(d.sums, inMemory("sums"))
	if f.offsets != nil {
		g.storeVectors(d.offsetSums, inMemory("offsets"))
	}
	g.leave()
}

func (g *gen) loadVectors(from mem, to []vector) {
	for i, v := range to {
		g.VMOVUPS(g.part(from, i, 4), v)
	}
}

func (g *gen) storeVectors(from []vector, to mem) {
	for i, v := range from {
		g.VMOVUPS(v, g.part(to, i, 4))
	}
}

// The sums of an input block's codes, by their places.
const (
	firstHalfSum = iota
	secondHalfSum
	blockSum
)

func (d dotWalk) sumBlock() {
	d.sumQuads(0, quads, d.integers)
	d.subtractZero(blockSum, d.integers)
}

func (d dotWalk) sumHalves() {
	for half, sums := range [][]vector{d.firstHalf, d.integers} {
		d.sumQuads(half*quads/2, quads/2, sums)
		d.subtractZero(firstHalfSum+half, sums)
		for part, sum := range sums {
			d.format.halves[half](d.walk, part, d.codes)
			d.VPMULLD(d.codes, sum, sum)
		}
	}
	for part, sum := range d.integers {
		d.VPADDD(d.firstHalf[part], sum, sum)
	}
}

// sumQuads sets sums to the products of some quads, with their codes as they are stored.
func (d dotWalk) sumQuads(first, count int, sums []vector) {
	for quad := first; quad < first+count; quad++ {
		d.prefetch(quad)
		d.VBROADCASTSS(at(d.x, 8*quad), d.evenX)
		d.VBROADCASTSS(at(d.x, 8*quad+4), d.oddX)
		for part, sum := range sums {
			even, odd := d.readPairs(quad, part)
			switch {
			case quad == first:
				d.VPMADDWD(d.evenX, even, sum)
				d.addPairs(d.oddX, odd, odd, sum)
			case len(d.blocks) > 1:
				d.addPairs(d.evenX, even, even, sum)
				d.addPairs(d.oddX, odd, odd, sum)
			default:
				// One panel has too few sums to hide the latency of products, so only an addition waits for the sum.
				d.VPMADDWD(d.evenX, even, even)
				d.addPairs(d.oddX, odd, odd, even)
				d.VPADDD(even, sum, sum)
			}
		}
	}
}

// subtractZero corrects sums for the code that stands for 0, with one of the input block's sums.
func (d dotWalk) subtractZero(inputSum int, sums []vector) {
	if d.format.zero == 0 && !d.format.storedZero {
		return
	}
	excess := d.evenX
	d.VBROADCASTSS(at(d.x, inputSums+4*inputSum), excess)
	if d.format.storedZero {
		for part, sum := range sums {
			storedZero(d.walk, part, d.codes)
			d.VPMULLD(excess, d.codes, d.codes)
			d.VPSUBD(d.codes, sum, sum)
		}
		return
	}
	d.VPSLLD(operand.U8(bits.TrailingZeros(uint(d.format.zero))), excess, excess)
	for _, sum := range sums {
		d.VPSUBD(excess, sum, sum)
	}
}

func (d dotWalk) addToSums() {
	factor := d.evenX
	d.VBROADCASTSS(at(d.x, inputScale), factor)
	for part, sum := range d.integers {
		d.format.scale(d.walk, part, d.codes)
		d.VCVTDQ2PS(sum, sum)
		d.VMULPS(d.codes, sum, sum)
		d.VFMADD231PS(factor, sum, d.sums[part])
	}
	for _, offset := range d.format.offsets {
		d.VBROADCASTSS(at(d.totals, 0), factor)
		d.advance(d.totals, 4)
		for part, sum := range d.offsetSums {
			offset(d.walk, part, d.codes)
			d.VFMADD231PS(factor, d.codes, sum)
		}
	}
}
