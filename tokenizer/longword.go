package tokenizer

// Merging takes some 40 bytes for each symbol, so a long word is merged a
// window at a time. The result is exact, because of two facts about BPE:
//
//   - Any run of a word's tokens is what the text of that run merges into alone.
//   - Tokens are what their text merges into if every pair of neighbours is.
//
// So each window starts with a token of the one before, its anchor. If that
// comes out as the same token again, the two results fit together. If not,
// which is rare, the window goes back to an earlier anchor.
//
//	window 1   | tok | tok | anchor | tok | to
//	window 2               | anchor | tok | token | anchor | t
const (
	minWindow        = 16 << 10 // in symbols
	tokensPerWindow  = 16       // at the least, however long they are
	anchorsPerWindow = 64
	// maxTrialToken is the longest token for which holds is worth its time,
	// which grows with the square of that length.
	maxTrialToken = 512
)

// An anchor is a token of a long word, and the state of the output before it.
type anchor struct {
	start        int   // in bytes
	symbol       int   // the same, in symbols
	symbols      int32 // that merged into it; 0 if any token will do
	ids          int
	afterUnknown bool
}

// appendLong is appendWord for a word that may not fit in a window.
func (m *merger) appendLong(ids []int32, word string, limit int) (_ []int32, fits bool) {
	anchors := []anchor{{ids: len(ids)}}
	for window, back := m.window, 1; ; {
		from := anchors[len(anchors)-1]
		if !m.mergeFrom(from, word, window) {
			anchors = anchors[:max(1, len(anchors)-back)]
			window += from.symbol - anchors[len(anchors)-1].symbol
			back *= 2
			continue
		}
		ids, m.afterUnknown, back = ids[:from.ids], from.afterUnknown, 1
		if from.start+len(m.word) == len(word) {
			ids = m.appendSymbols(ids, 0, m.sentinel())
			return ids, len(ids) <= limit
		}
		// The tokens near the end of a window are likely to change, and make no anchors.
		done, last := int32(0), m.sentinel()-int32(3*m.longest)
		for i := m.symbols[0].next; i < last; i = m.symbols[i].next {
			if s := m.symbols[i]; int(i-done) >= m.window/anchorsPerWindow {
				ids, done = m.appendSymbols(ids, done, i), i
				anchors = append(anchors, anchor{
					start: from.start + int(s.start), symbol: from.symbol + int(i), symbols: s.next - i,
					ids: len(ids), afterUnknown: m.afterUnknown,
				})
			}
		}
		if len(ids) > limit && m.holds(anchors[len(anchors)-1], word) {
			return ids, false
		}
	}
}

// mergeFrom merges a window of word, and reports whether the anchor is still its first token.
func (m *merger) mergeFrom(a anchor, word string, window int) bool {
	m.mergeWord(word[a.start:], window)
	return a.symbols == 0 || m.symbols[0].next == a.symbols
}

// holds reports whether an anchor is a token of the whole word. Of any
// m.longest symbols in a row, one ends such a token, so it is enough that the
// anchor stands in the windows that end with each.
func (m *merger) holds(a anchor, word string) bool {
	if m.longest > maxTrialToken {
		return false
	}
	for window := 2 * m.longest; window < 3*m.longest; window++ {
		if !m.mergeFrom(a, word, window) {
			return false
		}
	}
	return true
}
