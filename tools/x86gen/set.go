package main

import (
	"fmt"

	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// A set is an instruction set. This file has the steps that the sets spell differently.
type set struct {
	name string
	zmm  bool // vectors have 16 words and not 8, and there are 32 of them and not 16
	vnni bool // it has VPDPWSSD
}

var (
	avx2    = set{name: "AVX2"}
	avxVNNI = set{name: "AVXVNNI", vnni: true}
	avx512  = set{name: "AVX512", zmm: true, vnni: true}
	amx     = set{name: "AMX", zmm: true, vnni: true}
)

// words is how many values of 32 bits a vector holds.
func (s set) words() int {
	if s.zmm {
		return 16
	}
	return 8
}

// parts is how many vectors it takes to cover the lanes of a panel.
func (s set) parts() int { return lanes / s.words() }

// part returns where a vector's share begins, of 16 values that have so many bytes each.
func (s set) part(from mem, part, size int) mem { return from.Offset(part * s.words() * size) }

type vector = reg.Physical

// vector takes the next free one. They are counted here, since avo would give AVX2 registers that only AVX-512 has.
func (g *gen) vector() vector {
	size, count := reg.S256, 16
	if g.zmm {
		size, count = reg.S512, 32
	}
	if g.vectorsTaken == count {
		panic(fmt.Sprintf("%s has only %d vectors", g.name, count))
	}
	g.vectorsTaken++
	return reg.Vector.Lookup(reg.Index(g.vectorsTaken-1), size)
}

func (g *gen) vectors(n int) []vector {
	all := make([]vector, n)
	for i := range all {
		all[i] = g.vector()
	}
	return all
}

// grid takes a vector for each row and column.
func (g *gen) grid(rows, cols int) [][]vector {
	all := make([][]vector, rows)
	for r := range all {
		all[r] = g.vectors(cols)
	}
	return all
}

func xmm(v vector) vector { return reg.Vector.Lookup(v.PhysicalIndex(), reg.S128) }
func ymm(v vector) vector { return reg.Vector.Lookup(v.PhysicalIndex(), reg.S256) }

// splat takes a vector, and sets each of its words.
func (g *gen) splat(word uint32) vector {
	v, r := g.vector(), g.GP32()
	g.MOVL(operand.U32(word), r)
	g.VMOVD(r, xmm(v))
	g.VPBROADCASTD(xmm(v), v)
	return v
}

// splatBytes is splat for one byte.
func (g *gen) splatBytes(b int) vector { return g.splat(uint32(b) * 0x01010101) }

// broadcast takes a vector, and fills it with a word from memory.
func (g *gen) broadcast(from mem) vector {
	v := g.vector()
	g.VBROADCASTSS(from, v)
	return v
}

// broadcast16 takes a vector, and fills it with 16 bytes from memory.
func (g *gen) broadcast16(from mem) vector {
	v := g.vector()
	if g.zmm {
		g.VBROADCASTI32X4(from, v)
	} else {
		g.VBROADCASTI128(from, v)
	}
	return v
}

func (g *gen) and(a operand.Op, b, to vector) {
	if g.zmm {
		g.VPANDD(a, b, to)
	} else {
		g.VPAND(a, b, to)
	}
}

func (g *gen) clear(all ...vector) {
	for _, v := range all {
		g.VXORPS(v, v, v)
	}
}

// mergeMasked adds the bits of from that a mask selects to those of to. It may spoil from.
func (g *gen) mergeMasked(mask, from, to vector) {
	if g.zmm {
		g.VPTERNLOGD(operand.U8(0xf8), mask, from, to) // to | from&mask
		return
	}
	g.VPAND(mask, from, from)
	g.VPOR(from, to, to)
}

// shiftWords shifts each 16 bits to the left, or with a negative count to the right.
func (g *gen) shiftWords(left int, from operand.Op, to vector) {
	if left > 0 {
		g.VPSLLW(operand.U8(left), from, to)
	} else {
		g.VPSRLW(operand.U8(-left), from, to)
	}
}

// readBits loads a vector, shifts it as shiftWords does, and masks it unless the mask is nil.
func (g *gen) readBits(from mem, left int, mask, to vector) {
	var bits operand.Op = from
	if left != 0 && !g.zmm || left == 0 && mask == nil {
		g.VMOVUPS(from, to) // only AVX-512 shifts from memory
		bits = to
	}
	if left != 0 {
		g.shiftWords(left, bits, to)
		bits = to
	}
	if mask != nil {
		g.and(bits, mask, to)
	}
}

// addPairs adds the products of each word's two 16-bit halves to sum. Without VNNI it spoils spare, which may be a or b.
func (g *gen) addPairs(a, b, spare, sum vector) {
	switch {
	case g.zmm:
		g.VPDPWSSD(a, b, sum)
	case g.vnni:
		g.vexVPDPWSSD(a, b, sum)
	default:
		g.VPMADDWD(a, b, spare)
		g.VPADDD(spare, sum, sum)
	}
}
