package tokenizer

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// A step is a normalizer, pre-tokenizer, post-processor or decoder of tokenizer.json.
type step struct {
	Type string `json:"type"`

	Normalizers   []*step `json:"normalizers"`
	PreTokenizers []*step `json:"pretokenizers"`
	Processors    []*step `json:"processors"`
	Decoders      []*step `json:"decoders"`

	Pattern          struct{ String, Regex string } `json:"pattern"`
	Content          string                         `json:"content"`
	Prepend          string                         `json:"prepend"`
	StripLeft        bool                           `json:"strip_left"`
	StripRight       bool                           `json:"strip_right"`
	Behavior         string                         `json:"behavior"`
	Invert           bool                           `json:"invert"`
	IndividualDigits bool                           `json:"individual_digits"`
	AddPrefixSpace   *bool                          `json:"add_prefix_space"`
	UseRegex         *bool                          `json:"use_regex"`
	Replacement      string                         `json:"replacement"`
	PrependScheme    string                         `json:"prepend_scheme"`
	Split            *bool                          `json:"split"`
	Start            int                            `json:"start"`

	CleanText          bool   `json:"clean_text"`
	HandleChineseChars bool   `json:"handle_chinese_chars"`
	StripAccents       *bool  `json:"strip_accents"`
	Lowercase          bool   `json:"lowercase"`
	CharMap            []byte `json:"precompiled_charsmap"`
	Prefix             string `json:"prefix"`
	Cleanup            bool   `json:"cleanup"`

	Single        []templateItem                   `json:"single"`
	Pair          []templateItem                   `json:"pair"`
	SpecialTokens map[string]struct{ IDs []int32 } `json:"special_tokens"`
	CLS           [2]any                           `json:"cls"`
	SEP           [2]any                           `json:"sep"`
}

// A templateItem is a part of a TemplateProcessing: a special token by its name, or the text "A" or "B".
type templateItem struct {
	SpecialToken, Sequence *struct {
		ID   string
		Type int32 `json:"type_id"`
	}
}

// flatten lists the steps with every Sequence opened.
func (s *step) flatten() []*step {
	if s == nil {
		return nil
	}
	if s.Type != "Sequence" {
		return []*step{s}
	}
	var out []*step
	for _, inner := range slices.Concat(s.Normalizers, s.PreTokenizers, s.Processors, s.Decoders) {
		out = append(out, inner.flatten()...)
	}
	return out
}

func orElse(b *bool, otherwise bool) bool {
	if b == nil {
		return otherwise
	}
	return *b
}

func (t *Tokenizer) readSteps(f *tokenizerFile, c *config) error {
	normalizers, splitters := f.normalizer.flatten(), f.preTokenizer.flatten()
	if n := max(len(normalizers), len(splitters)); n > maxSteps {
		return overLimit("normalizer or pre-tokenizer steps", n, maxSteps)
	}
	if len(splitters) == 0 && isLegacyPrefix(normalizers) && !orElse(c.Legacy, true) && c.model.Type != "phi3" {
		// Many files kept the old normalizer when their settings turned it off. Phi-3's did too, but there transformers follows it.
		normalizers, t.splitters = nil, []splitter{metaspace("first")}
	}
	growth := 1
	for _, s := range normalizers {
		factor, err := t.addNormalizer(s)
		if err != nil {
			return err
		}
		if growth *= factor; growth > maxGrowth {
			return fmt.Errorf("the normalizers could make a text more than %d times longer", maxGrowth)
		}
	}
	for i, s := range splitters {
		if err := t.addSplitter(s, i == len(splitters)-1); err != nil {
			return err
		}
	}
	for _, s := range f.postProcessor.flatten() {
		if err := t.addPostProcessor(s, c); err != nil {
			return err
		}
	}
	return t.readDecoders(f.decoder.flatten())
}

// isLegacyPrefix recognises the normalizer that puts a space before the text
// and after every special token.
func isLegacyPrefix(s []*step) bool {
	return len(s) == 2 && s[0].Type == "Prepend" && s[0].Prepend == space &&
		s[1].Type == "Replace" && s[1].Pattern.String == " " && s[1].Content == space
}

