package tokenizer

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"

	"github.com/weft/weft/internal/jsonfile"
)

// tokenizerFile is tokenizer.json.
type tokenizerFile struct {
	normalizer, preTokenizer, postProcessor, decoder *step
	added, vocab, merges                             section

	padding struct {
		Token string `json:"pad_token"`
	}
	modelType, unknown, subwordPrefix, wordSuffix string
	unknownID                                     int32
	longestWord                                   int
	byteFallback, fuseUnknown, ignoreMerges       bool
}

// A largeSetting may have more bytes than maxSettingSize.
type largeSetting struct {
	into  any
	limit int
}

func parseTokenizerFile(data []byte) (*tokenizerFile, error) {
	data, err := jsonfile.Clean(data)
	if err != nil {
		return nil, err
	}
	f, s := &tokenizerFile{unknownID: none, longestWord: bertLongestWord}, &scanner{data: data}
	var settingErr error
	members := func(fields map[string]any) func([]byte) {
		return func(key []byte) {
			switch field := fields[string(key)].(type) {
			case nil:
				s.skip()
			case *section:
				*field = s.section()
			case func([]byte):
				s.object(field)
			case largeSetting:
				settingErr = cmp.Or(settingErr, s.section().decode(key, field.limit, field.into))
			default:
				settingErr = cmp.Or(settingErr, s.section().decode(key, maxSettingSize, field))
			}
		}
	}
	s.object(members(map[string]any{
		"added_tokens": &f.added, "normalizer": largeSetting{into: &f.normalizer, limit: maxNormalizerSize}, "pre_tokenizer": &f.preTokenizer,
		"post_processor": &f.postProcessor, "decoder": &f.decoder, "padding": &f.padding,
		"model": members(map[string]any{
			"type": &f.modelType, "vocab": &f.vocab, "merges": &f.merges, "unk_token": &f.unknown,
			"continuing_subword_prefix": &f.subwordPrefix, "end_of_word_suffix": &f.wordSuffix,
			"byte_fallback": &f.byteFallback, "fuse_unk": &f.fuseUnknown, "ignore_merges": &f.ignoreMerges,
			"unk_id": &f.unknownID, "max_input_chars_per_word": &f.longestWord,
		}),
	}))
	if err := s.end(); err != nil {
		return nil, err
	}
	// The kind of model comes first: the other kinds have settings that ours cannot.
	return f, cmp.Or(f.checkModel(), settingErr)
}

func (f *tokenizerFile) checkModel() error {
	if f.modelType == "" { // older files leave it to the fields
		switch {
		case len(f.vocab.data) == 0:
			return errors.New(`there is no "model" with a "vocab"`)
		case f.merges.data != nil:
			f.modelType = "BPE"
		case f.vocab.data[0] == '[':
			f.modelType = "Unigram"
		case f.subwordPrefix != "":
			f.modelType = "WordPiece"
		default:
			f.modelType = "WordLevel"
		}
	}
	if modelReaders[f.modelType] == nil {
		return unsupported("tokenizer model", f.modelType, sortedKeys(modelReaders))
	}
	if f.modelType == "BPE" && (f.subwordPrefix != "" || f.wordSuffix != "") {
		return errors.New("BPE with continuing_subword_prefix or end_of_word_suffix is not supported")
	}
	return nil
}

func unsupported(what, name, supported string) error {
	return fmt.Errorf("%s %.60q is not supported (supported: %s)", what, name, supported)
}

func (t *Tokenizer) loadTokenizerJSON(data []byte, c *config) error {
	f, err := parseTokenizerFile(data)
	if err != nil {
		return err
	}
	if err := t.readSteps(f, c); err != nil {
		return err
	}
	if t.byteLevel && f.modelType != "BPE" {
		return fmt.Errorf("%s with a ByteLevel step is not supported", f.modelType)
	}
	if err := modelReaders[f.modelType](t, f); err != nil {
		return err
	}
	if err := t.readAdded(f.added); err != nil {
		return err
	}
	t.byteFallback = f.byteFallback
	if f.padding.Token != "" {
		t.name("pad_token", t.lookup(f.padding.Token))
	}
	if f.unknown != "" {
		t.unknown = t.lookup(f.unknown)
	}
	return nil
}

