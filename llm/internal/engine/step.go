package engine

import "github.com/weft/weft/llm/internal/state"

// step is a plan, and whose rows it has. Its slices are reused from one step to the next.
type step struct {
	Plan
	parts           []part
	sittingOut      int  // how many running sequences wait for a mask
	hostReadsLogits bool // which the next step would overwrite
}

// part is one sequence's share of a step.
type part struct {
	sequence    *Sequence
	end         int  // the position after its last row
	wanted      int  // how many of its last rows have logits
	row         int  // where those start among the step's logits
	yieldsToken bool // its last row extends the answer
	verdict          // of its guide, on that token

	keepsFinal bool         // its last row is one of Plan.Keep
	final      *state.Final // where the store wants that
}

func (st *step) reset() {
	clear(st.parts)
	clear(st.Spans)
	clear(st.Given)
	st.parts, st.sittingOut, st.hostReadsLogits = st.parts[:0], 0, false
	s := &st.Steering
	st.Plan = Plan{
		Turn: st.Turn, Spans: st.Spans[:0], Ahead: st.Ahead[:0], Tokens: st.Tokens[:0], Picks: st.Picks[:0], Draws: st.Draws[:0],
		Given: st.Given[:0], Keep: st.Keep[:0],
		Steering: Steering{Edits: s.Edits[:0], EditEnds: s.EditEnds[:0], Masks: s.Masks[:0], MaskRows: s.MaskRows[:0]},
	}
}

func (st *step) markQueued() {
	for i := range st.parts {
		st.parts[i].sequence.queued = st.parts[i].end
	}
}

// addAhead appends a row for the token that a sequence awaits. Such rows come before all others.
func (st *step) addAhead(seq *Sequence) {
	st.addRows(seq, 1)
	st.Ahead = append(st.Ahead, int32(seq.drawnRow))
}

// add appends the next rows of a sequence.
func (st *step) add(seq *Sequence, rows int) {
	p := st.addRows(seq, rows)
	st.Tokens = append(st.Tokens, seq.tokens[seq.computed:p.end]...)
	if p.keepsFinal = p.yieldsToken && seq.isRemembered(); p.keepsFinal {
		st.Keep = append(st.Keep, int32(p.row+p.wanted-1))
	}
}

// addRows appends all but the tokens of a sequence's next rows.
func (st *step) addRows(seq *Sequence, rows int) *part {
	start := seq.computed
	end := start + rows
	firstWanted := min(max(seq.wantFrom, start), end)
	p := st.addPart(seq, end, end-firstWanted)
	for position := firstWanted; position < end; position++ {
		st.Picks = append(st.Picks, int32(st.rows()+position-start))
		st.Draws = append(st.Draws, seq.draw(position))
	}
	st.Spans = append(st.Spans, state.Span{Start: start, Rows: rows, Pages: seq.table.Pages, Slot: seq.table.Slot, Long: seq.table.Long})
	return p
}

// addRecall appends a wanted row that only draws a sequence's first token, from the state in which its prompt once ended.
// Such rows come after all others.
func (st *step) addRecall(seq *Sequence) {
	st.addPart(seq, seq.computed, 1)
	st.Draws = append(st.Draws, seq.draw(seq.wantFrom))
	st.Recalled = append(st.Recalled, seq.reuse.Final.Values...)
	seq.reuse = state.Reuse{}
}

// addPart also notes what the sequence asks of the step's end.
func (st *step) addPart(seq *Sequence, end, wanted int) *part {
	r, row := seq.request, st.wanted()
	st.parts = append(st.parts, part{sequence: seq, end: end, wanted: wanted, row: row, yieldsToken: end == seq.length() && !r.Score})
	p := &st.parts[len(st.parts)-1]
	if wanted == 0 || r.Score {
		st.hostReadsLogits = st.hostReadsLogits || wanted > 0
		return p
	}
	if p.yieldsToken && (r.NewGuide != nil || r.Penalties.Active()) {
		st.Steered = true
	}
	firstScored := end - wanted + 1 // a row scores the token after its own
	if firstScored < len(r.Prompt) {
		st.Given = append(st.Given, Given{Row: row, IDs: r.Prompt[firstScored:min(end+1, len(r.Prompt))]})
	}
	if r.Logprobs || firstScored < len(r.Prompt) {
		st.Logprobs, st.Top = true, max(st.Top, r.Top)
	}
	return p
}
