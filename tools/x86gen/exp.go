package main

import "github.com/mmcloughlin/avo/operand"

// The places of the constants in package cpu's expTerms.
const (
	expLeast = iota
	expMost
	expLog2E
	expRounder
	expLn2High
	expLn2Low
	expSeries // six terms, from 1/720 to 1
	expTerms  = expSeries + 6
)

func expTerm(i int) mem { return variable("expTerms").Offset(4 * i) }

// exponential works out eˣ by the method of expTerms, with the same bits in vectors of either width.
type exponential struct {
	*gen
	terms                [expTerms]vector // nil for those that are loaded when they are needed
	power, spare, series vector
}

func (g *gen) exponential() exponential {
	e := exponential{gen: g, power: g.vector(), spare: g.vector(), series: g.vector()}
	for i := range e.terms {
		if g.zmm || i < expSeries || i >= expTerms-2 {
			e.terms[i] = g.broadcast(expTerm(i))
		}
	}
	return e
}

func (e exponential) one() vector { return e.terms[expTerms-1] }

// term returns a constant, which it loads into scratch unless it has a vector.
func (e exponential) term(i int, scratch vector) vector {
	if e.terms[i] != nil {
		return e.terms[i]
	}
	e.VBROADCASTSS(expTerm(i), scratch)
	return scratch
}

// apply sets x to eˣ.
func (e exponential) apply(x vector) {
	e.VMINPS(x, e.terms[expMost], x) // this passes on a NaN in its first operand
	zeroIfTooSmall := e.tooSmall(x)
	zeroIfTooSmall(x)

	n := e.series
	e.VMOVAPS(e.terms[expRounder], e.power)
	e.VFMADD231PS(e.terms[expLog2E], x, e.power)
	e.VSUBPS(e.terms[expRounder], e.power, n)
	e.VFNMADD231PS(e.terms[expLn2High], n, x)
	e.VFNMADD231PS(e.terms[expLn2Low], n, x)
	e.VPSLLD(operand.U8(23), e.power, e.power)
	zeroIfTooSmall(e.power)

	e.VBROADCASTSS(expTerm(expSeries), e.series)
	for i := expSeries + 1; i < expTerms; i++ {
		e.VFMADD213PS(e.term(i, e.spare), x, e.series)
	}
	e.VFMADD213PS(e.one(), x, e.series)
	e.VMULPS(e.power, e.series, x)
}

// tooSmall notes the lanes in which x is below the range, and returns a function that clears those of a vector.
func (e exponential) tooSmall(x vector) func(vector) {
	const notLess = operand.U8(5)
	if e.zmm {
		kept := e.K()
		e.VCMPPS(notLess, e.terms[expLeast], x, kept)
		return func(v vector) { e.VMOVAPS_Z(v, kept, v) }
	}
	e.VCMPPS(notLess, e.terms[expLeast], x, e.spare)
	return func(v vector) { e.VANDPS(v, e.spare, v) }
}

func (g *gen) expSum(name string) {
	g.function(name, "func(out, x []float32, shift, factor float32) float32")
	out, x, sum, v := g.base("out"), g.base("x"), g.vector(), g.vector()
	shift, factor, e := g.floatParam("shift"), g.floatParam("factor"), g.exponential()
	g.clear(sum)
	g.eachVector("out", func(i general) {
		g.VMOVUPS(indexed(x, i, 4), v)
		g.VSUBPS(shift, v, v)
		g.VMULPS(factor, v, v)
		e.apply(v)
		g.VMOVUPS(v, indexed(out, i, 4))
		g.VADDPS(v, sum, sum)
	})
	g.fold(g.VADDPS, sum, v)
	g.leaveWith(sum)
}

func (g *gen) gate(name string) {
	g.function(name, "func(out, gate, up []float32, linear, cubic float32)")
	out, gate, up, x, v := g.base("out"), g.base("gate"), g.base("up"), g.vector(), g.vector()
	linear, cubic, e := g.floatParam("linear"), g.floatParam("cubic"), g.exponential()
	g.eachVector("out", func(i general) {
		g.VMOVUPS(indexed(gate, i, 4), x)
		g.VMULPS(cubic, x, v)
		g.VFNMSUB213PS(linear, x, v)
		g.VMULPS(x, v, v) // −x × (linear + cubic × x²)
		e.apply(v)
		g.VADDPS(e.one(), v, v)
		g.VDIVPS(v, x, x)
		g.VMULPS(indexed(up, i, 4), x, x)
		g.VMOVUPS(x, indexed(out, i, 4))
	})
	g.leave()
}
