package tokenizer

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/weft/weft/gguf"
)

// FromGGUF loads the tokenizer in a GGUF file's metadata. The result does not
// need f to stay open.
func FromGGUF(f *gguf.File) (*Tokenizer, error) {
	m := &metadata{file: f}
	model := optional(m, f.String, "model", "none")
	if m.err == nil && (model == "none" || model == "no_vocab") {
		return nil, fmt.Errorf("%w: the GGUF file holds no vocabulary", ErrNotFound)
	}
	t := newTokenizer()
	if err := t.loadGGUF(m, model); err != nil {
		return nil, fmt.Errorf("GGUF tokenizer: %w", err)
	}
	return t, nil
}

// metadata reads the keys under ggufPrefix and keeps the first error.
type metadata struct {
	file *gguf.File
	err  error
}

const (
	ggufPrefix = "tokenizer.ggml."
	ggufModels = "bert, gemma4, gpt2, llama, t5"
)

func required[T any](m *metadata, get func(string) (T, error), key string) (value T) {
	if m.err == nil {
		value, m.err = get(ggufPrefix + key)
	}
	return value
}

func optional[T any](m *metadata, get func(string) (T, error), key string, otherwise T) T {
	if !m.file.Has(ggufPrefix + key) {
		return otherwise
	}
	return required(m, get, key)
}

func (t *Tokenizer) loadGGUF(m *metadata, model string) (err error) {
	switch model {
	case "bert":
		err = t.loadGGUFWordPiece(m)
	case "t5":
		err = t.loadGGUFUnigram(m)
	default:
		err = t.loadGGUFBPE(m, model)
	}
	if err = cmp.Or(m.err, err); err != nil {
		return err
	}
	architecture, _ := m.file.String("general.architecture")
	if architecture == "bert" && model != "bert" { // RoBERTa or XLM-RoBERTa, whose files may not say what goes around a text
		t.wrap(optional(m, m.file.Bool, "add_bos_token", true), optional(m, m.file.Bool, "add_eos_token", true))
		t.pair = robertaPair(t.prefix, t.suffix)
	}
	template, _ := m.file.String("tokenizer.chat_template") // whoever renders it reports its faults
	if err := t.restoreMarkers(template); err != nil {
		return err
	}
	if architecture == "phi3" && model == "llama" {
		t.stripAfterMarkers()
	}
	return t.finish()
}

func (t *Tokenizer) loadGGUFBPE(m *metadata, model string) error {
	f := m.file
	addBOS, loadRanks := true, t.readScores
	switch model {
	case "llama":
		t.useSentencePiece(optional(m, f.Bool, "add_space_prefix", true))
	case "gemma4": // spelt as SentencePiece, but with a list of merges
		t.useSentencePiece(optional(m, f.Bool, "add_space_prefix", false))
		loadRanks = t.readGGUFMerges
	case "gpt2":
		family, err := ggufFamily(m)
		if err == nil {
			family.nfc = optional(m, f.Bool, "normalizer.nfc", family.nfc)
			err = t.useFamily(family)
		}
		if err != nil {
			return err
		}
		addBOS, loadRanks = family.addBOS, t.readGGUFMerges
	default:
		return unsupported(ggufPrefix+"model", model, ggufModels)
	}
	if err := t.readGGUFTokens(m, nil); err != nil {
		return err
	}
	if err := loadRanks(m); err != nil {
		return err
	}
	t.readGGUFSpecials(m)
	t.wrap(optional(m, f.Bool, "add_bos_token", addBOS), optional(m, f.Bool, "add_eos_token", false))
	return nil
}

// stripAfterMarkers has the markers of a turn swallow the white space after them. Phi-3's tokenizer.json says so, and GGUF
// cannot. Its template writes a line end after each, which the model has never seen.
func (t *Tokenizer) stripAfterMarkers() {
	for i, a := range t.added {
		t.added[i].RStrip = !slices.Contains([]string{"<unk>", "<s>", "<|endoftext|>"}, a.Content)
	}
}

func ggufFamily(m *metadata) (family, error) {
	name := optional(m, m.file.String, "pre", "")
	f, ok := families[name]
	switch {
	case m.err != nil:
		return f, m.err
	case name == "":
		return f, errors.New(ggufPrefix + "pre is missing, so the way to split words is unknown; convert the model again with a current llama.cpp")
	case !ok:
		return f, unsupported("pre-tokenizer", name, sortedKeys(families))
	}
	return f, nil
}