// addNormalizer returns the most by which the step can multiply a text's length.
func (t *Tokenizer) addNormalizer(s *step) (growth int, err error) {
	var n normalizer
	switch s.Type {
	case "NFC", "NFD":
		n, growth = unicodeForms[s.Type].normalizer(), 3
	case "NFKC", "NFKD":
		n, growth = unicodeForms[s.Type].normalizer(), 11
	case "Prepend":
		n, growth = prepender(s.Prepend), 1+len(s.Prepend)
	case "Strip":
		n, growth = trimmer(s.StripLeft, s.StripRight), 1
	case "Lowercase":
		n, growth = lowercaser, 2
	case "Replace":
		switch {
		case s.Pattern.String != "":
			n, growth = replacer(s.Pattern.String, s.Content), 1+len(s.Content)/len(s.Pattern.String)
		case s.Pattern.Regex == spaceRuns.String():
			n, growth = spaceRunReplacer(s.Content), 1+len(s.Content)/2
		default:
			return 0, fmt.Errorf("normalizer Replace with the regular expression %.60q is not supported", s.Pattern.Regex)
		}
	case "BertNormalizer":
		return t.useBERTRules(bertRules{
			clean: s.CleanText, padIdeographs: s.HandleChineseChars,
			stripAccents: orElse(s.StripAccents, s.Lowercase), lowercase: s.Lowercase,
		}), nil
	case "Precompiled":
		return t.useCharMap(s.CharMap)
	default:
		return 0, unsupported("normalizer", s.Type, "BertNormalizer, Lowercase, NFC, NFD, NFKC, NFKD, Precompiled, Prepend, Replace, Strip")
	}
	t.normalizers = append(t.normalizers, n)
	return growth, nil
}

func (t *Tokenizer) addSplitter(s *step, last bool) error {
	switch s.Type {
	case "ByteLevel":
		return t.addByteLevel(orElse(s.AddPrefixSpace, true), orElse(s.UseRegex, true), last)
	case "Metaspace":
		scheme, err := s.metaspaceScheme()
		t.splitters = append(t.splitters, metaspace(scheme))
		if orElse(s.Split, true) {
			t.splitters = append(t.splitters, pieceSplitter)
		}
		return err
	case "Digits":
		if s.IndividualDigits {
			return t.addSplit(runMatcher(isDigit, false, 1), s)
		}
		return t.addSplit(runMatcher(isDigit, false, maxWordBytes), s)
	case "Punctuation":
		return t.addSplit(punctuationMark, s)
	case "WhitespaceSplit":
		t.splitters = append(t.splitters, whitespaceSplitter)
		return nil
	case "BertPreTokenizer":
		t.splitters = append(t.splitters, bertSplitters...)
		return nil
	case "Split":
		if s.Pattern.String != "" {
			return t.addSplit(literalMatcher(s.Pattern.String), s)
		}
		p, err := compilePattern(s.Pattern.Regex)
		if err != nil {
			return err
		}
		return t.addSplit(p, s)
	}
	return unsupported("pre-tokenizer", s.Type, "BertPreTokenizer, ByteLevel, Digits, Metaspace, Punctuation, Split, WhitespaceSplit")
}

func (t *Tokenizer) addByteLevel(prefixSpace, useRegex, last bool) (err error) {
	if t.byteLevel {
		return errors.New("the pre-tokenizer has ByteLevel twice")
	}
	if prefixSpace {
		t.splitters = append(t.splitters, rewriter(leadingSpace))
	}
	if useRegex {
		err = t.isolate(gpt2Pattern)
	}
	// Text is respelt only when a later step must see it so.
	if t.byteLevel, t.bpe.rawBytes = true, last; !last {
		t.splitters = append(t.splitters, rewriter(spellBytes))
	}
	return err
}

