package tokenizer

import (
	"bytes"
	"cmp"
	"errors"
	"unicode"

	"github.com/weft/weft/internal/jsonfile"
)

// loadWordList loads BERT's vocab.txt, which has a token on each line and
// leaves the rules to the settings.
func (t *Tokenizer) loadWordList(data []byte, c *config) error {
	c.Class = cmp.Or(c.class(), "BertTokenizer")
	form, ok := map[string]func(start, end []int32) pairForm{"BertTokenizer": bertPair, "MPNetTokenizer": robertaPair}[c.Class]
	if !ok {
		return unsupported("without tokenizer.json, tokenizer_class", c.Class, "BertTokenizer, MPNetTokenizer")
	}
	if err := t.readWordList(data); err != nil {
		return err
	}
	lowercase := orElse(c.Lowercase, true)
	t.useBERTRules(bertRules{
		clean: true, padIdeographs: orElse(c.PadIdeographs, true),
		stripAccents: orElse(c.StripAccents, lowercase), lowercase: lowercase,
	})
	t.splitters = bertSplitters
	t.useJoiner(bertPrefix, true)
	t.model = &wordPiece{tokens: len(t.tokens), prefix: bertPrefix, longestWord: bertLongestWord}

	t.readNames(c)
	t.unknown = t.lookup(t.names["unk_token"])
	first, last := t.lookup(t.names["cls_token"]), t.lookup(t.names["sep_token"])
	if first == none || last == none {
		return errors.New("it lacks the tokens for the start and the end of a text, such as [CLS] and [SEP]")
	}
	t.prefix, t.suffix = []int32{first}, []int32{last}
	t.pair = form(t.prefix, t.suffix)
	c.AddBOS, c.AddEOS = nil, nil
	return nil
}

func (t *Tokenizer) readWordList(data []byte) error {
	data, err := jsonfile.UTF8(data)
	if err != nil {
		return err
	}
	if err := jsonfile.Impostor(data); err != nil {
		return err
	}
	if t.vocab, err = newVocab(bytes.Count(data, []byte("\n"))); err != nil {
		return err
	}
	for line := range bytes.Lines(data) {
		if err := t.put(len(t.tokens), string(bytes.TrimRightFunc(line, unicode.IsSpace)), kindNormal); err != nil {
			return err
		}
	}
	return nil
}