var modelReaders = map[string]func(*Tokenizer, *tokenizerFile) error{
	"BPE": (*Tokenizer).readBPE, "Unigram": (*Tokenizer).readUnigram, "WordPiece": (*Tokenizer).readWordPiece,
}

func (t *Tokenizer) readBPE(f *tokenizerFile) error {
	t.bpe.fuseUnknown, t.bpe.wholeWords = f.fuseUnknown, f.ignoreMerges
	if err := t.readVocab(f.vocab); err != nil {
		return err
	}
	return t.readMerges(f.merges)
}

func (t *Tokenizer) readWordPiece(f *tokenizerFile) error {
	if err := t.readVocab(f.vocab); err != nil {
		return err
	}
	t.model = &wordPiece{tokens: len(t.tokens), prefix: f.subwordPrefix, longestWord: f.longestWord}
	if t.joiner == nil {
		t.useJoiner(f.subwordPrefix, false)
	}
	return nil
}

// readUnigram reads a list of [token, score], whose places are the ids.
func (t *Tokenizer) readUnigram(f *tokenizerFile) (err error) {
	if t.vocab, err = newVocab(f.vocab.length); err != nil {
		return err
	}
	scores := make([]float64, 0, f.vocab.length)
	s := &scanner{data: f.vocab.data}
	s.array(func() {
		s.expect('[')
		s.fail(t.put(len(scores), string(s.text()), kindNormal))
		s.expect(',')
		scores = append(scores, s.score())
		s.expect(']')
	})
	if s.err != nil {
		return fmt.Errorf("vocab: %w", s.err)
	}
	if t.has(f.unknownID) {
		t.unknown = f.unknownID
	}
	t.model = &unigram{scores: scores}
	return nil
}

func (t *Tokenizer) readVocab(vocab section) (err error) {
	if t.vocab, err = newVocab(vocab.length); err != nil {
		return err
	}
	s := &scanner{data: vocab.data}
	s.object(func(token []byte) {
		id := s.integer()
		if t.has(int32(id)) && t.tokens[int32(id)] != string(token) {
			s.fail(fmt.Errorf("tokens %.40q and %.40q both have id %d", t.tokens[int32(id)], token, id))
		}
		s.fail(t.put(id, string(token), kindNormal))
	})
	if s.err != nil {
		return fmt.Errorf("vocab: %w", s.err)
	}
	return nil
}

func (t *Tokenizer) readMerges(merges section) (err error) {
	if t.bpe.merges, err = newPairTable(merges.length); err != nil || merges.length == 0 {
		return err
	}
	s := &scanner{data: merges.data}
	var joined []byte
	rank := 0
	s.array(func() {
		if s.accept('[') {
			left := s.text()
			s.expect(',')
			right := s.text()
			s.expect(']')
			s.fail(t.bpe.addMerge(&t.vocab, rank, left, right, &joined))
		} else {
			s.fail(t.addMergeLine(rank, s.text(), &joined))
		}
		rank++
	})
	return s.err
}

// addMergeLine adds a merge written as "left right".
func (t *Tokenizer) addMergeLine(rank int, line []byte, joined *[]byte) error {
	left, right, ok := bytes.Cut(line, []byte(" "))
	if !ok || len(line) > 2*maxTokenBytes {
		return fmt.Errorf("merge %d, %.40q, is not two tokens with a space between them", rank, line)
	}
	return t.bpe.addMerge(&t.vocab, rank, left, right, joined)
}

func (t *Tokenizer) readAdded(added section) error {
	if added.length > maxAdded {
		return overLimit("added tokens", added.length, maxAdded)
	}
	if added.length == 0 {
		return nil
	}
	s := &scanner{data: added.data}
	s.array(func() {
		a := addedToken{ID: none}
		s.fail(s.section().decode([]byte("added_tokens"), maxSettingSize, &a))
		s.fail(t.add(a))
	})
	return s.err
}
