package chat

import (
	"cmp"
	"crypto/rand"
	"strings"
)

// An output gathers what a parser finds, and trims the white space around thoughts and calls.
type output struct {
	textOut, reasoningOut []byte
	callsOut              []CallDelta

	textEdge, thoughtEdge   edge
	trimsText               bool // white space may turn out to stand before a call
	exact                   bool // the text is what a grammar matched, so none of it is trimmed
	afterThought, afterCall bool // and before any more text

	inline    bool // reasoning goes into the text, and the next three apply
	ownTags   bool // the model's own markers are passed on
	owesTag   bool // a thought has begun whose opening tag is not yet written
	tagIsOpen bool

	calls       int // that have begun
	inArguments bool
	shortIDs    bool
}

func newOutput(r *Reply, readsCalls bool) output {
	o := output{inline: r.rules.Inline, exact: r.rules.Answer != nil, trimsText: readsCalls}
	o.ownTags = o.inline && r.thought != nil && r.thought.usesThinkTags()
	o.shortIDs = r.calls != nil && r.calls.shortIDs
	o.textEdge.begun = r.started != ""
	if r.continues && r.start == inThought {
		o.thoughtEdge.begun, o.tagIsOpen = true, o.inline
	}
	return o
}

// An edge holds back the white space at the end of a text, until more follows it.
type edge struct {
	held  []byte
	begun bool // there has been more than white space
}

// pass returns the white space before a piece's first word and the piece from there, or nothing if it has no words.
func (e *edge) pass(piece string) (space, words string) {
	body := strings.TrimRight(piece, whiteSpace)
	if words = strings.TrimLeft(body, whiteSpace); words != "" {
		space = string(e.held) + body[:len(body)-len(words)]
		e.held, e.begun = e.held[:0], true
	}
	e.held = append(e.held, piece[len(body):]...)
	return space, words
}

func (o *output) text(piece string) {
	if o.exact || !o.trimsText && !o.afterThought {
		o.textOut = append(append(o.textOut, o.textEdge.held...), piece...)
		o.textEdge = edge{begun: o.textEdge.begun || piece != ""}
		return
	}
	first := !o.textEdge.begun
	space, words := o.textEdge.pass(piece)
	if words == "" {
		return
	}
	switch {
	case first && (o.afterThought || o.afterCall):
		space = indentOf(space)
	case o.afterCall:
		space = "\n" + indentOf(space)
	}
	o.textOut = append(append(o.textOut, space...), words...)
	o.afterThought, o.afterCall = false, false
	if !o.trimsText {
		o.text("") // lets go of the white space that pass held
	}
}

// indentOf returns what follows the last line end in some white space, or nothing if it has none.
func indentOf(space string) string {
	if i := strings.LastIndexByte(space, '\n'); i >= 0 {
		return space[i+1:]
	}
	return ""
}

// markup takes markers and white space that show only where the model's own tags do.
func (o *output) markup(text string) {
	if o.ownTags {
		o.textOut = append(o.textOut, unflagged(text)...)
	}
}

// beginThought takes what opened a thought, which is nothing if the prompt did.
func (o *output) beginThought(opening string) {
	o.markup(opening)
	o.owesTag = o.inline && !o.tagIsOpen && (!o.ownTags || opening == "")
}

func (o *output) reasoning(piece string) {
	if !o.ownTags {
		first := !o.thoughtEdge.begun
		space, words := o.thoughtEdge.pass(piece)
		if words == "" {
			return
		}
		if first || o.owesTag {
			space = ""
		}
		piece = space + words
	}
	if !o.inline {
		o.reasoningOut = append(o.reasoningOut, piece...)
		return
	}
	if o.owesTag { // only before some text, so that an empty thought leaves no trace
		o.textOut = append(o.textOut, openThought...)
		o.owesTag, o.tagIsOpen = false, true
	}
	o.textOut = append(o.textOut, piece...)
}

// endThought takes what closed a thought, which is nothing if a call did.
func (o *output) endThought(closing string) {
	if o.ownTags {
		o.reasoning(cmp.Or(unflagged(closing), thinkClose))
		return
	}
	if o.tagIsOpen {
		o.textOut = append(o.textOut, closeThought...)
	}
	o.thoughtEdge.held = append(o.thoughtEdge.held[:0], "\n\n"...) // should another follow
	o.tagIsOpen, o.afterThought = false, !o.textEdge.begun
}

func (o *output) beginCall(name string) {
	id := "call_" + rand.Text()
	if o.shortIDs {
		id = shortID(id)
	}
	o.callsOut = append(o.callsOut, CallDelta{Index: o.calls, ID: id, Name: name})
	o.calls++
	o.inArguments, o.afterCall, o.textEdge.held = true, true, nil
	o.exact = false // calls stand in place of the answer
}

func (o *output) arguments(piece string) {
	if piece == "" {
		return
	}
	if len(o.callsOut) == 0 {
		o.callsOut = []CallDelta{{Index: o.calls - 1}}
	}
	o.callsOut[len(o.callsOut)-1].Arguments += piece
}

// finish lets go of white space that stood before no call.
func (o *output) finish() {
	if o.calls == 0 && !o.afterThought {
		o.textOut = append(o.textOut, o.textEdge.held...)
	}
	o.textEdge.held = nil
}

// take returns what has been gathered since the last time.
func (o *output) take() Delta {
	delta := Delta{Text: string(o.textOut), Reasoning: string(o.reasoningOut), Calls: o.callsOut}
	o.textOut, o.reasoningOut, o.callsOut = o.textOut[:0], o.reasoningOut[:0], nil
	return delta
}
