package main

import (
	"slices"
	"strings"
)

// quads is how many sets of four columns a block has.
const quads = blockCols / 4

// A walk is a function that goes through the blocks of a stretch, in one format. It takes their rows in parts, of one
// vector each: the halves of a panel, or with AVX-512 whole panels.
type walk struct {
	*gen
	format format
	field  func(name string) mem // of the stretch

	blocks             []general // the current one of each panel
	header, left       general   // that of the first panel; the blocks that are left
	stride, lastStride general   // from the first panel to the second, and to the fourth

	codes, spare      vector
	lowMask, highMask vector // of the planes' bits in each byte, once in place
	levels            vector
}

func (g *gen) loopName(loop string, f format) string {
	return loop + strings.ReplaceAll(f.name, "_", "") + g.name
}

// startWalk starts the function of a format, for one panel or for widePanels, and lists it in the set's table of such loops.
func (g *gen) startWalk(loop string, f format, panels int) *walk {
	i := slices.IndexFunc(g.tables, func(t table) bool { return t.loop == loop })
	if i < 0 {
		i, g.tables = len(g.tables), append(g.tables, table{loop: loop})
	}
	g.tables[i].formats = append(g.tables[i].formats, f)

	g.function(g.loopName(loop, f), "func(s *stretch)")
	w := &walk{gen: g, format: f, field: fields("stretch", g.param("s")), codes: g.vector(), spare: g.vector()}
	w.header, w.blocks, w.left = g.load(w.field("header")), []general{g.load(w.field("block"))}, g.load(w.field("blocks"))
	if panels > 1 {
		w.stride, w.lastStride = g.load(w.field("panelBytes")), g.times(panels-1, w.field("panelBytes"))
	}
	for len(w.blocks) < panels {
		next := g.GP64()
		g.LEAQ(indexed(w.blocks[len(w.blocks)-1], w.stride, 1), next)
		w.blocks = append(w.blocks, next)
	}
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

// inBlock returns where a part's share begins, of a field of the block that has so many bytes a row.
func (w *walk) inBlock(offset, part, size int) mem {
	return w.part(at(w.blocks[part/w.parts()], offset), part%w.parts(), size)
}

// inHeader is inBlock for the header.
func (w *walk) inHeader(offset, part, size int) mem {
	field := w.part(at(w.header, offset), part%w.parts(), size)
	switch panel := part / w.parts(); panel {
	case 1, 2:
		field.Index, field.Scale = w.stride, uint8(panel)
	case 3:
		field.Index, field.Scale = w.lastStride, 1
	}
	return field
}

// eachBlock writes the loop over the blocks.
func (w *walk) eachBlock(body func()) {
	leftInGroup := w.load(w.field("left"))
	advance := func(bytes int) {
		for _, block := range w.blocks {
			w.advance(block, bytes)
		}
	}
	w.repeat(w.left, func() {
		body()
		advance(w.format.blockBytes())
		w.DECQ(leftInGroup)
		w.unless(w.JNZ, func() {
			w.MOVQ(w.blocks[0], w.header)
			advance(w.format.headerBytes())
			w.MOVQ(w.field("perGroup"), leftInGroup)
		})
	})
}

// plane returns the word of a plane that has a quad, and the bit of each byte at which it starts.
func (w *walk) plane(firstLine, bits, quad, part int) (word mem, bit int) {
	return w.inBlock(lanes*w.format.factors+line*(firstLine+quad%bits), part, 4), quad / bits * bits
}

// readQuad sets the bytes of w.codes to the unsigned codes of a quad, for one part.
func (w *walk) readQuad(quad, part int) {
	f := w.format
	low, bit := w.plane(0, f.low, quad, part)
	w.readBits(low, -bit, w.lowMask, w.codes)
	if f.high > 0 {
		high, bit := w.plane(f.low, f.high, quad, part)
		w.readBits(high, f.low-bit, nil, w.spare)
		w.mergeMasked(w.highMask, w.spare, w.codes)
	}
	if f.levels != "" {
		w.VPSHUFB(w.codes, w.levels, w.codes)
	}
}

// A pairReader widens codes to 16 bits, in the order of pairedColumn.
type pairReader struct {
	*walk
	direct bool   // each pair comes straight from memory, which takes fewer steps where a shift can read it
	mask   vector // of a code in the low byte of each 16 bits
}

func (w *walk) pairReader() pairReader {
	r, bits := pairReader{walk: w, direct: w.zmm && w.format.high == 0 && w.format.levels == ""}, 8
	if r.direct {
		bits = w.format.low
	}
	r.mask = w.splat((1<<bits - 1) * 0x00010001)
	return r
}

func (r pairReader) readPairs(quad, part int) (even, odd vector) {
	even, odd = r.spare, r.codes
	if !r.direct {
		r.readQuad(quad, part)
		r.and(r.mask, r.codes, even)
		r.shiftWords(-8, r.codes, odd)
		return even, odd
	}
	word, bit := r.plane(0, r.format.low, quad, part)
	r.readBits(word, -bit, r.mask, even)
	if isTop := bit+r.format.low == 8; isTop {
		r.readBits(word, -bit-8, nil, odd)
	} else {
		r.readBits(word, -bit-8, r.mask, odd)
	}
	return even, odd
}
