package main

import "github.com/mmcloughlin/avo/operand"

// deltaAhead is how many bytes ahead the matrix is prefetched: the usual one's size, so that it is the next head's.
const deltaAhead = 128 * 128 * 4

// delta does a step of the delta rule, for so many panels at a time while they last, and then for single ones.
func (g *gen) delta(panels int) {
	g.function("delta"+g.name, "func(d *deltaStep, panels int)")
	field := fields("deltaStep", g.param("d"))
	d := deltaLoop{gen: g, state: g.load(field("state")), change: g.load(field("change")), out: g.load(field("out"))}
	d.key, d.query, d.nextKey = g.load(field("key")), g.load(field("query")), g.load(field("nextKey"))
	d.depth = g.load(field("key").Offset(8)) // the slice's length
	d.kept, d.factors, d.value = g.broadcast(field("kept")), g.vectors(3), g.vector()
	left := g.param("panels")

	widths := []int{panels}
	if panels > 1 {
		widths = append(widths, 1)
	}
	for _, width := range widths {
		again := g.label("panels")
		g.place(again)
		g.CMPQ(left, operand.U8(width))
		g.unless(g.JLT, func() {
			d.step(width)
			g.SUBQ(operand.U8(width), left)
			g.JMP(again)
		})
	}
	g.leave()
}

type deltaLoop struct {
	*gen
	state, change, out         general
	key, query, nextKey, depth general

	kept, value vector
	factors     []vector // one value each of the key, the query and the next key
}

// step goes through some panels, and leaves state, change and out at the next.
func (d deltaLoop) step(panels int) {
	width := panels * d.parts()
	change, out, next := d.vectors(width), d.vectors(width), d.vectors(width)
	d.loadVectors(at(d.change, 0), change)
	d.clear(out...)
	d.clear(next...)
	state := d.strided(d.load(d.state), d.times(line, d.depth))
	k := d.GP64()
	d.XORQ(k, k)
	d.repeat(d.load(d.depth), func() {
		for i, from := range []general{d.key, d.query, d.nextKey} {
			d.VBROADCASTSS(indexed(from, k, 4), d.factors[i])
		}
		for i := range width {
			inMemory := d.part(state.row(i/d.parts()), i%d.parts(), 4)
			if i%d.parts() == 0 {
				d.PREFETCHT1(inMemory.Offset(deltaAhead))
			}
			d.VMULPS(inMemory, d.kept, d.value)
			d.VFMADD231PS(d.factors[0], change[i], d.value)
			d.VMOVUPS(d.value, inMemory)
			d.VFMADD231PS(d.factors[1], d.value, out[i])
			d.VFMADD231PS(d.factors[2], d.value, next[i])
		}
		d.INCQ(k)
		d.advanceRows(state, panels, operand.U8(line))
	})
	d.storeVectors(out, at(d.out, 0))
	d.storeVectors(next, at(d.change, 0))
	d.ADDQ(d.times(panels*line, d.depth), d.state)
	d.advance(d.change, panels*line)
	d.advance(d.out, panels*line)
}
