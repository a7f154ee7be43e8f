package checkpoint

import (
	"fmt"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/op"
)

// Embeddings loads a token table, which the leader alone gets, and the rank's OutputRows of an output matrix. If mayBeTied,
// they have one source when the checkpoint holds only one of them, or the same values twice. A whole model then has one Weight.
func (l *Loader) Embeddings(tableName, outputName Name, vocab, width int, mayBeTied bool) (table, output *weft.Weight) {
	in, _ := l.find(tableName, "weight")
	out, _ := l.find(outputName, "weight")
	hasTable, hasOutput := l.HasWeight(tableName), l.HasWeight(outputName)
	switch {
	case !mayBeTied && hasTable && !hasOutput:
		l.Fail(fmt.Errorf("tensor %s %w, and the embeddings are not tied: "+
			"a base model with no output matrix, such as an embedding model, cannot generate text", l.spell(outputName, "weight"), errMissing))
	case !mayBeTied:
	case hasOutput && !hasTable:
		return l.tied(l.source(outputName, vocab, width))
	case !hasOutput || !l.isQuantised(outputName) && l.checkpoint.areCopies(out, in):
		l.used[l.spell(outputName, "weight")] = true
		return l.tied(l.tableSource(tableName, vocab, width))
	}
	l.usage.hasOwnOutput = true
	l.OnLeader(func() { table = l.LookupTable(tableName, vocab, width) })
	return table, l.output(l.source(outputName, vocab, width))
}

func (l *Loader) tied(s source) (table, output *weft.Weight) {
	if l.Share().IsWhole() {
		output = l.output(s)
		return output, output
	}
	parameters := l.usage.Parameters
	l.OnLeader(func() { table = l.lookupTable(s) })
	l.usage.Parameters = parameters // they count once
	return table, l.output(s)
}

// OutputRows returns the height of each rank's output matrix. The ranks take the vocabulary in turn, and past its end have zeros.
func (s Share) OutputRows(vocab int) int {
	if s.IsWhole() {
		return vocab
	}
	return op.StackedRows(ceilDiv(vocab, s.Ranks)) // a height that suits every format
}

func (l *Loader) output(s source) *weft.Weight {
	height := l.Share().OutputRows(s.rows)
	rows := l.Share().Part(s.rows, func(rank int) []Run { return []Run{{rank * height, min(height, s.rows-rank*height)}} })
	return l.weights([]source{s}, All(s.cols), cut{starts: []start{{}}, rows: rows, stride: height})[0]
}

// LookupTable is Matrix for a weight of which a step reads only some rows.
func (l *Loader) LookupTable(module Name, rows, cols int) *weft.Weight {
	return l.lookupTable(l.tableSource(module, rows, cols))
}

func (l *Loader) lookupTable(s source) *weft.Weight {
	before := l.usage.Bytes
	table := l.split(s, All(s.cols), All(s.rows))[0]
	l.usage.LookupBytes += l.usage.Bytes - before
	return table
}

// tableSource is source for a table of tokens. That is no linear module, so declared activations do not cover it.
func (l *Loader) tableSource(module Name, rows, cols int) source {
	s := l.source(module, rows, cols)
	s.fp8Inputs = false
	return s
}
