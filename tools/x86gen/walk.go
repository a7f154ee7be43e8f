package main

import (
	"slices"
	"strings"
)

// quads is how many sets of four columns a block has.
const quads = blockCols / 4

// A walk is a function that goes through the blocks of a stretch, in one format.
type walk struct {
	*gen
	format format
	field  func(name string) mem // of the stretch

	header, block     general
	codes, spare      vector
	lowMask, highMask vector // of the planes' bits in each byte, once in place
	levels            vector
}

func (g *gen) loopName(loop string, f format) string {
	return loop + strings.ReplaceAll(f.name, "_", "") + g.name
}

// startWalk starts the function of a format, and lists it in the set's table of such loops.
func (g *gen) startWalk(loop string, f format) *walk {
	i := slices.IndexFunc(g.tables, func(t table) bool { return t.loop == loop })
	if i < 0 {
		i, g.tables = len(g.tables), append(g.tables, table{loop: loop})
	}
	g.tables[i].formats = append(g.tables[i].formats, f)

	g.function(g.loopName(loop, f), "func(s *stretch)")
	w := &walk{gen: g, format: f, field: fields("stretch", g.param("s")), codes: g.vector(), spare: g.vector()}
	w.header, w.block = g.load(w.field("header")), g.load(w.field("block"))
	if f.low < 8 {
		w.lowMask = g.splatBytes(1<<f.low - 1)
	}
	if f.high > 0 {
		w.highMask = g.splatBytes((1<<f.high - 1) << f.low)
	}
	if f.levels != "" {
		w.levels = g.broadcast16(variable(f.levels))
		g.VPADDB(g.splatBytes(f.zero), w.levels, w.levels)
		g.vectorsTaken--
	}
	return w
}

// eachBlock writes the loop over the blocks.
func (w *walk) eachBlock(body func()) {
	blocks, leftInGroup := w.load(w.field("blocks")), w.load(w.field("left"))
	w.repeat(blocks, func() {
		body()
		w.advance(w.block, w.format.blockBytes())
		w.DECQ(leftInGroup)
		w.unless(w.JNZ, func() {
			w.MOVQ(w.block, w.header)
			w.advance(w.block, w.format.headerBytes())
			w.MOVQ(w.field("perGroup"), leftInGroup)
		})
	})
}

// readQuad sets the bytes of w.codes to the unsigned codes of a quad, for one part of the panel's rows.
func (w *walk) readQuad(quad, part int) {
	f := w.format
	planes := w.part(at(w.block, lanes*f.factors), part, 4)
	low, lowShift := planes.Offset(line*(quad%f.low)), quad/f.low*f.low
	switch {
	case f.low == 8:
		w.VMOVUPS(low, w.codes)
	case lowShift == 0:
		w.and(low, w.lowMask, w.codes)
	default:
		w.VMOVUPS(low, w.codes)
		w.shiftWords(-lowShift, w.codes)
		w.and(w.lowMask, w.codes, w.codes)
	}
	if f.high > 0 {
		w.VMOVUPS(planes.Offset(line*(f.low+quad%f.high)), w.spare)
		w.shiftWords(f.low-quad/f.high*f.high, w.spare)
		w.mergeMasked(w.highMask, w.spare, w.codes)
	}
	if f.levels != "" {
		w.VPSHUFB(w.codes, w.levels, w.codes)
	}
}

// readPairs is readQuad, with the codes widened to 16 bits in the order of pairedColumn. The mask has each even byte.
func (w *walk) readPairs(quad, part int, evenBytes vector) (even, odd vector) {
	w.readQuad(quad, part)
	w.and(evenBytes, w.codes, w.spare)
	w.shiftWords(-8, w.codes)
	return w.spare, w.codes
}
