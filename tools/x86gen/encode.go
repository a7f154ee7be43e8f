package main

import (
	"encoding/binary"
	"fmt"
	"strings"

	"github.com/mmcloughlin/avo/ir"
	"github.com/mmcloughlin/avo/reg"
)

// This file encodes the instructions that neither avo nor Go's assembler knows. Each goes out as bytes, with GNU
// syntax in a comment, and a test has the GNU assembler confirm them. Since avo cannot see which registers they use,
// their operands are physical ones.

// The prefixes that a VEX instruction implies.
const (
	prefixNone = iota
	prefix66
	prefixF3
	prefixF2
)

// A vex is an instruction of the opcode map 0F38.
type vex struct {
	prefix, opcode byte
	ymm            bool
	reg, vvvv      int // its operands, by the names of their fields
	rm             int
	memory         *mem // replaces rm
}

func number(r reg.Register) int { return int(r.(reg.Physical).PhysicalIndex()) }

func (v vex) bytes() []byte {
	const displaced, direct, hasIndex = 0x80, 0xc0, 4
	base, index := v.rm, 0
	operands := []byte{byte(direct | v.reg%8<<3 | base%8)}
	if m := v.memory; m != nil {
		base = number(m.Base)
		operands = []byte{byte(displaced | v.reg%8<<3 | base%8)}
		if m.Index != nil {
			index = number(m.Index)
			operands = []byte{byte(displaced | v.reg%8<<3 | hasIndex), byte(index%8<<3 | base%8)}
		}
		operands = binary.LittleEndian.AppendUint32(operands, uint32(m.Disp))
	}
	highBits := byte(v.reg/8<<7 | index/8<<6 | base/8<<5)
	second := ^byte(v.vvvv)&15<<3 | v.prefix
	if v.ymm {
		second |= 4
	}
	return append([]byte{0xc4, ^highBits&0xe0 | 2, second, v.opcode}, operands...)
}

func (g *gen) encode(v vex, syntax string, operands ...any) {
	var text []string
	for code := v.bytes(); len(code) > 0; {
		if len(code) >= 4 {
			text, code = append(text, fmt.Sprintf("LONG $0x%08x", binary.LittleEndian.Uint32(code))), code[4:]
		} else {
			text, code = append(text, fmt.Sprintf("BYTE $0x%02x", code[0])), code[1:]
		}
	}
	if v.memory != nil {
		syntax = "{disp32} " + syntax
	}
	g.Instruction(&ir.Instruction{Opcode: strings.Join(text, "; ") + " // " + fmt.Sprintf(syntax, operands...)})
}

// gnu spells an address, whose index has the scale 1.
func gnu(m mem) string {
	name := func(r reg.Register) string { return "%r" + strings.TrimPrefix(strings.ToLower(r.Asm()), "r") }
	if m.Index == nil {
		return fmt.Sprintf("%d(%s)", m.Disp, name(m.Base))
	}
	return fmt.Sprintf("%d(%s,%s)", m.Disp, name(m.Base), name(m.Index))
}

// vexVPDPWSSD is the form of AVX-VNNI. Go knows only that of AVX-512.
func (g *gen) vexVPDPWSSD(a, b, sum vector) {
	v := vex{prefix: prefix66, opcode: 0x52, ymm: true, reg: number(sum), vvvv: number(b), rm: number(a)}
	g.encode(v, "{vex} vpdpwssd %%ymm%d, %%ymm%d, %%ymm%d", v.rm, v.vvvv, v.reg)
}

// A tmm is one of AMX's eight tile registers.
type tmm int

func (g *gen) ldtilecfg(from general) {
	m := at(from, 0)
	g.encode(vex{prefix: prefixNone, opcode: 0x49, memory: &m}, "ldtilecfg %s", gnu(m))
}

func (g *gen) tilerelease() { g.encode(vex{prefix: prefixNone, opcode: 0x49}, "tilerelease") }

func (g *gen) tilezero(t tmm) {
	g.encode(vex{prefix: prefixF2, opcode: 0x49, reg: int(t)}, "tilezero %%tmm%d", t)
}

// In the address of a tile, the index is the stride of its rows.

func (g *gen) tileloadd(from mem, t tmm) {
	g.encode(vex{prefix: prefixF2, opcode: 0x4b, reg: int(t), memory: &from}, "tileloadd %s, %%tmm%d", gnu(from), t)
}

// tileloaddt1 hints that the rows need not stay in the first-level cache.
func (g *gen) tileloaddt1(from mem, t tmm) {
	g.encode(vex{prefix: prefix66, opcode: 0x4b, reg: int(t), memory: &from}, "tileloaddt1 %s, %%tmm%d", gnu(from), t)
}

func (g *gen) tilestored(t tmm, to mem) {
	g.encode(vex{prefix: prefixF3, opcode: 0x4b, reg: int(t), memory: &to}, "tilestored %%tmm%d, %s", t, gnu(to))
}

// A tileProduct is an instruction that does sums += x × w.
type tileProduct struct {
	name           string
	prefix, opcode byte
}

var (
	tdpbssd   = tileProduct{"tdpbssd", prefixF2, 0x5e} // of signed bytes
	tdpbusd   = tileProduct{"tdpbusd", prefix66, 0x5e} // x is unsigned
	tdpbf16ps = tileProduct{"tdpbf16ps", prefixF3, 0x5c}
)

func (g *gen) multiplyTiles(p tileProduct, w, x, sums tmm) {
	v := vex{prefix: p.prefix, opcode: p.opcode, reg: int(sums), rm: int(x), vvvv: int(w)}
	g.encode(v, "%s %%tmm%d, %%tmm%d, %%tmm%d", p.name, w, x, sums)
}