// readGGUFTokens passes each token through respell, unless that is nil.
func (t *Tokenizer) readGGUFTokens(m *metadata, respell func(token string, pieceType int) string) (err error) {
	tokens := required(m, m.file.Strings, "tokens")
	if t.vocab, err = newVocab(len(tokens)); err != nil {
		return err
	}
	types := optional(m, m.file.Ints, "token_type", nil)
	if m.err != nil {
		return m.err
	}
	if types != nil && len(types) != len(tokens) {
		return fmt.Errorf("there are %d tokens but %d token types", len(tokens), len(types))
	}
	for id, token := range tokens {
		pieceType := pieceNormal
		if types != nil {
			pieceType = types[id]
		}
		if respell != nil {
			token = respell(token, pieceType)
		}
		if err := t.putPiece(token, pieceType, false); err != nil {
			return err
		}
	}
	t.byteFallback = !t.byteLevel
	return nil
}

// scores returns one for each of so many tokens, unless it notes an error.
func (m *metadata) scores(tokens int) []float64 {
	scores := optional(m, m.file.Floats, "scores", make([]float64, tokens))
	if m.err == nil && len(scores) != tokens {
		m.err = fmt.Errorf("there are %d tokens but %d scores", tokens, len(scores))
	}
	return scores
}

func (t *Tokenizer) readScores(m *metadata) error {
	scores := m.scores(len(t.tokens))
	t.bpe.ranks = make([]int32, len(scores))
	for id, score := range scores {
		t.bpe.ranks[id] = scoreRank(float32(score))
	}
	return m.err
}

func (t *Tokenizer) readGGUFMerges(m *metadata) (err error) {
	merges := required(m, m.file.Strings, "merges")
	if t.bpe.merges, err = newPairTable(len(merges)); err != nil {
		return err
	}
	var line, joined []byte
	for rank, merge := range merges {
		line = append(line[:0], merge...)
		if err := t.addMergeLine(rank, line, &joined); err != nil {
			return err
		}
	}
	return m.err
}

// ggufNames pairs transformers' names of special tokens with GGUF's, misspelling and all.
var ggufNames = []struct{ name, key string }{
	{"unk_token", "unknown"}, {"sep_token", "seperator"}, {"pad_token", "padding"}, {"cls_token", "cls"}, {"mask_token", "mask"},
}

func (t *Tokenizer) readGGUFSpecials(m *metadata) {
	special := func(name string, otherwise int32) int32 {
		id := optional(m, m.file.Int, name+"_token_id", int(otherwise))
		switch {
		case id == int(none) || int64(id) == math.MaxUint32:
			return none
		case id < 0 || id >= len(t.tokens):
			m.err = cmp.Or(m.err, fmt.Errorf("%s%s_token_id is %d, but there are %d tokens", ggufPrefix, name, id, len(t.tokens)))
			return none
		}
		// Some converters leave these typed as plain text.
		if token := t.tokens[id]; t.kinds[id] == kindNormal && len(token) > 2 && (token[0] == '<' || tag.FindString(token) == token) {
			m.err = cmp.Or(m.err, t.add(addedToken{ID: int32(id), Content: token, Special: true}))
		} else if t.kinds[id] == kindAdded || t.kinds[id] == kindMarker {
			t.kinds[id] = kindSpecial
		}
		return int32(id)
	}
	if t.byteLevel {
		t.bos, t.eos = special("bos", none), special("eos", none)
		t.unknown = none // a missing byte is dropped, as it is with tokenizer.json
	} else {
		t.bos, t.eos = special("bos", t.lookup("<s>")), special("eos", t.lookup("</s>"))
		t.unknown = special("unknown", t.unknown)
	}
	for _, name := range []string{"eot", "eom"} {
		if id := special(name, none); id != none {
			t.stops = append(t.stops, id)
		}
	}
	t.name("unk_token", t.unknown)
	for _, named := range ggufNames {
		// Only templates use these, so an id that is no token's, which is common, is no fault.
		if id, err := m.file.Int(ggufPrefix + named.key + "_token_id"); err == nil && 0 <= id && id < len(t.tokens) {
			t.name(named.name, special(named.key, none))
		}
	}
}
