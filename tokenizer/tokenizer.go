// Package tokenizer turns text into a language model's token ids and back.
//
// It reads byte-level BPE (GPT-2, Llama 3, Qwen, SmolLM, Tekken, DeepSeek),
// SentencePiece BPE (Llama 2, Mistral, Gemma), WordPiece (BERT, MPNet) and
// Unigram (XLM-RoBERTa, T5) from a Hugging Face model folder or a GGUF file. Any
// other kind is refused by name.
//
// # Limits
//
// A tokenizer is refused if it has more than 1,048,576 tokens, 2,097,152
// merges, 65,536 added tokens or 16 steps in a normalizer or pre-tokenizer, a
// token above 16 KiB or an added token above 1 KiB. WordPiece and Unigram tokens
// may have 1 KiB each, and 16 MiB together.
package tokenizer

import (
	"errors"
	"fmt"
	"slices"
)

const (
	maxTokens      = 1 << 20
	maxMerges      = 1 << 21
	maxAdded       = 1 << 16
	maxTokenBytes  = 16 << 10
	maxAddedBytes  = 1 << 10
	maxSteps       = 16
	maxGrowth      = 64       // how many times longer a normalizer may make a text
	maxSettingSize = 64 << 10 // a section of tokenizer.json other than the token lists
	maxStringSize  = 1 << 20  // a token or merge as JSON writes it
	maxWordBytes   = 1 << 30  // positions within a word are int32

	maxPieceBytes       = 1 << 10 // a token in a trie, which is walked from every character of a text
	maxTrieBytes        = 16 << 20
	maxNormalizerSize   = 512 << 10 // SentencePiece's usual charMap takes 310 KiB as JSON
	maxReplacementBytes = 40        // in a charMap; NFKC's longest has 33
)

// none stands for a token that the vocabulary lacks.
const none int32 = -1

// ErrNotFound is wrapped by the error of [FromFS] and [FromGGUF] when the
// model has no tokenizer at all.
var ErrNotFound = errors.New("the model has no tokenizer")

// A Tokenizer is one model's vocabulary and rules. It is safe for concurrent use.
type Tokenizer struct {
	vocab
	added      []addedToken
	raw        addedSet         // added tokens matched in the text as given
	normalized addedSet         // added tokens matched after the normalizers
	respelt    map[int32]string // the text of those that the normalizers change

	normalizers []normalizer
	splitters   []splitter
	model       model
	bpe         bpe // the model, unless a loader sets another
	floor       floor

	byteLevel   bool        // tokens are spelt in the byte alphabet, not as SentencePiece pieces
	prefixSpace bool        // the first token decodes with a space that the text did not have
	joiner      *wordJoiner // nil unless tokens are spelt as WordPiece's

	bos, eos       int32
	names          map[string]string // see NamedTokens; "" where the settings say that there is none
	stops          []int32
	prefix, suffix []int32  // what EncodeOptions.AddSpecial adds
	pair           pairForm // nil if the files have none: see Tokenizer.pairForm
}

func newTokenizer() *Tokenizer {
	t := &Tokenizer{bos: none, eos: none, respelt: map[int32]string{}, names: map[string]string{}}
	t.model = &t.bpe
	return t
}

// Size returns one more than the highest token id. A model's embedding table
// may have more rows.
func (t *Tokenizer) Size() int { return len(t.tokens) }

// Token returns a token as the vocabulary spells it, such as "Ġthe", "▁the",
// "##ing" or "<0x0A>", and whether there is one with that id. [Tokenizer.Decode]
// gives its text.
func (t *Tokenizer) Token(id int32) (string, bool) {
	if !t.has(id) {
		return "", false
	}
	return t.tokens[id], true
}

// ID is the inverse of [Tokenizer.Token].
func (t *Tokenizer) ID(token string) (int32, bool) {
	id := t.lookup(token)
	return id, id != none
}

// BOS returns the id of the beginning-of-sequence token and whether there is
// one. Not every model that has one starts its input with it.
func (t *Tokenizer) BOS() (int32, bool) { return t.bos, t.bos != none }

// EOS returns the id of the end-of-sequence token and whether there is one.
func (t *Tokenizer) EOS() (int32, bool) { return t.eos, t.eos != none }

// StopIDs returns the tokens that end a model's answer: EOS, a GGUF file's
// end-of-turn and end-of-message ids, and the special tokens with which the
// common chat formats close a turn, such as <|im_end|> and <|eot_id|>.
func (t *Tokenizer) StopIDs() []int32 { return slices.Clone(t.stops) }

// finish checks what a loader filled in and builds the search tables.
func (t *Tokenizer) finish() error {
	if len(t.ids) == 0 {
		return errors.New("the vocabulary is empty")
	}
	for _, id := range slices.Concat(t.prefix, t.suffix, t.pair.specials()) {
		if !t.has(id) {
			return fmt.Errorf("every text is to be given token %d, which is not in the vocabulary", id)
		}
	}
	if err := t.indexAdded(); err != nil {
		return err
	}
	t.name("bos_token", t.bos)
	t.name("eos_token", t.eos)
	t.findStops()
	t.indexBytes()
	if err := t.model.index(&t.vocab); err != nil {
		return err
	}
	t.floor = t.textFloor()
	return nil
}

func overLimit(what string, n, limit int) error {
	return fmt.Errorf("too many %s: %d, and the limit is %d", what, n, limit)
}
