package main

import (
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// This file has AMX's product of BF16 weights: see package cpu's matrixLoops.

// splitTerms cuts each float32 into three bfloat16s that add up to it: each is the top half of what is left.
func (g *gen) splitTerms() {
	order := make([]byte, 2*blockCols)
	for col := range blockCols {
		order[2*col] = byte(2*col + 1)
	}
	topHalves := g.bytesConstant("topHalves", order)

	g.function("splitTermsAMX", "func(out *termBlock, x *float32, blocks int)")
	out, x := g.param("out"), g.param("x")
	left, v, places, topBits := g.vectors(2), g.vector(), g.vector(), g.splat(0xffff0000)
	g.VMOVUPS(topHalves, places)
	g.repeat(g.param("blocks"), func() {
		g.loadVectors(at(x, 0), left)
		for term := range bf16Terms {
			g.VMOVAPS(places, v)
			g.VPERMI2W(left[1], left[0], v)
			g.VMOVUPS(v, at(out, term*line))
			for i := 0; term+1 < bf16Terms && i < len(left); i++ {
				g.and(topBits, left[i], v)
				g.VSUBPS(v, left[i], left[i])
			}
		}
		g.advance(x, 4*blockCols)
		g.advance(out, bf16Terms*line)
	})
	g.leave()
}

// The tile registers, as package cpu's pairTile.setRows shapes them. Sums have one for each 16 rows and each panel.
var (
	pairSums               = [2][2]tmm{{0, 1}, {2, 3}}
	pairTerms, pairWeights = [2]tmm{4, 5}, [2]tmm{6, 7}
)

// pairTile multiplies two panels by up to 32 rows. The sums stay in tiles from the first block to the last.
func (g *gen) pairTile() {
	g.function("pairTileAMX", "func(t *pairTile)")
	field := fields("pairTile", g.Load(g.Param("t"), reg.RAX))
	x, xStride := [2]general{reg.RBX, reg.RCX}, reg.RDX
	w, pitch := [2]general{reg.RSI, reg.RDI}, reg.R8
	sums, sumsStride := [2]general{reg.R9, reg.R10}, reg.R11
	fetcher, blocks := g.newFetcher(field("next"), reg.R12, reg.R13, reg.R14), reg.R15

	g.LEAQ(field("shapes"), reg.RBX)
	g.ldtilecfg(reg.RBX)
	loadRows := func(first string, rows [2]general, strideField string, size int, stride general) {
		g.MOVQ(field(first), rows[0])
		g.IMUL3Q(operand.U32(size), field(strideField), stride)
		g.IMUL3Q(operand.U32(matrixRows), stride, rows[1])
		g.ADDQ(rows[0], rows[1])
	}
	loadRows("x", x, "xStride", bf16Terms*line, xStride)
	loadRows("sums", sums, "sumsStride", 4, sumsStride)
	g.MOVQ(field("w"), w[0])
	g.MOVQ(field("secondW"), w[1])
	g.MOVQ(operand.U32(line), pitch)
	g.MOVQ(field("blocks"), blocks)

	multiply := func(bands int) {
		eachSum := func(move func(tile tmm, inMemory mem)) {
			for band := range bands {
				for panel, tile := range pairSums[band] {
					move(tile, indexed(sums[band], sumsStride, 1).Offset(panel*line))
				}
			}
		}
		eachSum(func(tile tmm, inMemory mem) { g.tileloadd(inMemory, tile) })
		g.repeat(blocks, func() {
			for panel, tile := range pairWeights {
				g.tileloadd(indexed(w[panel], pitch, 1), tile)
				g.advance(w[panel], lanes*line)
			}
			fetcher.fetchBlock()
			for term := range bf16Terms {
				for band := range bands {
					g.tileloaddt1(indexed(x[band], xStride, 1).Offset(term*line), pairTerms[band])
					for panel, tile := range pairSums[band] {
						g.multiplyTiles(tdpbf16ps, pairWeights[panel], pairTerms[band], tile)
					}
				}
			}
			for band := range bands {
				g.advance(x[band], bf16Terms*line)
			}
		})
		eachSum(g.tilestored)
		fetcher.save()
		g.tilerelease()
		g.RET()
	}
	g.CMPQ(field("rows"), operand.U8(matrixRows))
	g.unless(g.JGT, func() { multiply(1) })
	multiply(2)
}