// isolate adds steps that make each match of each pattern a piece.
func (t *Tokenizer) isolate(patterns ...string) error {
	for _, expr := range patterns {
		p, err := compilePattern(expr)
		if err != nil {
			return err
		}
		t.splitters = append(t.splitters, patternSplitter{pattern: p})
	}
	return nil
}

func (t *Tokenizer) addSplit(p pattern, s *step) error {
	b, ok := behaviors[cmp.Or(s.Behavior, "Isolated")]
	if !ok {
		return unsupported("split behavior", s.Behavior, sortedKeys(behaviors))
	}
	t.splitters = append(t.splitters, patternSplitter{p, b, s.Invert})
	return nil
}

func (s *step) metaspaceScheme() (string, error) {
	scheme := cmp.Or(s.PrependScheme, "always")
	switch {
	case s.Replacement != space:
		return "", unsupported("Metaspace replacement", s.Replacement, space)
	case !slices.Contains([]string{"always", "first", "never"}, scheme):
		return "", unsupported("Metaspace prepend_scheme", scheme, "always, first, never")
	case !orElse(s.AddPrefixSpace, true):
		return "never", nil
	}
	return scheme, nil
}

func (t *Tokenizer) addPostProcessor(s *step, c *config) error {
	switch s.Type {
	case "ByteLevel": // it only adjusts offsets
		return nil
	case "RobertaProcessing", "BertProcessing":
		first, okFirst := s.CLS[1].(float64)
		last, okLast := s.SEP[1].(float64)
		if !okFirst || !okLast {
			return fmt.Errorf("post-processor %s lacks the ids of cls and sep", s.Type)
		}
		t.prefix, t.suffix = []int32{int32(first)}, []int32{int32(last)}
		if t.pair = bertPair(t.prefix, t.suffix); s.Type == "RobertaProcessing" {
			t.pair = robertaPair(t.prefix, t.suffix)
		}
	case "TemplateProcessing":
		if err := t.addTemplate(s); err != nil {
			return err
		}
	default:
		return unsupported("post-processor", s.Type, "BertProcessing, ByteLevel, RobertaProcessing, TemplateProcessing")
	}
	c.AddBOS, c.AddEOS = nil, nil // tokenizer.json has the last word
	return nil
}

func (t *Tokenizer) addTemplate(s *step) error {
	var before []int32
	side := &before
	for _, item := range s.Single {
		if item.SpecialToken == nil {
			side = &t.suffix
			continue
		}
		special, ok := s.SpecialTokens[item.SpecialToken.ID]
		if !ok {
			return fmt.Errorf("the post-processor uses %.40q and does not define it", item.SpecialToken.ID)
		}
		*side = append(*side, special.IDs...)
		if n := len(*side) + len(t.prefix); n > maxSteps {
			return overLimit("tokens added by the post-processor", n, maxSteps)
		}
	}
	t.prefix = append(before, t.prefix...)
	t.pair = templatePair(s)
	return nil
}

// readDecoders checks that the file decodes in one of the ways that
// Tokenizer.appendBytes knows.
func (t *Tokenizer) readDecoders(steps []*step) error {
	for _, s := range steps {
		switch {
		case s.Type == "ByteLevel":
			t.byteLevel = true
		case s.Type == "WordPiece":
			t.useJoiner(s.Prefix, s.Cleanup)
		case s.Type == "Metaspace":
			scheme, err := s.metaspaceScheme()
			if err != nil {
				return err
			}
			t.prefixSpace = scheme != "never"
		case s.Type == "Strip" && s.Content == " " && s.Start <= 1:
			t.prefixSpace = s.Start == 1
		case s.Type == "Replace" && s.Pattern.String == space && s.Content == " ":
		case s.Type == "ByteFallback", s.Type == "Fuse":
		default:
			return unsupported("decoder", s.Type, "ByteFallback, ByteLevel, Fuse, Metaspace, Replace of ▁, Strip of one space, WordPiece")
		}
	}
	return nil
}

func sortedKeys[V any](m map[string]V) string {
	return strings.Join(slices.Sorted(maps.Keys(m)), ", ")
}
