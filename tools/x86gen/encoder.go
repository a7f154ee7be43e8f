package main

import (
	"math"

	"github.com/mmcloughlin/avo/operand"
)

// This file has the elementwise loops of encoders. Each value takes a long chain of steps, so several vectors go together.
const chains = 4

// eachGroup writes a loop over the length of a slice that takes so many vectors at a time, and then one for single vectors.
// The body is given their number, and a function that finds one of them in a slice.
func (g *gen) eachGroup(slice string, most int, body func(n int, place func(base general, v int) mem)) {
	length, i, end := g.Load(g.Param(slice).Len(), g.GP64()), g.GP64(), g.GP64()
	place := func(base general, v int) mem { return g.part(indexed(base, i, 4), v, 4) }
	g.XORQ(i, i)
	for _, n := range []int{most, 1} {
		again := g.label("vectors")
		g.place(again)
		g.LEAQ(at(i, n*g.words()), end)
		g.CMPQ(end, length)
		g.unless(g.JGT, func() {
			body(n, place)
			g.MOVQ(end, i)
			g.JMP(again)
		})
	}
}

// polynomial sets each sum to a polynomial of its x. The terms are a variable of package cpu, with the highest first.
func (g *gen) polynomial(name string, terms int, x, sums []vector, spare vector) {
	for _, sum := range sums {
		g.VBROADCASTSS(variable(name), sum)
	}
	for term := 1; term < terms; term++ {
		g.VBROADCASTSS(variable(name).Offset(4*term), spare)
		for v, sum := range sums {
			g.VFMADD213PS(spare, x[v], sum)
		}
	}
}

// splitPower takes the nearest integer n from x, and sets power to 2ⁿ, or to zero if n is −127, the least that it may be.
func (g *gen) splitPower(x, power, spare vector) {
	g.VBROADCASTSS(expTerm(expRounder), spare)
	g.VADDPS(spare, x, power)
	g.VSUBPS(spare, power, spare)
	g.VSUBPS(spare, x, x)
	g.VPSLLD(operand.U8(23), power, power)
}

func (g *gen) gelu(name string) {
	g.function(name, "func(out, x []float32)")
	out, x, spare := g.base("out"), g.base("x"), g.vector()
	noSign, reach, zero := g.splat(0x7fffffff), g.broadcast(variable("geluReach")), g.splat(0)
	sizes, exponents, series := g.vectors(chains), g.vectors(chains), g.vectors(chains)
	g.eachGroup("out", chains, func(n int, place func(general, int) mem) {
		for v, size := range sizes[:n] {
			g.and(place(x, v), noSign, size)
			g.VMINPS(size, reach, size) // this passes on a NaN in its first operand
		}
		g.polynomial("geluSeries", geluTerms, sizes, exponents[:n], spare)
		for v, power := range series[:n] {
			g.splitPower(exponents[v], power, spare)
			g.VMULPS(power, sizes[v], sizes[v])
		}
		g.polynomial("powerSeries", powerTerms, exponents, series[:n], spare)
		for v := range n {
			g.VMAXPS(place(x, v), zero, spare)
			g.VFNMADD231PS(series[v], sizes[v], spare)
			g.VMOVUPS(spare, place(out, v))
		}
	})
	g.leave()
}

func (g *gen) softmax() {
	g.function("softmax"+g.name, "func(scores []float32)")
	scores, spare, peak, sum, least := g.base("scores"), g.vector(), g.vector(), g.splat(0), g.splat(math.Float32bits(-127))
	x, powers, series := g.vectors(chains), g.vectors(chains), g.vectors(chains)

	// A NaN may be missed here, and reaches the sum all the same.
	for _, v := range x {
		g.VMOVUPS(at(scores, 0), v)
	}
	g.eachGroup("scores", chains, func(n int, place func(general, int) mem) {
		for v := range n {
			g.VMAXPS(place(scores, v), x[v], x[v])
		}
	})
	for _, v := range x[1:] {
		g.VMAXPS(v, x[0], x[0])
	}
	g.fold(g.VMAXPS, x[0], spare)
	g.VBROADCASTSS(xmm(x[0]), peak)

	g.eachGroup("scores", chains, func(n int, place func(general, int) mem) {
		for v := range n {
			g.VMOVUPS(place(scores, v), x[v])
			g.VSUBPS(peak, x[v], x[v])
			g.VMAXPS(x[v], least, x[v])
			g.splitPower(x[v], powers[v], spare)
		}
		g.polynomial("powerSeries", powerTerms, x, series[:n], spare)
		for v := range n {
			g.VMULPS(powers[v], series[v], x[v])
			g.VMOVUPS(x[v], place(scores, v))
			g.VADDPS(x[v], sum, sum)
		}
	})
	g.fold(g.VADDPS, sum, spare)

	g.VBROADCASTSS(xmm(sum), sum)
	g.VBROADCASTSS(expTerm(expTerms-1), spare) // 1
	g.VDIVPS(sum, spare, sum)
	g.eachGroup("scores", chains, func(n int, place func(general, int) mem) {
		for v := range n {
			g.VMULPS(place(scores, v), sum, x[v])
			g.VMOVUPS(x[v], place(scores, v))
		}
	})
	g.leave()
}

