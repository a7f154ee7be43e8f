package chat

import (
	"slices"
	"strings"

	"github.com/weft/weft/tokenizer"
)

// A place is a part of an answer.
type place int

const (
	atOpening place = iota // where it has yet to show which of the others comes next
	inThought
	inText
	inCalls
)

// A parser follows one answer through its places. A Reader has one for what it finds, and a Guide for where it is, so
// that the two cannot disagree.
type parser struct {
	*Reply
	readsCalls bool
	decoder    *tokenizer.Decoder
	out        output
	moved      func(place) // if set, is told of each place, while the input still holds what is to be read there

	in    string      // not yet read: between tokens, no more than the start of a marker
	draft []byte      // read but not yet accounted for, and given back if it turns out to be no call
	step  func() bool // reads on, or reports that it needs more input; nil after the end
	over  bool        // no more input will come
	ended bool        // and that is because the model ended its turn

	place    place
	watched  []string // the markers that lead out of the place
	thoughts int      // that have begun
	space    string   // the white space that choose last skipped
	quote    string   // Gemma's, which stands around a string that has no escapes
	fenced   bool     // the calls stand in a code fence
	gaveBack bool     // some text was not the call that it seemed
	cutOff   bool     // the answer ended inside a call
}

func (r *Reply) newParser(readsCalls bool, moved func(place)) *parser {
	p := &parser{Reply: r, readsCalls: readsCalls, moved: moved, out: newOutput(r, readsCalls)}
	p.decoder = r.vocabulary.NewDecoder(tokenizer.DecodeOptions{SkipSpecial: true, Continue: r.continues})
	return p
}

// startAt puts a new parser in a place.
func (p *parser) startAt(start place) {
	switch start {
	case inThought:
		p.beginThought()
	case inText:
		p.beginText()
	default:
		p.opening()
	}
}

// next reads a token.
func (p *parser) next(id int32) {
	marker, ok := p.specials[id]
	if !ok {
		p.read(p.decoder.Next(id))
		return
	}
	unfinished := p.decoder.Flush()
	p.decoder = p.vocabulary.NewDecoder(tokenizer.DecodeOptions{SkipSpecial: true, Continue: true})
	p.read(unfinished + marker)
}

func (p *parser) read(text string) {
	p.in += text
	for more := true; more && p.step != nil; {
		more = p.step()
	}
}

func (p *parser) moveTo(to place, watched ...string) {
	p.place, p.watched = to, watched
	if p.moved != nil {
		p.moved(to)
	}
}

// settle returns the draft, which is thereby accounted for.
func (p *parser) settle() string {
	text := string(p.draft)
	p.draft = p.draft[:0]
	return text
}

// opening reads the start of the answer, or what follows a thought.
func (p *parser) opening() {
	if p.headed() {
		p.moveTo(atOpening)
		readHarmonyMessage(p)
		return
	}
	var starts []string
	if p.thought != nil {
		// Where no thought is allowed before a constrained answer, the answer itself may spell the marker.
		if (p.thoughts == 0 || p.thought.anywhere) && (p.mayThink() || !p.out.exact) {
			starts = p.spellAll(p.thought.open[0])
		}
		starts = append(starts, p.spellAll(p.thought.answerOpen...)...)
	}
	if p.readsCalls {
		starts = slices.Concat(starts, p.callOpens, p.callHeads)
	}
	p.moveTo(atOpening, starts...)
	p.step = func() bool {
		p.take(len(p.in) - len(strings.TrimLeft(p.in, p.gap)))
		found, wait := p.match(starts)
		if !wait {
			p.follow(found)
		}
		return !wait
	}
}

// follow goes where a marker at the front of the input leads, or with none to the text.
func (p *parser) follow(marker string) {
	switch {
	case marker == "" && p.readsUnmarked():
		p.calls.readUnmarked(p)
	case marker == "":
		if p.out.exact {
			p.out.markup(p.settle())
		}
		p.beginText()
	case slices.Contains(p.callOpens, marker):
		p.moveTo(inCalls)
		p.take(len(marker))
		p.calls.read(p)
	case p.isCallHead(marker):
		p.moveTo(inCalls)
		p.calls.read(p)
	case p.headed():
		if marker == p.spell(harmonyEnd) || marker == p.spell(harmonyCall) {
			p.in = p.in[len(marker):]
		}
		p.opening()
	case marker == p.spell(p.thought.open[0]):
		p.take(len(marker))
		p.thoughtLabel()
	default: // one that stands around the answer, or closes no thought
		p.take(len(marker))
		p.out.markup(p.settle())
		p.beginText()
	}
}

// beginText reads text, of which the draft is the start.
func (p *parser) beginText() {
	var ends []string
	if !p.out.exact { // or else the text is what the grammar matched, whatever it spells
		ends = p.textEnds
		if p.readsCalls {
			ends = slices.Concat(ends, p.callOpens)
		}
	}
	p.fenced = false
	p.moveTo(inText, ends...)
	emit := func(string) { p.out.text(p.visible(p.settle())) }
	emit("")
	p.upTo(ends, emit, func(end string) {
		if end == "" {
			p.step = nil
			return
		}
		p.follow(end)
	})
}

// visible leaves out special tokens that mark nothing, unless they may be part of a call that was given back.
func (p *parser) visible(text string) string {
	if p.gaveBack || !strings.Contains(text, specialFlag) {
		return unflagged(text)
	}
	for _, marker := range p.specials {
		text = strings.ReplaceAll(text, marker, "")
	}
	return text
}
