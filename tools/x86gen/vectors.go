package main

import (
	"math"

	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// This file has the elementwise loops that only AVX2 writes: memory binds them, so wider vectors would gain little.

func (g *gen) hasF16C() {
	const bit = 29
	g.function("hasF16C", "func() bool")
	g.MOVL(operand.U32(1), reg.EAX)
	g.CPUID()
	has := g.GP8()
	g.BTL(operand.U8(bit), reg.ECX)
	g.SETCS(has)
	g.Store(has, g.ReturnIndex(0))
	g.RET()
}

func (g *gen) relax() {
	g.function("relax", "func()")
	g.PAUSE()
	g.RET()
}

// eachVector writes a loop over the length of a slice, which is a multiple of a vector's, and may be 0.
func (g *gen) eachVector(slice string, body func(i general)) {
	length, i, top, test := g.Load(g.Param(slice).Len(), g.GP64()), g.GP64(), g.label("loop"), g.label("test")
	g.XORQ(i, i)
	g.JMP(test)
	g.place(top)
	body(i)
	g.advance(i, g.words())
	g.place(test)
	g.CMPQ(i, length)
	g.JLT(top)
}

// floatParam takes a vector, and fills it with a float32 that the function was given.
func (g *gen) floatParam(name string) vector {
	v := g.vector()
	g.VMOVSS(g.paramSlot(name), xmm(v)) // avo's Load would use SSE, which is slow among AVX
	g.VBROADCASTSS(xmm(v), v)
	return v
}

// fold combines the words of a vector into the first, and spoils spare.
func (g *gen) fold(combine func(...operand.Op), v, spare vector) {
	if g.zmm {
		g.VEXTRACTF32X8(operand.U8(1), v, ymm(spare))
		combine(ymm(spare), ymm(v), ymm(v))
	}
	g.VEXTRACTF128(operand.U8(1), ymm(v), xmm(spare))
	combine(xmm(spare), xmm(v), xmm(v))
	g.VMOVHLPS(xmm(v), xmm(v), xmm(spare))
	combine(xmm(spare), xmm(v), xmm(v))
	g.VMOVSHDUP(xmm(v), xmm(spare))
	combine(xmm(spare), xmm(v), xmm(v))
}

// foldDoubles adds the four float64s of an AVX2 vector into the first, and spoils spare.
func (g *gen) foldDoubles(v, spare vector) {
	g.VEXTRACTF128(operand.U8(1), v, xmm(spare))
	g.VADDPD(xmm(spare), xmm(v), xmm(v))
	g.VHADDPD(xmm(v), xmm(v), xmm(v))
}

// leaveWith returns the first float of a vector.
func (g *gen) leaveWith(v vector) {
	g.VZEROUPPER()
	g.Store(xmm(v), g.ReturnIndex(0))
	g.RET()
}

func (g *gen) plainVectors() {
	g.add()
	g.mix()
	g.scaleBy()
	g.sumSquares()
	g.largest()
	g.toHalves()
	g.moments()
	g.standardise()
}

func (g *gen) add() {
	g.function("addVectors", "func(out, a, b []float32)")
	out, a, b, v := g.base("out"), g.base("a"), g.base("b"), g.vector()
	g.eachVector("out", func(i general) {
		g.VMOVUPS(indexed(a, i, 4), v)
		g.VADDPS(indexed(b, i, 4), v, v)
		g.VMOVUPS(v, indexed(out, i, 4))
	})
	g.leave()
}

func (g *gen) mix() {
	g.function("mixVectors", "func(out, x []float32, outFactor, xFactor float32)")
	out, x, v := g.base("out"), g.base("x"), g.vector()
	outFactor, xFactor := g.floatParam("outFactor"), g.floatParam("xFactor")
	g.eachVector("out", func(i general) {
		g.VMULPS(indexed(out, i, 4), outFactor, v)
		g.VFMADD231PS(indexed(x, i, 4), xFactor, v)
		g.VMOVUPS(v, indexed(out, i, 4))
	})
	g.leave()
}

func (g *gen) scaleBy() {
	g.function("scaleByVectors", "func(out, x, weights []float32, factor float32)")
	out, x, weights, factor, v := g.base("out"), g.base("x"), g.base("weights"), g.floatParam("factor"), g.vector()
	g.eachVector("out", func(i general) {
		g.VMULPS(indexed(x, i, 4), factor, v)
		g.VMULPS(indexed(weights, i, 4), v, v)
		g.VMOVUPS(v, indexed(out, i, 4))
	})
	g.leave()
}

func (g *gen) sumSquares() {
	g.function("sumSquaresVectors", "func(x []float32) float64")
	x, sums, v := g.base("x"), g.vectors(2), g.vector()
	g.clear(sums...)
	g.eachVector("x", func(i general) {
		for half, sum := range sums {
			g.VCVTPS2PD(indexed(x, i, 4).Offset(16*half), v)
			g.VFMADD231PD(v, v, sum)
		}
	})
	g.VADDPD(sums[1], sums[0], v)
	g.foldDoubles(v, sums[0])
	g.leaveWith(v)
}

func (g *gen) largest() {
	const unordered = operand.U8(3)
	g.function("largestVectors", "func(x []float32) float32")
	x, peak, nans, v := g.base("x"), g.splat(math.Float32bits(float32(math.Inf(-1)))), g.vector(), g.vector()
	g.clear(nans) // VMAXPS forgets a NaN, so they are noted here
	g.eachVector("x", func(i general) {
		g.VMOVUPS(indexed(x, i, 4), v)
		g.VMAXPS(v, peak, peak)
		g.VCMPPS(unordered, v, v, v)
		g.VORPS(v, nans, nans)
	})
	g.VPTEST(nans, nans)
	g.unless(g.JZ, func() { g.leaveWith(g.splat(0x7fc00000)) })
	g.fold(g.VMAXPS, peak, v)
	g.leaveWith(peak)
}

func (g *gen) toHalves() {
	const largestHalf, toNearest = 65504, operand.U8(0)
	g.function("toHalvesVectors", "func(out []uint16, x []float32)")
	out, x, v := g.base("out"), g.base("x"), g.vector()
	most, least := g.splat(math.Float32bits(largestHalf)), g.splat(math.Float32bits(-largestHalf))
	g.eachVector("out", func(i general) {
		g.VMINPS(indexed(x, i, 4), most, v)
		g.VMAXPS(v, least, v)
		g.VCVTPS2PH(toNearest, v, indexed(out, i, 2))
	})
	g.leave()
}
