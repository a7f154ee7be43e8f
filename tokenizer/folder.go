package tokenizer

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"github.com/weft/weft/internal/jsonfile"
)

// maxConfigSize bounds the settings files. Gemma 3's, the largest known, is 1.2 MB.
const maxConfigSize = 4 << 20

// FromFS loads the tokenizer of the Hugging Face model at the root of fsys,
// from the first of these that is there: tokenizer.json; vocab.json with
// merges.txt; tokenizer.model; vocab.txt. It takes settings from tokenizer_config.json,
// special_tokens_map.json and added_tokens.json where they exist.
func FromFS(fsys fs.FS) (*Tokenizer, error) {
	t := newTokenizer()
	var c config
	for _, format := range []struct {
		file string
		load func(data []byte, c *config) error
	}{
		{"tokenizer.json", t.loadTokenizerJSON},
		{"vocab.json", func(data []byte, c *config) error { return t.loadVocabAndMerges(fsys, data, c) }},
		{"tokenizer.model", t.loadSentencePiece},
		{"vocab.txt", t.loadWordList},
	} {
		data, err := jsonfile.Read(fsys, format.file)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err == nil {
			err = c.read(fsys)
		}
		if err != nil {
			return nil, err
		}
		if err = format.load(data, &c); err == nil {
			err = t.configure(&c)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", format.file, err)
		}
		return t, nil
	}
	return nil, fmt.Errorf("%w: found no tokenizer.json, vocab.json, tokenizer.model or vocab.txt", ErrNotFound)
}

// config is tokenizer_config.json, filled out from the older files beside it.
type config struct {
	Class          string               `json:"tokenizer_class"`
	AddBOS         *bool                `json:"add_bos_token"`
	AddEOS         *bool                `json:"add_eos_token"`
	AddPrefixSpace *bool                `json:"add_prefix_space"`
	Legacy         *bool                `json:"legacy"`
	Added          map[int32]addedToken `json:"added_tokens_decoder"`

	// For vocab.txt.
	Lowercase     *bool `json:"do_lower_case"`
	StripAccents  *bool `json:"strip_accents"`
	PadIdeographs *bool `json:"tokenize_chinese_chars"`

	special, oldSpecial specialTokens // from tokenizer_config.json and special_tokens_map.json
	oldAdded            map[string]int32
	model               struct {
		Type string `json:"model_type"`
		BOS  any    `json:"bos_token_id"`
		EOS  any    `json:"eos_token_id"`
	}
}

// class returns the name of the tokenizer's class in transformers, or "".
func (c *config) class() string {
	if c.Class == "" && strings.HasPrefix(c.model.Type, "qwen") {
		return "Qwen2Tokenizer"
	}
	if c.Class == "" {
		return map[string]string{"bert": "BertTokenizer", "mpnet": "MPNetTokenizer"}[c.model.Type]
	}
	return strings.TrimSuffix(c.Class, "Fast")
}

func (c *config) read(fsys fs.FS) error {
	for _, file := range []struct {
		name string
		into any
	}{
		{"special_tokens_map.json", &c.oldSpecial}, {"tokenizer_config.json", c}, {"tokenizer_config.json", &c.special},
		{"added_tokens.json", &c.oldAdded}, {"config.json", &c.model},
	} {
		data, err := jsonfile.Read(fsys, file.name)
		switch {
		case errors.Is(err, fs.ErrNotExist):
			continue
		case err != nil:
			return err
		case len(data) > maxConfigSize:
			err = overLimit("bytes", len(data), maxConfigSize)
		default:
			err = jsonfile.Decode(data, file.into)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", file.name, err)
		}
	}
	return nil
}

// configure applies the settings that all formats share, and finishes.
func (t *Tokenizer) configure(c *config) error {
	t.readNames(c)
	if err := t.addConfigured(c); err != nil {
		return err
	}
	var err error
	if t.bos, err = t.named("bos_token", t.bos, c.model.BOS); err != nil {
		return err
	}
	if t.eos, err = t.named("eos_token", t.eos, c.model.EOS); err != nil {
		return err
	}
	t.wrap(orElse(c.AddBOS, false), orElse(c.AddEOS, false))
	return t.finish()
}

// wrap sets what EncodeOptions.AddSpecial adds.
func (t *Tokenizer) wrap(addBOS, addEOS bool) {
	if addBOS && t.bos != none {
		t.prefix = []int32{t.bos}
	}
	if addEOS && t.eos != none {
		t.suffix = []int32{t.eos}
	}
}

