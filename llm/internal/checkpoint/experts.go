package checkpoint

import (
	"fmt"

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
}

// Experts loads count experts of that inner width, stacked as weft.Mixture wants them.
func (l *Loader) Experts(names ExpertNames, count, width, hidden int) (gate, up, down *weft.Weight) {
	if names.Each != nil && !l.hasStack(names.Down) {
		gates, ups, downs := make([]Name, count), make([]Name, count), make([]Name, count)
		for expert := range count {
			gates[expert], ups[expert], downs[expert] = names.Each(expert)
		}
		return l.stackModules(gates, width, hidden), l.stackModules(ups, width, hidden), l.stackModules(downs, hidden, width)
	}
	if l.hasStack(names.GateUp) {
		halves := l.stacks(l.takeStack(names.GateUp, count, 2*width, hidden), count, 2, width, hidden)
		gate, up = halves[0], halves[1]
	} else {
		gate = l.stacks(l.takeStack(names.Gate, count, width, hidden), count, 1, width, hidden)[0]
		up = l.stacks(l.takeStack(names.Up, count, width, hidden), count, 1, width, hidden)[0]
	}
	return gate, up, l.stacks(l.takeStack(names.Down, count, hidden, width), count, 1, hidden, width)[0]
}

func (l *Loader) hasStack(module Name) bool { return l.Has(module, "weight") || l.Has(module, "") }

func (l *Loader) takeStack(module Name, shape ...int) matrix {
	if l.Has(module, "") {
		return matrix{l.take(module, "", shape...)}
	}
	return matrix{l.take(module, "weight", shape...)}
}

// stackModules makes one stack of a module for each expert.
func (l *Loader) stackModules(modules []Name, rows, cols int) *weft.Weight {
	var stored matrix
	for _, module := range modules {
		stored = append(stored, l.take(module, "weight", rows, cols))
		if t := stored[len(stored)-1]; l.err == nil && t.dtype != stored[0].dtype {
			l.Fail(config.Unsupported(fmt.Sprintf("a layer whose experts differ in type, as tensors %s and %s do,", stored[0].name, t.name), ""))
		}
	}
	return l.stacks(stored, len(modules), 1, rows, cols)[0]
}

// stacks deals out the matrices in stored, of which each of count experts has one for each of so many stacks in turn.
func (l *Loader) stacks(stored matrix, count, stacks, rows, cols int) []*weft.Weight {
	weights := make([]*weft.Weight, stacks)
	if l.err != nil {
		return weights
	}
	dtype := l.weightType(stored[0])
	l.count(dtype, count*stacks*rows, cols, stored)
	l.upload(stored, func(m matrix) (err error) {
		for i := 0; i < stacks && err == nil; i++ {
			weights[i], err = l.device.NewWeight(dtype, count*op.StackedRows(rows), cols, gatherStack(m, count, i, stacks, rows))
		}
		return err
	})
	return weights
}

// gatherStack returns the rows of one of the stacks in m, copying them only if they do not lie as they are wanted.
func gatherStack(m matrix, count, stack, stacks, rows int) []byte {
	if len(m) == 1 && stacks == 1 && rows == op.StackedRows(rows) {
		return m[0].data
	}
	matrixBytes := m.size() / (count * stacks)
	paddedBytes := matrixBytes / rows * op.StackedRows(rows)
	perTensor := count / len(m)
	data := make([]byte, count*paddedBytes)
	for expert := range count {
		from := m[expert/perTensor].data[(expert%perTensor*stacks+stack)*matrixBytes:]
		copy(data[expert*paddedBytes:], from[:matrixBytes])
	}
	return data
}
