package main

import (
	"fmt"
	"go/token"
	"go/types"

	"github.com/mmcloughlin/avo/attr"
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/gotypes"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// gen writes the file of one set. Operands are in Go's order, with the destination last.
type gen struct {
	*build.Context
	set

	vectorsTaken, labels int // in the current function
	tables               []table
}

// A table lists the formats for which a set has a loop.
type table struct {
	loop    string
	formats []format
}

type (
	mem     = operand.Mem
	general = reg.Register
)

func newGen(s set) *gen { return &gen{Context: build.NewContext(), set: s} }

// function starts one. It is a leaf, which no stack check interrupts.
func (g *gen) function(name, signature string) {
	cpu := types.NewPackage("cpu", "cpu")
	for _, name := range structs {
		named := types.NewNamed(types.NewTypeName(token.NoPos, cpu, name, nil), types.NewStruct(nil, nil), nil)
		cpu.Scope().Insert(named.Obj())
	}
	parsed, err := gotypes.ParseSignatureInPackage(cpu, signature)
	if err != nil {
		panic(err)
	}
	g.Function(name)
	g.Attributes(attr.NOSPLIT)
	g.Signature(parsed)
	g.vectorsTaken, g.labels = 0, 0
}

// leave returns from a function that has used vectors.
func (g *gen) leave() {
	g.VZEROUPPER()
	g.RET()
}

// param loads an integer or a pointer that the function was given.
func (g *gen) param(name string) general { return g.Load(g.Param(name), g.GP64()) }

// paramSlot returns where a parameter lies in memory.
func (g *gen) paramSlot(name string) mem {
	param, err := g.Param(name).Resolve()
	if err != nil {
		panic(err)
	}
	return param.Addr
}

// base loads the address of a slice that the function was given.
func (g *gen) base(name string) general { return g.Load(g.Param(name).Base(), g.GP64()) }

func (g *gen) load(from operand.Op) general {
	r := g.GP64()
	g.MOVQ(from, r)
	return r
}

// times returns a new register with a product.
func (g *gen) times(factor int, from operand.Op) general {
	r := g.GP64()
	g.IMUL3Q(operand.U32(factor), from, r)
	return r
}

func (g *gen) advance(r general, bytes int) { g.ADDQ(operand.U32(bytes), r) }

func at(r general, offset int) mem { return mem{Base: r, Disp: offset} }

func indexed(r, index general, scale uint8) mem { return mem{Base: r, Index: index, Scale: scale} }

// fields returns a function that gives the fields of the struct that r points to.
func fields(typeName string, r general) func(name string) mem {
	return func(name string) mem { return mem{Symbol: operand.Symbol{Name: typeName + "_" + name}, Base: r} }
}

// variable is one of package cpu.
func variable(name string) mem { return operand.NewDataAddr(operand.Symbol{Name: "·" + name}, 0) }

// bytesConstant puts bytes in read-only memory. Their number is a multiple of 8.
func (g *gen) bytesConstant(name string, data []byte) mem {
	address := g.StaticGlobal(name)
	g.DataAttributes(attr.RODATA | attr.NOPTR)
	for i := 0; i < len(data); i += 8 {
		var word uint64
		for j, b := range data[i : i+8] {
			word |= uint64(b) << (8 * j)
		}
		g.AppendDatum(operand.U64(word))
	}
	return address
}

// label returns a new one, which place puts in the code.
func (g *gen) label(name string) operand.LabelRef {
	g.labels++
	return operand.LabelRef(fmt.Sprint(name, g.labels))
}

func (g *gen) place(label operand.LabelRef) { g.Label(string(label)) }

// repeat writes a loop that counts a register down to 0. It runs at least once.
func (g *gen) repeat(count general, body func()) {
	top := g.label("loop")
	g.place(top)
	body()
	g.DECQ(count)
	g.JNZ(top)
}

// unless writes a body that is passed over if jump, a conditional one, is taken.
func (g *gen) unless(jump func(operand.Op), body func()) {
	past := g.label("past")
	jump(past)
	body()
	g.place(past)
}

// forEachCount writes a body for each value of count from most down to 1. Each must return, and may take the same vectors.
func (g *gen) forEachCount(count operand.Op, most int, body func(n int)) {
	taken := g.vectorsTaken
	for n := most; n > 1; n-- {
		g.CMPQ(count, operand.U8(n))
		g.unless(g.JNE, func() { body(n) })
		g.vectorsTaken = taken
	}
	body(1)
}

// A strided is up to six rows in memory, a stride apart.
type strided struct{ first, fourth, stride general }

func (g *gen) strided(first, stride general) strided {
	fourth := g.GP64()
	g.LEAQ(indexed(first, stride, 2), fourth)
	g.ADDQ(stride, fourth)
	return strided{first, fourth, stride}
}

func (s strided) row(r int) mem {
	from := s.first
	if r >= 3 {
		from = s.fourth
	}
	if r%3 == 0 {
		return at(from, 0)
	}
	return indexed(from, s.stride, uint8(r%3))
}

// advanceRows moves the first so many rows on, by a register or a constant.
func (g *gen) advanceRows(s strided, rows int, by operand.Op) {
	g.ADDQ(by, s.first)
	if rows > 3 {
		g.ADDQ(by, s.fourth)
	}
}
