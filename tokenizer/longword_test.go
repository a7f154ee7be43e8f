package tokenizer

import (
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

// checkWindows compares merging by the smallest windows with merging all at once.
func checkWindows(t *testing.T, model bpe, word string, slack int) {
	t.Helper()
	m := model.forText(len(word)).(*merger)
	want := m.appendMerged(nil, word)
	model.window = 5*model.longest + slack
	for _, limit := range []int{math.MaxInt, len(want), len(want) - 1, len(want) / 2} {
		got, fits := m.appendLong(nil, word, limit)
		if fits != (len(want) <= limit) || fits && !slices.Equal(got, want) {
			t.Fatalf("%q by %d symbols, limit %d: fits is %v\n got %v\nwant %v", word, model.window, limit, fits, got, want)
		}
	}
}

func TestWindowsAgreeWithTheWholeWord(t *testing.T) {
	r := rand.New(rand.NewPCG(15, 16))
	word := func(n int, letters ...string) string {
		var b strings.Builder
		for range n {
			b.WriteString(letters[r.IntN(len(letters))])
		}
		return b.String()
	}
	for i := range 150 {
		pieces := tinyPieces()
		if i%3 > 0 { // no byte tokens
			pieces = pieces[:3]
		}
		for range 30 {
			pieces = append(pieces, piece{word(1+r.IntN(4), "a", "a", "é"), float32(r.IntN(5)), pieceNormal})
		}
		model := must(fromMetadata(sentencePieceMetadata(pieces))).bpe
		if i%3 == 2 { // what is unknown is dropped
			model.vocab.unknown, model.vocab.byteFallback = none, false
		}
		for _, letters := range [][]string{{"a", "é"}, {"a", "a", "é", "🦙", "🦙", "\xff"}} {
			checkWindows(t, model, word(1+r.IntN(400), letters...), r.IntN(30))
		}
	}
}

// In this vocabulary each pair of letters outranks the one before, so the last
// letter of a word decides how its first is merged. Only the pairs that start
// at an even place merge again, so one more letter can halve the tokens.
func TestWindowsGoBack(t *testing.T) {
	letters := make([]rune, 400)
	for i := range letters {
		letters[i] = '一' + rune(i)
	}
	pieces := tinyPieces()[:3]
	for i := range letters {
		pieces = append(pieces, piece{string(letters[i]), 0, pieceNormal})
		if i > 0 {
			pieces = append(pieces, piece{string(letters[i-1 : i+1]), float32(i), pieceNormal})
		}
		if i%4 == 0 {
			pieces = append(pieces, piece{string(letters[i : i+4]), 0, pieceNormal})
		}
	}
	model := must(fromMetadata(sentencePieceMetadata(pieces))).bpe
	for slack := range 20 {
		checkWindows(t, model, string(letters), slack)
		checkWindows(t, model, string(letters[:399]), slack)
		checkWindows(t, model, string(letters[1:]), slack)
	}
}

func TestLongWordsTakeLittleMemory(t *testing.T) {
	all := lossy()
	for _, c := range [][3]string{{"byte-level", "hell", "l"}, {"GGUF", "AI", "AI"}, {"missing byte", "~", "!"}, {"NFKC", "\u0301", "\u0323"}, {"Unigram", "a", "bc"}, {"WordPiece", "a", "É"}} {
		text := "a" + strings.Repeat(c[1], 1<<19/len(c[1])) + strings.Repeat(c[2], 1<<19/len(c[2]))
		// Most of this is the ids, each copy as they grow included.
		if used := allocated(func() { encode(all[c[0]], text) }); used > 32*len(text) {
			t.Errorf("%s, 1 MiB of %+q: allocated %d bytes", c[0], c[1], used)
		}
	}
}
