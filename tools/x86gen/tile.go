package main

import "github.com/mmcloughlin/avo/operand"

// tileWidth is the vectors that a row of an integer tile has: one panel, or with AVX-512 two.
const tileWidth = 2

// integerTile multiplies expanded blocks by up to integerTileRows. It keeps a block's integer sums in registers, and
// adds them to the float sums in memory.
func (g *gen) integerTile() {
	g.function("integerTile"+g.name, "func(t *tile)")
	field := fields("tile", g.param("t"))
	t := integerTile{gen: g, w: g.load(field("w"))}
	t.x = g.strided(g.load(field("x")), g.times(inputBytes, field("xStride")))
	t.sums = g.strided(g.load(field("sums")), g.times(4, field("sumsStride")))
	blocks := g.load(field("blocks"))
	var secondPanel general
	if g.zmm {
		t.secondW, secondPanel = g.load(field("secondW")), g.GP64()
	}
	fetcher := g.newFetcher(field("next"), g.GP64(), g.GP64(), secondPanel)
	t.weights, t.input, t.spare = g.vectors(tileWidth), g.vector(), g.vector()

	g.forEachCount(field("rows"), integerTileRows, func(rows int) {
		integers := g.grid(rows, tileWidth)
		g.repeat(blocks, func() {
			fetcher.fetchBlock()
			t.sumBlock(integers)
			t.addToSums(integers)
			g.advance(t.w, expandedBytes)
			if g.zmm {
				g.advance(t.secondW, expandedBytes)
			}
			g.advanceRows(t.x, rows, operand.U32(inputBytes))
		})
		fetcher.save()
		g.leave()
	})
}

type integerTile struct {
	*gen
	x, sums    strided
	w, secondW general

	weights      []vector
	input, spare vector
}

// loadWeights reads 16 words of each panel's expanded block.
func (t integerTile) loadWeights(offset int) {
	if t.zmm {
		t.VMOVUPS(at(t.w, offset), t.weights[0])
		t.VMOVUPS(at(t.secondW, offset), t.weights[1])
	} else {
		t.loadVectors(at(t.w, offset), t.weights)
	}
}

func (t integerTile) sumBlock(integers [][]vector) {
	for pair := range blockCols / 2 {
		t.loadWeights(pair * line)
		for r, row := range integers {
			t.VBROADCASTSS(t.x.row(r).Offset(4*pair), t.input)
			t.multiplyPair(row, pair == 0)
		}
	}
}

func (t integerTile) multiplyPair(sums []vector, first bool) {
	switch {
	case first:
		for i, sum := range sums {
			t.VPMADDWD(t.input, t.weights[i], sum)
		}
	case t.vnni:
		for i, sum := range sums {
			t.addPairs(t.input, t.weights[i], nil, sum)
		}
	default:
		// With both products ahead of both additions, Zen shares them out better among its pipes.
		products := []vector{t.spare, t.input}
		for i, product := range products {
			t.VPMADDWD(t.input, t.weights[i], product)
		}
		for i, product := range products {
			t.VPADDD(product, sums[i], sums[i])
		}
	}
}

func (t integerTile) addToSums(integers [][]vector) {
	t.loadWeights(expandedScales)
	for r, row := range integers {
		t.VBROADCASTSS(t.x.row(r).Offset(inputScale), t.input)
		for i, sum := range row {
			inMemory := t.part(t.sums.row(r), i, 4)
			t.VCVTDQ2PS(sum, sum)
			t.VMULPS(t.weights[i], sum, sum)
			t.VFMADD213PS(inMemory, t.input, sum)
			t.VMOVUPS(sum, inMemory)
		}
	}
}
