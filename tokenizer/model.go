package tokenizer

// A model turns the words that the splitters leave into tokens: a bpe, a
// wordPiece or a unigram.
type model interface {
	// index builds its search tables, once the vocabulary is whole.
	index(v *vocab) error
	// wordFloor is the floor of what the splitters hand to it.
	wordFloor() floor
	// forText returns what encodes the words of one text of that size.
	forText(size int) wordEncoder
}

// A wordEncoder is always given all of its text's ids so far.
type wordEncoder interface {
	// appendWord reports false, and may stop, once there must be more than limit ids.
	appendWord(ids []int32, word string, limit int) (_ []int32, fits bool)
}
