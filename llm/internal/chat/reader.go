package chat

// A Delta is what a token adds to an answer. Its texts are valid UTF-8.
type Delta struct {
	Text, Reasoning string
	Calls           []CallDelta
	// InThought says that the token counts as one of reasoning.
	InThought bool
}

// A CallDelta is the next piece of a call. The first has the ID and the Name. The pieces of Arguments join to a JSON
// object, unless the call is cut off or the model malformed it beyond repair: then they are what it wrote.
type CallDelta struct {
	Index               int
	ID, Name, Arguments string
}

// A Reader takes one answer apart as it comes.
type Reader struct{ parser *parser }

// NewReader starts reading an answer.
func (r *Reply) NewReader() *Reader {
	p := r.newParser(r.calls != nil && !r.rules.NoCalls, nil)
	p.startAt(r.start)
	return &Reader{p}
}

// Next takes a token, other than the one that ends the turn.
func (r *Reader) Next(id int32) Delta {
	p := r.parser
	wasInThought := p.place == inThought
	p.next(id)
	delta := p.out.take()
	delta.InThought = wasInThought || p.place == inThought
	return delta
}

// Finish returns what was held back, and whether the answer ended inside a call. ended says that the model ended its turn.
func (r *Reader) Finish(ended bool) (last Delta, inCall bool) {
	p := r.parser
	p.over, p.ended = true, ended
	hasNoText := p.rules.MustCall && p.place != inThought
	p.read(p.decoder.Flush())
	p.out.finish()
	last = p.out.take()
	if hasNoText {
		last.Text = "" // the start of a marker that was cut off
	}
	return last, p.cutOff
}
