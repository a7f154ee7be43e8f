package checkpoint

import (
	"fmt"
	"slices"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/op"
	"github.com/weft/weft/llm/internal/config"
)

// ExpertNames says where a checkpoint may keep the experts of a layer. The form that it holds is the one loaded.
type ExpertNames struct {
	// These have the matrices of all the experts, in a tensor of rank 3 that may lack the ending ".weight".
	Gate, Up, Down Name
	GateUp         Name // in place of Gate and Up: each expert's gate, followed by its up
	// Each names the modules of one expert.
	Each func(expert int) (gate, up, down Name)

	MayBeTransposed bool // GateUp and Down may be floats of experts × inputs × outputs, which their shapes then show
}

// areTransposed looks at both stacks, since either may be square.
func (l *Loader) areTransposed(names ExpertNames, count, width, hidden int) bool {
	gateUp, _ := parts{l, names.GateUp}.peek("weight")
	down, _ := parts{l, names.Down}.peek("weight")
	return slices.Equal(gateUp.shape, []int{count, hidden, 2 * width}) && slices.Equal(down.shape, []int{count, width, hidden})
}

// Stacks is the experts of a layer, stacked as weft.Mixture wants them.
type Stacks struct {
	Gate, Up, Down *weft.Weight
	Inner          Part // what this rank holds of each expert's inner width
}

// Experts loads count experts of that inner width.
func (l *Loader) Experts(names ExpertNames, count, width, hidden int) (s Stacks) {
	outer := All(hidden)
	if names.Each != nil && !l.HasWeight(names.Down) {
		gates, ups, downs := make([]Name, count), make([]Name, count), make([]Name, count)
		for expert := range count {
			gates[expert], ups[expert], downs[expert] = names.Each(expert)
		}
		s.Inner = l.innerOfExperts(width, func() source { return l.source(downs[0], hidden, width) })
		l.Alike(func() { s.Gate, s.Up = l.stackModules(gates, s.Inner, outer), l.stackModules(ups, s.Inner, outer) })
		l.CheckGateAndUp(gates[0], ups[0])
		s.Down = l.stackModules(downs, outer, s.Inner)
		return s
	}
	if names.MayBeTransposed && l.areTransposed(names, count, width, hidden) {
		return l.transposedExperts(names, count, width, hidden, true)
	}
	s.Inner = l.innerOfExperts(width, func() source { return l.source(names.Down, count, hidden, width) })
	if l.HasWeight(names.GateUp) {
		halves := l.stacks([]source{l.source(names.GateUp, count, 2*width, hidden)}, 2, s.Inner, outer)
		s.Gate, s.Up = halves[0], halves[1]
	} else {
		l.Alike(func() {
			s.Gate, s.Up = l.stack(names.Gate, count, s.Inner, outer), l.stack(names.Up, count, s.Inner, outer)
		})
		l.CheckGateAndUp(names.Gate, names.Up)
	}
	s.Down = l.stack(names.Down, count, outer, s.Inner)
	return s
}

// innerOfExperts is Inner for experts, which never have act-order.
func (l *Loader) innerOfExperts(width int, down func() source) Part {
	if l.Share().IsWhole() {
		return All(width)
	}
	return l.divideColumns(down())
}

// CheckGateAndUp refuses the one pair of types that an expert cannot have: see weft.FeedForward.
func (l *Loader) CheckGateAndUp(gate, up Name) {
	isBF16 := func(module Name) bool {
		weight, _ := parts{l, module}.peek("weight")
		return weight.dtype == "BF16"
	}
	if isBF16(gate) != isBF16(up) {
		l.Fail(config.Unsupported(fmt.Sprintf("an expert with BF16 in only one of %s and %s", l.spell(gate, ""), l.spell(up, "")), ""))
	}
}

// stack loads a module that has the matrices of all the experts.
func (l *Loader) stack(module Name, count int, rows, cols Part) *weft.Weight {
	return l.stacks([]source{l.source(module, count, rows.size, cols.size)}, 1, rows, cols)[0]
}

// stackModules makes one stack of a module for each expert.
func (l *Loader) stackModules(modules []Name, rows, cols Part) *weft.Weight {
	sources := make([]source, len(modules))
	for expert, module := range modules {
		sources[expert] = l.source(module, rows.size, cols.size)
	}
	return l.stacks(sources, 1, rows, cols)[0]
}

// stacks deals out the sources' matrices to count stacks in turn, and takes those rows and columns of each.
func (l *Loader) stacks(sources []source, count int, rows, cols Part) []*weft.Weight {
	if l.checkpoint.quantization.actOrder && sources[0].dtype == weft.AWQ {
		l.Fail(errActOrderExperts)
	}
	stride := op.StackedRows(rows.Len())
	if len(sources) == 1 && count == 1 && rows.isAll() && rows.size == stride {
		return l.split(sources[0], cols, All(sources[0].rows))
	}
	cuts := slices.Repeat([]cut{{rows: rows, stride: stride}}, count)
	for i, s := range sources {
		for matrix := range s.rows / rows.size {
			c := &cuts[matrix%count]
			c.starts = append(c.starts, start{source: i, row: matrix * rows.size})
		}
	}
	return l.weights(sources, cols, cuts...)
}
