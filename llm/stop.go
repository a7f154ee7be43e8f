package llm

import (
	"slices"
	"strings"
)

// stopFilter passes on text up to the first stop string, holding back what may be the start of one.
type stopFilter struct {
	stops []string
	held  string
	kinds []byteKind // for each byte of held
	match string     // the stop string that was found
}

func (f *stopFilter) found() bool { return f.match != "" }

// byteKind tells text from the spelling of a special token, which counts in a match but is never sent.
type byteKind uint8

const (
	inText byteKind = iota
	startsSpecial
	insideSpecial
)

// pass takes the next text, and returns what is now safe to send.
func (f *stopFilter) pass(text string) (safe string) {
	if len(f.stops) == 0 || text == "" {
		return text
	}
	f.hold(text, inText)
	return f.scan()
}

// passSpecial is pass for a special token. It counts only if a stop string holds it whole or is its start, so that other
// stop strings are still found in the text on both sides of it.
func (f *stopFilter) passSpecial(text string) (safe string) {
	names := func(stop string) bool {
		return strings.Contains(stop, text) || len(stop) > 1 && strings.HasPrefix(text, stop)
	}
	if text == "" || !slices.ContainsFunc(f.stops, names) {
		return ""
	}
	f.hold(text[:1], startsSpecial)
	f.hold(text[1:], insideSpecial)
	return f.scan()
}

func (f *stopFilter) hold(text string, kind byteKind) {
	f.held += text
	for range len(text) {
		f.kinds = append(f.kinds, kind)
	}
}

// scan looks for the earliest stop string, or else for the earliest start of one. None starts inside a special token, or
// "end" would be found in <|end_header_id|>.
func (f *stopFilter) scan() (safe string) {
	end := len(f.held)
	for at, kind := range f.kinds {
		rest := f.held[at:]
		for _, stop := range f.stops {
			switch {
			case kind == insideSpecial || kind == startsSpecial && len(stop) == 1:
			case strings.HasPrefix(rest, stop):
				safe = f.release(at)
				f.held, f.kinds, f.match = "", nil, stop
				return safe
			case strings.HasPrefix(stop, rest):
				end = min(end, at)
			}
		}
	}
	return f.release(end)
}

// flush returns the text that was held back for a stop string that never came.
func (f *stopFilter) flush() string { return f.release(len(f.held)) }

// release stops holding the first n bytes, and returns those that may be shown.
func (f *stopFilter) release(n int) string {
	var shown strings.Builder
	for i := range n {
		if f.kinds[i] == inText {
			shown.WriteByte(f.held[i])
		}
	}
	f.held = f.held[n:]
	f.kinds = slices.Delete(f.kinds, 0, n)
	return shown.String()
}
