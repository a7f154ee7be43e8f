package engine

import "github.com/weft/weft/llm/internal/state"

// step is a plan, and whose rows it has. Its slices are reused from one step to the next.
type step struct {
	Plan
	parts      []part
	sittingOut int // how many running sequences wait for a mask
}

// part is one sequence's share of a step.
type part struct {
	sequence *Sequence
	end      int // the position after its last row
	wanted   int // how many of its last rows have logits
	row      int // where those start among the step's logits
	verdict      // of its guide, on the token that its last row draws
}

// yieldsToken reports whether the part's last row extends the answer.
func (p *part) yieldsToken() bool {
	return p.end == len(p.sequence.tokens) && !p.sequence.request.Score
}

func (st *step) reset() {
	clear(st.parts)
	clear(st.Spans)
	clear(st.Given)
	st.parts, st.sittingOut = st.parts[:0], 0
	s := &st.Steering
	st.Plan = Plan{
		Turn: st.Turn, Spans: st.Spans[:0], Tokens: st.Tokens[:0], Picks: st.Picks[:0], Draws: st.Draws[:0], Given: st.Given[:0],
		Steering: Steering{Edits: s.Edits[:0], EditEnds: s.EditEnds[:0], Masks: s.Masks[:0], MaskRows: s.MaskRows[:0]},
	}
}

// add appends the next rows of a sequence.
func (st *step) add(seq *Sequence, rows int) {
	start := seq.computed
	end := start + rows
	firstWanted := min(max(seq.wantFrom, start), end)
	st.addPart(seq, end, end-firstWanted)
	for position := firstWanted; position < end; position++ {
		st.want(len(st.Tokens)+position-start, seq, position)
	}
	st.addSpan(seq, start, rows)
	st.Tokens = append(st.Tokens, seq.tokens[start:end]...)
}

// addAhead appends a row for a token that the host has yet to see.
func (st *step) addAhead(seq *Sequence, position int) {
	st.addPart(seq, position+1, 1)
	st.want(len(st.Spans), seq, position)
	st.addSpan(seq, position, 1)
}

// addRecall appends a row that only draws a sequence's first token, from the state in which its prompt once ended. Such a
// step has no other kind of row.
func (st *step) addRecall(seq *Sequence) {
	st.addPart(seq, seq.computed, 1)
	st.want(len(st.Picks), seq, seq.wantFrom)
	st.Final = append(st.Final, seq.reuse.Final...)
	seq.reuse = state.Reuse{}
}

// addPart also notes what the sequence asks of the step's end.
func (st *step) addPart(seq *Sequence, end, wanted int) {
	st.parts = append(st.parts, part{sequence: seq, end: end, wanted: wanted, row: len(st.Picks)})
	r := seq.request
	if wanted == 0 || r.Score {
		return
	}
	if end >= len(seq.tokens) && (r.NewGuide != nil || r.Penalties.Active()) {
		st.Steered = true
	}
	firstScored := end - wanted + 1 // a row scores the token after its own
	if firstScored < len(r.Prompt) {
		st.Given = append(st.Given, Given{Row: len(st.Picks), IDs: r.Prompt[firstScored:min(end+1, len(r.Prompt))]})
	}
	if r.Logprobs || firstScored < len(r.Prompt) {
		st.Logprobs, st.Top = true, max(st.Top, r.Top)
	}
}

// want asks for the logits of a row of the step, which is that position of a sequence.
func (st *step) want(row int, seq *Sequence, position int) {
	st.Picks = append(st.Picks, int32(row))
	st.Draws = append(st.Draws, seq.draw(position))
}

func (st *step) addSpan(seq *Sequence, start, rows int) {
	st.Spans = append(st.Spans, state.Span{Start: start, Rows: rows, Pages: seq.table.Pages, Slot: seq.table.Slot, Long: seq.table.Long})
}
