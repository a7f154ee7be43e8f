package checkpoint

import (
	"fmt"
	"strings"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/op"
	"github.com/weft/weft/llm/internal/config"
)

// source is a module's matrix, or its stack of matrices, as the checkpoint stores it.
type source struct {
	tensors    matrix
	rows, cols int  // a stack's rows are those of all its matrices
	fp8Inputs  bool // it stays FP8, and the checkpoint declares that its inputs are too

	form
	scaled scaling // for FP8 and NVFP4
	// open is given the tensors or their copies. It is nil if the one tensor is already rows of form.dtype.
	open func(matrix) (reader, error)
}

// form is what a source becomes on a device.
type form struct {
	dtype weft.DType
	group int    // for AWQ: the columns that share a scale
	label string // what Usage.Types calls it
}

func plainForm(dtype weft.DType) form { return form{dtype: dtype, label: dtype.String()} }

// asFloats is the form of a quantised matrix whose size fits no block. The layers of real models have no such sizes.
var asFloats = plainForm(weft.F32)

func (f form) bytes(rows, cols int) int {
	if f.dtype == weft.AWQ {
		groups := rows * (cols / f.group)
		return rows*cols/2 + 2*groups + groups/2
	}
	return rows * op.DType(f.dtype).RowBytes(cols)
}

// reader reads the tensors of a quantised source.
type reader struct {
	value func(row, col int) float32

	// One of these is set.
	blocks func(out []byte, row int, segments []segment) // writes those columns of a row in the source's form
	int4   *int4
}

// parts names the tensors of a module. Its weight is NAME.weight, with others such as NAME.weight_scale beside it. Only
// a stack of experts may instead be NAME itself, with others such as NAME_weight_scale.
type parts struct {
	*Loader
	module Name
}

func (p parts) locate(part string) (Name, string) {
	switch {
	case !p.Has(p.module, ""):
		return p.module, part
	case part == "weight":
		return p.module, ""
	}
	return withEnding(p.module, "_"+part), ""
}

func (p parts) has(part string) bool {
	_, ok := p.peek(part)
	return ok
}

// peek returns a tensor whose type or shape decides how it is taken.
func (p parts) peek(part string) (tensor, bool) {
	t, ok := p.checkpoint.tensors[p.spell(p.locate(part))]
	return t, ok
}

func (p parts) take(part string, shape ...int) tensor {
	module, part := p.locate(part)
	return p.Loader.take(module, part, shape...)
}

// takeAs is take for a tensor that must have one type.
func (p parts) takeAs(dtype, part string, shape ...int) tensor {
	t := p.take(part, shape...)
	if t.dtype != dtype {
		p.Fail(config.Unsupported(fmt.Sprintf("type %s, of tensor %s,", t.dtype, t.name), dtype))
	}
	return t
}

// takeAnyShape is take for a tensor whose shape the caller checks.
func (p parts) takeAnyShape(part string) tensor {
	t, _ := p.peek(part)
	return p.take(part, t.shape...)
}

// firstOf returns the first of some names for one part that the module has, or else the first of all.
func (p parts) firstOf(names ...string) string {
	for _, name := range names {
		if p.has(name) {
			return name
		}
	}
	return names[0]
}

// shape is the size of a matrix, or of a stack of them.
type shape struct {
	stack      []int // the dimensions before the last two
	rows, cols int   // of one matrix
}

func shapeOf(sizes []int) shape {
	if len(sizes) < 2 {
		return shape{rows: 1, cols: product(sizes)}
	}
	last := len(sizes) - 1
	return shape{stack: sizes[: last-1 : last-1], rows: sizes[last-1], cols: sizes[last]}
}

// with returns the dimensions of a tensor that has so many rows and columns for each matrix.
func (s shape) with(rows, cols int) []int { return append(s.stack, rows, cols) }

func (s shape) allRows() int { return product(s.stack) * s.rows }

// quantisedAs returns the function that takes a module's quantised weight, or nil if it is floats or GGUF blocks.
// The tensors decide, since the settings of most formats do not list all the modules that were left as they are.
func (p parts) quantisedAs() func(shape) source {
	weight, _ := p.peek("weight")
	packed, isPacked := p.peek("weight_packed")
	switch method := p.checkpoint.quantization.method; {
	case p.checkpoint.GGUF != nil:
		return nil
	case p.has("qweight") && method == gptq:
		return p.gptq
	case p.has("qweight"):
		return p.awq
	case isPacked && packed.dtype == "U8", weight.dtype == "U8" && p.has("weight_scale_2"):
		return p.nvfp4
	case isPacked:
		return p.packedInt4
	case weight.dtype == "F8_E4M3":
		return p.fp8
	}
	return nil
}

func (l *Loader) isQuantised(module Name) bool { return parts{l, module}.quantisedAs() != nil }

// HasWeight reports whether the checkpoint holds a module's weight, in any form.
func (l *Loader) HasWeight(module Name) bool {
	return parts{l, module}.has("weight") || l.isQuantised(module)
}

// source takes the tensors of a module's weight. It is good only if the load has not failed.
func (l *Loader) source(module Name, sizes ...int) (s source) {
	p, size := parts{l, module}, shapeOf(sizes)
	if take := p.quantisedAs(); take != nil {
		l.Fail(l.checkpoint.quantization.refusal)
		l.metQuantised = true
		s = take(size)
	} else {
		t := p.take("weight", sizes...)
		s = source{tensors: matrix{t}, form: plainForm(l.weightType(t))}
	}
	s.rows, s.cols = size.allRows(), size.cols
	return s
}

// weightType returns the type of a tensor that NewWeight can take as it is.
func (l *Loader) weightType(t tensor) weft.DType {
	if dtype, _ := op.TypeNamed(t.dtype); dtype.IsBlockWeight() {
		return weft.DType(dtype)
	}
	var supported []string
	for _, dtype := range op.Types() {
		if dtype.IsBlockWeight() && dtype != op.FP8_B128 && dtype != op.NVFP4_B256 { // no file holds those two as they are
			supported = append(supported, dtype.String())
		}
	}
	l.Fail(config.Unsupported(fmt.Sprintf("weight type %s, of tensor %s,", t.dtype, t.name), strings.Join(supported, ", ")))
	return 0
}
