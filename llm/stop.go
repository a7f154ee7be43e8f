package llm

import (
	"slices"
	"strings"
)

// stopFilter passes on text up to the first stop string, holding back what may be the start of one.
type stopFilter struct {
	stops  []string
	held   string
	hidden []bool // for each byte of held: it spells a special token, which counts in a match but is never sent
	found  bool
}

// pass takes the next text, and returns what is now safe to send.
func (f *stopFilter) pass(text string) (safe string) {
	if len(f.stops) == 0 {
		return text
	}
	return f.scan(text, false)
}

// passSpecial is pass for a special token. It counts only if a stop string holds it whole or is its start, or else a stop
// string such as "end" would be found inside <|end_header_id|>.
func (f *stopFilter) passSpecial(text string) (safe string) {
	names := func(stop string) bool {
		return strings.Contains(stop, text) || len(stop) > 1 && strings.HasPrefix(text, stop)
	}
	if !slices.ContainsFunc(f.stops, names) {
		return ""
	}
	return f.scan(text, true)
}

func (f *stopFilter) scan(text string, hidden bool) (safe string) {
	f.held += text
	for range len(text) {
		f.hidden = append(f.hidden, hidden)
	}
	end := len(f.held)
	for _, stop := range f.stops {
		if at := strings.Index(f.held, stop); at >= 0 {
			end, f.found = min(end, at), true
		}
	}
	if f.found {
		safe = f.release(end)
		f.held, f.hidden = "", nil
		return safe
	}
	for _, stop := range f.stops {
		for at := max(len(f.held)-len(stop)+1, 0); at < end; at++ {
			if strings.HasPrefix(stop, f.held[at:]) {
				end = at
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
		if !f.hidden[i] {
			shown.WriteByte(f.held[i])
		}
	}
	f.held = f.held[n:]
	f.hidden = slices.Delete(f.hidden, 0, n)
	return shown.String()
}
