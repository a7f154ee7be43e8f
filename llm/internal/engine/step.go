package engine

import "github.com/weft/weft"

// step is one forward pass. Its slices are reused from one to the next.
type step struct {
	parts  []part
	spans  []weft.Span
	tokens []int32     // of every row; empty if the device has them from the step before
	picks  []int32     // the rows whose logits are wanted
	draws  []weft.Draw // for each of those

	readback *weft.Readback
	states   *weft.Tensor // where the final states of the wanted rows are left
}

// part is one sequence's share of a step.
type part struct {
	sequence *Sequence
	end      int // the position after its last row
	wanted   int // how many of its last rows have logits
	row      int // where those start among the step's logits
	event    Event
}

func (p *part) yieldsToken() bool { return p.wanted > 0 && !p.sequence.request.Score }

func (t *step) reset() {
	clear(t.parts)
	t.parts, t.spans, t.tokens, t.picks, t.draws = t.parts[:0], t.spans[:0], t.tokens[:0], t.picks[:0], t.draws[:0]
}

// add appends the next rows of a sequence.
func (t *step) add(q *Sequence, rows int) {
	start, end := q.computed, q.computed+rows
	first := min(max(q.wantFrom, start), end)
	t.parts = append(t.parts, part{sequence: q, end: end, wanted: end - first, row: len(t.picks)})
	for position := first; position < end; position++ {
		t.picks, t.draws = append(t.picks, int32(len(t.tokens)+position-start)), append(t.draws, q.draw(position))
	}
	t.spans = append(t.spans, weft.Span{Start: start, Rows: rows, Pages: q.table.Pages})
	t.tokens = append(t.tokens, q.tokens[start:end]...)
}

// addAhead appends a row for a token that the host has yet to see.
func (t *step) addAhead(q *Sequence, position int) {
	t.picks, t.draws = append(t.picks, int32(len(t.parts))), append(t.draws, q.draw(position))
	t.parts = append(t.parts, part{sequence: q, end: position + 1, wanted: 1, row: len(t.parts)})
	t.spans = append(t.spans, weft.Span{Start: position, Rows: 1, Pages: q.table.Pages})
}

func (t *step) rows() int { return max(len(t.tokens), len(t.spans)) }

// isDecode reports whether the step has one row for each sequence, and logits for all.
func (t *step) isDecode() bool { return t.rows() == len(t.spans) && len(t.picks) == len(t.spans) }
