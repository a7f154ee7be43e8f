package chat

import (
	"slices"
	"strings"
)

// How reasoning that is left in an answer's text is set off. Most models write this themselves.
const (
	thinkOpen    = "<think>"
	thinkClose   = "</think>"
	openThought  = thinkOpen + "\n"
	closeThought = "\n" + thinkClose + "\n\n"
)

// A thoughtFormat is how a family sets its reasoning apart from its answer.
type thoughtFormat struct {
	open  []string // a marker, and what always follows it
	close string
	// padded says that the thought stands on lines of its own.
	padded bool
	// anywhere lets a thought open after some text, and more than once.
	anywhere bool
	// answerOpen and answerClose, if set, stand around the answer.
	answerOpen  []string
	answerClose string
	// headed says that the answer is a series of messages, whose headers say what each is: see harmony.go.
	headed bool
}

var (
	thinkTags       = &thoughtFormat{open: []string{thinkOpen}, close: thinkClose, padded: true}
	mistralThought  = &thoughtFormat{open: []string{"[THINK]"}, close: "[/THINK]"}
	gemmaThought    = &thoughtFormat{open: []string{"<|channel>", "thought\n"}, close: "<channel|>", padded: true, anywhere: true}
	graniteThought  = &thoughtFormat{open: []string{thinkOpen}, close: thinkClose, answerOpen: []string{"<response>"}, answerClose: "</response>"}
	harmonyChannels = &thoughtFormat{
		open: []string{harmonyChannel, "analysis", harmonyMessage}, close: harmonyEnd, anywhere: true, headed: true,
		answerOpen: []string{harmonyChannel, "final", harmonyMessage},
	}

	thoughtFormats = []*thoughtFormat{harmonyChannels, gemmaThought, mistralThought, graniteThought, thinkTags}
)

// graniteAsks is in the prompt of a Granite 3.3 that is to reason, which it does only then.
const graniteAsks = "<response></response>"

// findThoughtFormat returns the first format whose markers the template writes or the vocabulary has, or nil.
func findThoughtFormat(source string, v *vocabulary) *thoughtFormat {
	knows := func(marker string) bool { return strings.Contains(source, marker) || v.has(marker) }
	for _, f := range thoughtFormats {
		// A template that only strips earlier thoughts has the closing marker alone.
		if knows(f.close) && (knows(f.open[0]) || f == thinkTags) && (f != graniteThought || strings.Contains(source, graniteAsks)) {
			return f
		}
	}
	return nil
}

func (f *thoughtFormat) markers() []string {
	markers := []string{f.open[0], f.close}
	if f.headed {
		return append(markers, harmonyStart, harmonyMessage, harmonyConstrain, harmonyCall)
	}
	if f.answerClose != "" {
		return slices.Concat(markers, f.answerOpen, []string{f.answerClose})
	}
	return markers
}

// usesThinkTags reports whether the model itself writes what inline reasoning looks like.
func (f *thoughtFormat) usesThinkTags() bool { return f.close == thinkClose }

// opening is the text with which a prompt opens a thought.
func (f *thoughtFormat) opening() string {
	if f == thinkTags {
		return openThought
	}
	return strings.Join(f.open, "")
}

// closing is the text with which a prompt ends an empty thought.
func (f *thoughtFormat) closing() string {
	if f == thinkTags {
		return closeThought
	}
	return f.close
}

// splitInline takes apart an answer whose reasoning is in its text. isOpen says that the thought has not ended.
func splitInline(content string) (thought, answer string, isOpen bool) {
	rest, ok := strings.CutPrefix(content, thinkOpen)
	if !ok {
		return "", content, false
	}
	thought, answer, closed := strings.Cut(strings.TrimLeft(rest, "\n"), thinkClose)
	return thought, strings.TrimLeft(answer, "\n"), !closed
}
