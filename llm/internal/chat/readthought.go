package chat

import (
	"slices"
	"strings"
)

// thoughtLabel reads on from the marker that opens a thought. Gemma 4 may write that twice, or no line end after the label.
func (p *parser) thoughtLabel() {
	if len(p.thought.open) == 1 {
		p.beginThought()
		return
	}
	label := on(strings.TrimSpace(p.thought.open[1]), func() { p.exactly("\n", func(bool) { p.beginThought() }) })
	p.choose(p.beginThought, label, on(p.thought.open[0], p.thoughtLabel))
}

// beginThought reads a thought, whose opening is the draft.
func (p *parser) beginThought() {
	p.thoughts++
	p.out.beginThought(p.settle())
	ends := p.spellAll(p.thought.close)
	switch {
	case p.headed():
		ends = p.spellAll(harmonyEnd, harmonyStart, harmonyChannel)
	case p.readsCalls && (!p.holdsCalls || p.calls.endsThought):
		ends = append(ends, p.callOpens[0])
	}
	p.moveTo(inThought, ends...)
	p.upTo(ends, func(string) { p.keepThought() }, func(end string) {
		switch {
		case end == "":
			p.step = nil
		case slices.Contains(p.callOpens, end) && !p.holdsCalls:
			p.callInThought()
		default:
			p.endThought(end)
		}
	})
}

func (p *parser) keepThought() { p.out.reasoning(p.visible(p.settle())) }

// endThought goes on from a marker at the front of the input: the thought's own, or one that opens what follows it.
func (p *parser) endThought(marker string) {
	if marker == p.spell(p.thought.close) {
		p.take(len(marker))
	}
	p.out.endThought(p.settle())
	p.opening()
}

// callInThought holds back the rest of a thought in which a call opens. If the model goes on to close the thought, the
// call was only a draft. If it ends its turn instead, it meant the call.
func (p *parser) callInThought() {
	p.upTo(p.spellAll(p.thought.close), func(string) {}, func(end string) {
		switch {
		case end != "":
			p.keepThought()
			p.endThought(end)
		case p.ended:
			p.in = p.settle()
			p.endThought(p.callOpens[0])
		default:
			p.keepThought()
			p.step = nil
		}
	})
}
