package main

import "github.com/mmcloughlin/avo/operand"

// expand writes blocks as 16-bit codes, less their zero and times any factor of their half.
func (g *gen) expand(f format) {
	w := g.startWalk("expand", f, 1)
	reader, factors := w.pairReader(), g.vectors(g.parts())
	zeros := make([]vector, g.parts())
	for part := range zeros {
		zeros[part] = g.splat(uint32(f.zero) * 0x00010001)
	}
	w.eachExpandedBlock(func(to general) {
		if f.storedZero {
			w.inBothHalves(storedZero, zeros)
		}
		for quad := range quads {
			if f.split() && quad%(quads/2) == 0 {
				w.inBothHalves(f.halves[quad/(quads/2)], factors)
			}
			for part := range g.parts() {
				even, odd := reader.readPairs(quad, part)
				for i, pair := range []vector{even, odd} {
					if f.zero != 0 || f.storedZero {
						g.VPSUBW(zeros[part], pair, pair)
					}
					if f.split() {
						g.VPMULLW(factors[part], pair, pair)
					}
					g.VMOVUPS(pair, g.part(at(to, (2*quad+i)*line), part, 4))
				}
			}
		}
	})
}

// expandBytes writes blocks as quads of signed bytes, which is how AMX takes them. They have no room for a half's factor.
func (g *gen) expandBytes(f format) {
	w := g.startWalk("expandBytes", f, 1)
	zero := g.splatBytes(f.zero)
	w.eachExpandedBlock(func(to general) {
		if f.storedZero {
			w.inBothHalves(storedZero, []vector{zero})
			g.VPSLLW(operand.U8(8), zero, w.spare)
			g.VPADDB(w.spare, zero, zero)
		}
		for quad := range quads {
			w.readQuad(quad, 0)
			if f.zero != 0 || f.storedZero {
				g.VPSUBB(zero, w.codes, w.codes)
			}
			g.VMOVUPS(w.codes, at(to, quad*line))
		}
	})
}

// inBothHalves sets both 16-bit halves of each word to an integer term.
func (w *walk) inBothHalves(integer term, parts []vector) {
	const evenTwice = operand.U8(0b10_10_00_00)
	for part, v := range parts {
		integer(w, part, v)
		w.VPSHUFLW(evenTwice, v, v)
		w.VPSHUFHW(evenTwice, v, v)
	}
}

// eachExpandedBlock ends the function with a loop that stores each block's scales and offsets, after its codes.
func (w *walk) eachExpandedBlock(storeCodes func(to general)) {
	expanded, offsets := w.load(w.field("expanded")), w.load(w.field("offsets"))
	store := func(float term, to mem) {
		for part := range w.parts() {
			float(w, part, w.codes)
			w.VMOVUPS(w.codes, w.part(to, part, 4))
		}
	}
	w.eachBlock(func() {
		storeCodes(expanded)
		store(w.format.scale, at(expanded, expandedScales))
		w.advance(expanded, expandedBytes)
		for _, offset := range w.format.offsets {
			store(offset, at(offsets, 0))
			w.advance(offsets, line)
		}
	})
	w.leave()
}