// transpose takes squares of four rows and four columns, one in each half of an AVX2 vector.
func (g *gen) transpose() {
	const firstPairs, secondPairs = operand.U8(0x44), operand.U8(0xee)
	g.function("transposeAVX2", "func(panel, x *float32, stride, fours int, factor float32)")
	panel, x, stride, from := g.param("panel"), g.param("x"), g.times(4, g.param("stride")), g.GP64()
	factor, rows, mixed := g.floatParam("factor"), g.vectors(4), g.vectors(4)
	g.repeat(g.param("fours"), func() {
		g.MOVQ(x, from)
		for part := range g.parts() {
			for _, row := range rows {
				g.VMOVUPS(at(from, 0), xmm(row))
				g.VINSERTF128(operand.U8(1), indexed(from, stride, 4), row, row)
				g.VMULPS(factor, row, row)
				g.ADDQ(stride, from)
			}
			g.LEAQ(indexed(from, stride, 4), from)
			for pair := 0; pair < 4; pair += 2 {
				g.VUNPCKLPS(rows[pair+1], rows[pair], mixed[pair])
				g.VUNPCKHPS(rows[pair+1], rows[pair], mixed[pair+1])
			}
			for col, column := range rows {
				g.VSHUFPS([]operand.U8{firstPairs, secondPairs}[col%2], mixed[col/2+2], mixed[col/2], column)
				g.VMOVUPS(column, g.part(at(panel, col*line), part, 4))
			}
		}
		g.advance(x, 4*4)
		g.advance(panel, 4*line)
	})
	g.leave()
}

func (g *gen) moments() {
	const together = 2
	g.function("momentsVectors", "func(x []float32, origin float32) (sum, squares float64)")
	x, origin, v := g.base("x"), g.floatParam("origin"), g.vector()
	g.VCVTPS2PD(xmm(origin), origin)
	sums, squares := g.vectors(2*together), g.vectors(2*together) // a vector of floats makes two of float64
	g.clear(sums...)
	g.clear(squares...)
	g.eachGroup("x", together, func(n int, place func(general, int) mem) {
		for half := range 2 * n {
			g.VCVTPS2PD(place(x, 0).Offset(16*half), v)
			g.VSUBPD(origin, v, v)
			g.VADDPD(v, sums[half], sums[half])
			g.VFMADD231PD(v, v, squares[half])
		}
	})
	for _, parts := range [][]vector{sums, squares} {
		total := parts[0]
		for _, part := range parts[1:] {
			g.VADDPD(part, total, total)
		}
		g.foldDoubles(total, v)
	}
	g.VZEROUPPER()
	g.Store(xmm(sums[0]), g.Return("sum"))
	g.Store(xmm(squares[0]), g.Return("squares"))
	g.RET()
}

func (g *gen) standardise() {
	g.function("standardiseVectors", "func(out, x, weights, bias []float32, mean, factor float32)")
	out, x, weights, bias := g.base("out"), g.base("x"), g.base("weights"), g.base("bias")
	mean, factor, v, sum := g.floatParam("mean"), g.floatParam("factor"), g.vector(), g.vector()
	g.eachVector("out", func(i general) {
		g.VMOVUPS(indexed(x, i, 4), v)
		g.VSUBPS(mean, v, v)
		g.VMULPS(factor, v, v)
		g.VMOVUPS(indexed(bias, i, 4), sum)
		g.VFMADD231PS(indexed(weights, i, 4), v, sum)
		g.VMOVUPS(sum, indexed(out, i, 4))
	})
	g.leave()
}
