package main

import (
	"slices"

	"github.com/mmcloughlin/avo/ir"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// A floatType is one that the float tiles read.
type floatType struct {
	constant string // in package cpu
	// widen loads a column of a panel into a vector for each part.
	widen func(t floatTile, from mem, to []vector)
}

// floatTypes ends with the one that needs no test.
var floatTypes = []floatType{
	{constant: "typeF16", widen: floatTile.widenF16},
	{constant: "typeBF16", widen: floatTile.widenBF16},
	{constant: "typeFP8", widen: floatTile.widenFP8},
	{widen: func(t floatTile, from mem, to []vector) { t.loadVectors(from, to) }},
}

func (t floatTile) widenF16(from mem, to []vector) {
	for part, v := range to {
		t.VCVTPH2PS(t.part(from, part, 2), v)
	}
}

func (t floatTile) widenBF16(from mem, to []vector) {
	for part, v := range to {
		t.VPMOVZXWD(t.part(from, part, 2), v)
		t.VPSLLD(operand.U8(16), v, v)
	}
}

// widenFP8 moves the bits of each e4m3 float to their places in a float16, which is then a 256th of it, subnormal or not.
func (t floatTile) widenFP8(from mem, to []vector) {
	halves := ymm(to[len(to)-1])
	t.VPMOVSXBW(from, halves)
	t.shiftWords(7, halves, halves)
	t.and(ymm(t.oneSign), halves, halves)
	if t.zmm {
		t.VCVTPH2PS(halves, to[0])
		return
	}
	t.VCVTPH2PS(xmm(halves), to[0])
	t.VEXTRACTI128(operand.U8(1), halves, xmm(halves))
	t.VCVTPH2PS(xmm(halves), to[1])
}

// floatTiles writes the tile of one panel, and that of widePanels and up to so many rows.
func (g *gen) floatTiles(wideRows int) {
	g.floatTile("floatTile"+g.name, 1, floatTileRows)
	g.floatTile("wideTile"+g.name, widePanels, wideRows)
}

type floatTile struct {
	*gen
	panels int

	x           strided
	w, ahead    strided // their rows are the panels
	depth, step general
	aheadStep   general

	input   vector
	oneSign vector // clears the copy of the sign in each 16 bits that widenFP8 has shifted
}

// floatTile writes a function that moves its own parameters on from one tile to the next.
func (g *gen) floatTile(name string, panels, mostRows int) {
	g.function(name, "func(p *floatProduct, out, start, x *float32, w *byte, rows, tiles int, ahead uintptr)")
	t := floatTile{gen: g, panels: panels, input: g.vector(), oneSign: g.splat(0xbfffbfff)}
	again := g.label("tile")
	g.place(again)
	field := fields("floatProduct", g.param("p"))
	t.x = g.strided(g.param("x"), g.times(4, field("xStride")))
	t.w, t.ahead = strided{first: g.param("w")}, strided{first: g.param("ahead")}
	if panels > 1 {
		stride := g.load(field("panelStride"))
		t.w, t.ahead = g.strided(t.w.first, stride), g.strided(t.ahead.first, stride)
	}
	t.depth, t.step = g.load(field("depth")), g.load(field("step"))
	t.aheadStep = g.load(field("aheadStep"))

	g.forEachCount(g.param("rows"), mostRows, func(rows int) {
		sums := g.grid(rows, panels*g.parts())
		t.testStart()
		g.unless(g.JZ, func() { g.clear(slices.Concat(sums...)...) })
		t.testStart()
		g.unless(g.JNZ, func() { t.eachRow("out", sums, func(row []vector, from mem) { g.loadVectors(from, row) }) })
		t.addProducts(sums)
		t.testStart()
		g.unless(g.JZ, func() { g.MOVQ(t.eachRow("start", sums, t.addVectors), g.paramSlot("start")) })
		g.MOVQ(t.eachRow("out", sums, g.storeVectors), g.paramSlot("out"))
		if rows == floatTileRows {
			g.ADDQ(t.times(4*rows, fields("floatProduct", g.param("p"))("xStride")), g.paramSlot("x"))
			g.MOVQ(t.ahead.first, g.paramSlot("ahead"))
			g.DECQ(g.paramSlot("tiles"))
			g.JNZ(again)
		}
		g.leave()
	})
}

// testStart sets the zero flag if the tile has no start.
func (t floatTile) testStart() {
	start := t.param("start")
	t.TESTQ(start, start)
}

// eachRow pairs the rows of sums with those of out or start. Few general registers are left, so it finds them anew.
// It returns the address of the row after the last.
func (t floatTile) eachRow(name string, sums [][]vector, use func(row []vector, inMemory mem)) general {
	first, stride := t.param(name), t.times(4, fields("floatProduct", t.param("p"))(name+"Stride"))
	for _, row := range sums {
		use(row, at(first, 0))
		t.ADDQ(stride, first)
	}
	return first
}

func (t floatTile) addVectors(row []vector, from mem) {
	for part, sum := range row {
		t.VADDPS(t.part(from, part, 4), sum, sum)
	}
}

// addProducts writes a loop for each type, and runs the one of the product.
func (t floatTile) addProducts(sums [][]vector) {
	held := t.panels
	if len(sums) == 1 {
		held = 1 // see addColumn
	}
	columns := t.grid(held, t.parts())
	dtype, done := t.GP32(), t.label("done")
	t.MOVL(fields("floatProduct", t.param("p"))("dtype"), dtype)
	for _, typ := range floatTypes {
		loop := func() {
			t.repeat(t.depth, func() {
				t.addColumn(typ, columns, sums, 0, true)
				t.moveOn(len(sums), 1, t.step)
				t.advanceRows(t.ahead, t.panels, t.aheadStep)
			})
		}
		if typ.constant == "" {
			if len(sums) >= leastUnrolledRows {
				t.unrolled(typ, columns, sums, done)
			}
			loop()
			break
		}
		t.compareWithConstant(dtype, typ.constant)
		t.unless(t.JNE, func() {
			loop()
			t.JMP(done)
		})
	}
	t.place(done)
}

// leastUnrolledRows are the fewest that a product of many rows gives to a tile.
const leastUnrolledRows = 4

// unrolled takes float32 columns four at a time, if they lie end to end and every other one need not prefetch. That is a
// fifth fewer instructions, which counts where a core is narrow or shared. It jumps to done if it leaves no column.
func (t floatTile) unrolled(typ floatType, columns, sums [][]vector, done operand.LabelRef) {
	const together = 4
	again, rest := t.label("unrolled"), t.label("rest")
	t.CMPQ(t.step, operand.U8(line))
	t.JNE(rest)
	t.CMPQ(t.aheadStep, operand.U8(line/2))
	t.JGT(rest)
	t.SUBQ(operand.U8(together), t.depth)
	t.unless(t.JLT, func() {
		t.place(again)
		for k := range together {
			t.addColumn(typ, columns, sums, k, k%2 == 0)
			if k%2 == 0 {
				t.LEAQ(indexed(t.ahead.first, t.aheadStep, 2), t.ahead.first)
			}
			if k%2 == 0 && t.panels > 1 {
				t.LEAQ(indexed(t.ahead.fourth, t.aheadStep, 2), t.ahead.fourth)
			}
		}
		t.moveOn(len(sums), together, operand.U32(together*line))
		t.SUBQ(operand.U8(together), t.depth)
		t.JGE(again)
	})
	t.ADDQ(operand.U8(together), t.depth)
	t.JZ(done)
	t.place(rest)
}

// moveOn passes so many columns, which take so many bytes of a panel.
func (t floatTile) moveOn(rows, columns int, bytes operand.Op) {
	t.advanceRows(t.x, rows, operand.U8(4*columns))
	t.advanceRows(t.w, t.panels, bytes)
}

// addColumn multiplies the current column, or in the unrolled loop the one that is k further on.
func (t floatTile) addColumn(typ floatType, columns, sums [][]vector, k int, prefetch bool) {
	addPanel := func(row []vector, panel int) {
		for part, weights := range columns[panel%len(columns)] {
			t.VFMADD231PS(t.input, weights, row[panel*t.parts()+part])
		}
	}
	// One row uses each column at once, and so needs fewer vectors.
	if len(sums) == 1 {
		t.VBROADCASTSS(t.x.row(0).Offset(4*k), t.input)
	}
	for panel := range t.panels {
		if prefetch {
			t.PREFETCHT0(t.ahead.row(panel))
		}
		typ.widen(t, t.w.row(panel).Offset(line*k), columns[panel%len(columns)])
		if len(sums) == 1 {
			addPanel(sums[0], panel)
		}
	}
	for r := 0; len(sums) > 1 && r < len(sums); r++ {
		t.VBROADCASTSS(t.x.row(r).Offset(4*k), t.input)
		for panel := range t.panels {
			addPanel(sums[r], panel)
		}
	}
}

// compareWithConstant takes its value from go_asm.h. Of avo's operands, only a label is printed as it is given.
func (g *gen) compareWithConstant(r reg.Register, name string) {
	g.Instruction(&ir.Instruction{Opcode: "CMPL", Operands: []operand.Op{r, operand.LabelRef("$const_" + name)}, Inputs: []operand.Op{r}})
}