// addConfigured adds the tokens that only the settings list as added or special.
func (t *Tokenizer) addConfigured(c *config) error {
	special := slices.Concat(c.special.unnamed, c.oldSpecial.unnamed)
	for _, token := range t.names {
		special = append(special, tokenName(token))
	}
	if n := max(len(c.Added), len(c.oldAdded)); n > maxAdded {
		return overLimit("added tokens", n, maxAdded)
	}
	listed := map[int32]addedToken{}
	for content, id := range c.oldAdded {
		listed[id] = addedToken{Content: content}
	}
	maps.Copy(listed, c.Added)
	ids := map[string]int32{}
	for id, a := range listed {
		ids[a.Content] = id
	}
	for _, name := range special {
		id, ok := ids[string(name)]
		if !ok {
			id = t.lookup(string(name))
		}
		// A plain character named as the padding token is still text.
		if a, isListed := listed[id]; id != none && (isListed || len(name) > 2) {
			a.Content, a.Special = string(name), true
			listed[id] = a
		}
	}
	for _, id := range slices.Sorted(maps.Keys(listed)) {
		a := listed[id]
		if a.ID = id; t.has(id) && (t.kinds[id] != kindNormal || t.tokens[id] != a.Content) {
			continue // the tokenizer's own file has the last word
		}
		if err := t.add(a); err != nil {
			return err
		}
	}
	return nil
}

// named resolves BOS or EOS: by name, else as the tokenizer's own file gave
// it, else by the id in config.json.
func (t *Tokenizer) named(setting string, own int32, configured any) (int32, error) {
	if name := t.names[setting]; name != "" {
		id := t.lookup(name)
		if id == none {
			return none, fmt.Errorf("the settings give %.40q as %s, but it is not in the vocabulary", name, setting)
		}
		return id, nil
	}
	if id, ok := configured.(float64); ok && own == none && t.has(int32(id)) && t.kinds[int32(id)].reserved() {
		return int32(id), nil
	}
	return own, nil
}

// loadVocabAndMerges loads GPT-2's format, which leaves the pre-tokenizer to
// the name of the tokenizer's class or, failing that, of the model's type.
func (t *Tokenizer) loadVocabAndMerges(fsys fs.FS, data []byte, c *config) error {
	c.Class = cmp.Or(c.class(), "GPT2Tokenizer")
	family, ok := map[string]string{"GPT2Tokenizer": "gpt-2", "Qwen2Tokenizer": "qwen2", "Qwen3_5Tokenizer": "qwen35"}[c.Class]
	if !ok {
		return unsupported("without tokenizer.json, tokenizer_class", c.Class, "GPT2Tokenizer, Qwen2Tokenizer, Qwen3_5Tokenizer")
	}
	if strings.HasPrefix(c.model.Type, "qwen3_5") { // the published files name the older class
		family = "qwen35"
	}
	if orElse(c.AddPrefixSpace, false) {
		t.splitters = append(t.splitters, rewriter(leadingSpace))
	}
	if err := t.useFamily(families[family]); err != nil {
		return err
	}
	data, err := jsonfile.Clean(data)
	if err != nil {
		return err
	}
	s := &scanner{data: data}
	vocab := s.section()
	if err := s.end(); err != nil {
		return err
	}
	if err := t.readVocab(vocab); err != nil {
		return err
	}
	if err := t.readMergesText(fsys); err != nil {
		return fmt.Errorf("merges.txt: %w", err)
	}
	return nil
}

func (t *Tokenizer) readMergesText(fsys fs.FS) error {
	data, err := jsonfile.Read(fsys, "merges.txt")
	if err != nil {
		return err
	}
	if data, err = jsonfile.UTF8(data); err != nil {
		return err
	}
	if err := jsonfile.Impostor(data); err != nil {
		return err
	}
	if t.bpe.merges, err = newPairTable(bytes.Count(data, []byte("\n")) + 1); err != nil {
		return err
	}
	var joined []byte
	rank := 0
	for line := range bytes.Lines(data) {
		if line = bytes.TrimRight(line, "\r\n"); len(line) == 0 || rank == 0 && bytes.HasPrefix(line, []byte("#version")) {
			continue
		}
		if err := t.addMergeLine(rank, line, &joined); err != nil {
			return err
		}
		rank++
	}
	return nil
}
