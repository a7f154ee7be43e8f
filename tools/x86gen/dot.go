package main

import (
	"math/bits"

	"github.com/mmcloughlin/avo/operand"
)

// dotWalk multiplies a stretch by one row. Each list has a vector for each part of the panel's rows.
type dotWalk struct {
	*walk
	x, totals general

	evenBytes, evenX, oddX vector
	integers, firstHalf    []vector // the sums of a block
	sums, offsetSums       []vector
}

func (g *gen) dot(f format) {
	d := dotWalk{walk: g.startWalk("dot", f), evenBytes: g.splat(0x00ff00ff), evenX: g.vector(), oddX: g.vector()}
	d.integers, d.firstHalf = g.vectors(g.parts()), g.vectors(g.parts())
	d.sums, d.offsetSums = g.vectors(g.parts()), g.vectors(g.parts())
	d.x, d.totals = g.load(d.field("x")), g.load(d.field("totals"))
	sums, offsetSums := g.load(d.field("sums")), g.load(d.field("offsets"))

	g.loadVectors(at(sums, 0), d.sums)
	if f.offsets != nil {
		g.loadVectors(at(offsetSums, 0), d.offsetSums)
	}
	d.eachBlock(func() {
		if f.split() {
			d.sumHalves()
		} else {
			d.sumBlock()
		}
		d.addToSums()
		g.advance(d.x, inputBytes)
	})
	g.storeVectors(d.sums, at(sums, 0))
	if f.offsets != nil {
		g.storeVectors(d.offsetSums, at(offsetSums, 0))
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
	// Between them, the quads prefetch as many lines as a block and a header take.
	lines := (d.format.blockBytes() + d.format.headerBytes() + line - 1) / line
	for quad := first; quad < first+count; quad++ {
		for i := quad * lines / quads; i < (quad+1)*lines/quads; i++ {
			d.PREFETCHT0(at(d.block, d.dotAhead()+i*line))
		}
		d.VBROADCASTSS(at(d.x, 8*quad), d.evenX)
		d.VBROADCASTSS(at(d.x, 8*quad+4), d.oddX)
		for part, sum := range sums {
			// A quad is summed apart, so that the chain through sum has only additions, which are quick.
			even, odd := d.readPairs(quad, part, d.evenBytes)
			quadSum := even
			if quad == first {
				quadSum = sum
			}
			d.VPMADDWD(d.evenX, even, quadSum)
			d.addPairs(d.oddX, odd, odd, quadSum)
			if quad != first {
				d.VPADDD(quadSum, sum, sum)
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
