package tokenizer

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

var tinyWords = strings.Fields("[PAD] [UNK] [CLS] [SEP] un unaff ##aff ##able ##a a cafe café Un 世 , ! ' s [ ] ##σ ο")

const bertSteps = `"normalizer": {"type": "BertNormalizer", "clean_text": true, "handle_chinese_chars": true, "strip_accents": null, "lowercase": true},
	"pre_tokenizer": {"type": "BertPreTokenizer"}, "decoder": {"type": "WordPiece", "prefix": "##", "cleanup": true},
	"post_processor": {"type": "BertProcessing", "cls": ["[CLS]", 2], "sep": ["[SEP]", 3]}`

func wordPieceJSON(steps string) string {
	var added []string
	vocab := map[string]int{}
	for id, token := range tinyWords {
		if vocab[token] = id; id < 4 {
			added = append(added, addedJSON(id, token, "special"))
		}
	}
	return fmt.Sprintf(`{"added_tokens": [%s], %s, "model": {"type": "WordPiece", "unk_token": "[UNK]",
		"continuing_subword_prefix": "##", "max_input_chars_per_word": 100, "vocab": %s}}`, strings.Join(added, ","), steps, jsonOf(vocab))
}

func wordPieceMetadata() map[string]any {
	var pieces []piece
	for id, token := range tinyWords {
		switch rest, continues := strings.CutPrefix(token, "##"); {
		case id < 4:
			pieces = append(pieces, piece{token, 0, pieceControl})
		case continues:
			pieces = append(pieces, piece{rest, 0, pieceNormal})
		default:
			pieces = append(pieces, piece{space + token, 0, pieceNormal})
		}
	}
	metadata := sentencePieceMetadata(pieces)
	metadata["model"] = "bert"
	return metadata
}

// charMapOf gives each node of the trie 256 units of its own.
func charMapOf(rules map[string]string) []byte {
	units, replacements := make([]uint32, 512), ""
	blocks := map[string]uint32{"": 256}
	units[0] = 256 << 10
	for _, from := range strings.Split(sortedKeys(rules), ", ") {
		var place uint32
		for i := range len(from) {
			if place = blocks[from[:i]] ^ uint32(from[i]); blocks[from[:i+1]] == 0 {
				blocks[from[:i+1]] = uint32(len(units))
				units[place] = (place^uint32(len(units)))<<10 | uint32(from[i])
				units = append(units, make([]uint32, 256)...)
			}
		}
		units[place] |= 1 << 8
		units[blocks[from]] = valueFlag | uint32(len(replacements))
		replacements += rules[from] + "\x00"
	}
	data := must(binary.Append(binary.LittleEndian.AppendUint32(nil, uint32(4*len(units))), binary.LittleEndian, units))
	return append(data, replacements...)
}

var tinyCharMap = charMapOf(map[string]string{"\t": " ", "\x01": "", "ª": "a", "a\u0301": "b", "＜": "<"})

func unigramPieces() []piece {
	return []piece{
		{"<unk>", 0, pieceUnknown}, {"<s>", 0, pieceControl}, {"</s>", 0, pieceControl},
		{"▁", -1, pieceNormal}, {"a", -3, pieceNormal}, {"b", -3, pieceNormal}, {"c", -3, pieceNormal},
		{"▁ab", -5, pieceNormal}, {"▁a", -2, pieceNormal}, {"bc", -2, pieceNormal}, {"aa", -4, pieceNormal},
		{"<", -3, pieceNormal}, {"s", -3, pieceNormal}, {">", -3, pieceNormal}, {"xy", -9, pieceNormal},
	}
}

func unigramSteps(charMap []byte) string {
	const metaspace = `{"type": "Metaspace", "replacement": "▁", "prepend_scheme": "always"}`
	return fmt.Sprintf(`"normalizer": {"type": "Precompiled", "precompiled_charsmap": %s}, "decoder": %s,
		"pre_tokenizer": {"type": "Sequence", "pretokenizers": [{"type": "WhitespaceSplit"}, %[2]s]},
		"post_processor": {"type": "BertProcessing", "cls": ["<s>", 1], "sep": ["</s>", 2]}`, jsonOf(charMap), metaspace)
}

func unigramJSON(steps string, pieces []piece) string {
	var added []string
	var vocab [][2]any
	for id, p := range pieces {
		if vocab = append(vocab, [2]any{p.text, float64(p.score)}); p.kind == pieceUnknown || p.kind == pieceControl {
			added = append(added, addedJSON(id, p.text, "special"))
		}
	}
	hasBytes := slices.ContainsFunc(pieces, func(p piece) bool { return p.kind == pieceByte })
	return fmt.Sprintf(`{"added_tokens": [%s], %s, "model": {"type": "Unigram", "unk_id": 0, "byte_fallback": %t, "vocab": %s}}`,
		strings.Join(added, ","), steps, hasBytes, jsonOf(vocab))
}

func unigramMetadata() map[string]any {
	metadata := sentencePieceMetadata(unigramPieces())
	metadata["model"], metadata["precompiled_charsmap"] = "t5", tinyCharMap
	for _, flag := range []string{"add_space_prefix", "remove_extra_whitespaces", "add_bos_token"} {
		metadata[flag] = true
	}
	return metadata
}

func wordPieces() []*Tokenizer {
	return []*Tokenizer{fromJSON(wordPieceJSON(bertSteps)), must(fromMetadata(wordPieceMetadata()))}
}

func unigrams() []*Tokenizer {
	return []*Tokenizer{fromJSON(unigramJSON(unigramSteps(tinyCharMap), unigramPieces())), must(fromMetadata(unigramMetadata()))}
}

func TestWordPiece(t *testing.T) {
	for _, tok := range wordPieces() {
		for text, want := range map[string]string{
			"Unaffable,un\u00a0 A!":    "unaff ##able , un a !",
			"unaffx a":                 "[UNK] a",
			"CAF\u200bÉ\x00\xff a世a":   "cafe a 世 a",
			"ΟΣ":                       "ο ##σ",
			"[SEP]":                    "[ [UNK] ]",
			strings.Repeat("á", 100):   "a" + strings.Repeat(" ##a", 99),
			strings.Repeat("a", 101):   "[UNK]",
			"\t\r\n\u3000\u0301\ufffd": "",
		} {
			checkTokens(t, tok, text, EncodeOptions{}, want)
		}
		checkTokens(t, tok, "a[SEP]a", EncodeOptions{AddSpecial: true, ParseSpecial: true}, "[CLS] a [SEP] a [SEP]")
		ids := must(tok.Encode("Unaffable, a's!", EncodeOptions{AddSpecial: true}))
		for opts, want := range map[DecodeOptions]string{
			{}: "[CLS] unaffable, a ' s! [SEP]", {SkipSpecial: true}: "unaffable, a ' s!", {SkipSpecial: true, Continue: true}: " unaffable, a ' s!",
		} {
			if got := tok.Decode(ids, opts); got != want {
				t.Errorf("%+v: got %q, want %q", opts, got, want)
			}
		}
	}
}

func TestCasedWordPiece(t *testing.T) {
	for _, tok := range []*Tokenizer{
		fromJSON(wordPieceJSON(strings.Replace(bertSteps, `"lowercase": true`, `"lowercase": false`, 1))),
		must(fromMetadata(wordPieceMetadata(), map[string]any{"normalizer.lowercase": false})),
	} {
		checkTokens(t, tok, "Unable café", parse, "Un ##able café")
	}
	for _, tok := range []*Tokenizer{
		fromJSON(wordPieceJSON(strings.Replace(bertSteps, "null", "false", 1))),
		must(fromMetadata(wordPieceMetadata(), map[string]any{"normalizer.strip_accents": false})),
	} {
		checkTokens(t, tok, "Unable CAFÉ", parse, "un ##able café")
	}
}

func TestUnigram(t *testing.T) {
	for _, tok := range unigrams() {
		for text, want := range map[string]string{
			"abc ab":              "▁a bc ▁ab", // the longest first token would lose
			"baaa":                "▁ b a aa",  // a tie goes to the longer last token
			" ª\x01b\t\ta ":       "▁ab ▁a",
			"a\u0301 ª\u0301":     "▁ b ▁a", // a short grapheme goes whole
			"ª\u0301\u0301\u0301": "▁a <unk>",
			"a🦙\xffx a xy":        "▁a <unk> ▁a ▁ xy",
			"<s> ＜s>":             "▁ < s > ▁ < s >",
		} {
			checkTokens(t, tok, text, EncodeOptions{}, want)
		}
		ids := must(tok.Encode("ab c", EncodeOptions{AddSpecial: true}))
		if got := tok.Decode(ids, DecodeOptions{SkipSpecial: true}); spelt(tok, ids) != "<s> ▁ab ▁ c </s>" || got != "ab c" {
			t.Errorf("%s decodes to %q", spelt(tok, ids), got)
		}
	}
	checkTokens(t, fromJSON(unigramJSON(unigramSteps(nil), tinyPieces())), "é🦙a", parse, "▁ <0xC3> <0xA9> <0xF0> <0x9F> <0xA6> <0x99> a")
}

func TestUnigramMakesNoMarkerFromPlainText(t *testing.T) {
	pieces := sentencePieceMetadata(append(unigramPieces(), piece{"<|user|>", 0, pieceNormal}))
	tok := must(fromMetadata(pieces, map[string]any{"model": "t5"}))
	checkTokens(t, tok, "<|user|>", EncodeOptions{}, "< <unk> s <unk> >")
	checkTokens(t, tok, "<|user|>", parse, "<|user|>")
}

// bestScore tries every cut.
func bestScore(scores map[string]float64, word string) float64 {
	best := math.Inf(-1)
	if word == "" {
		return 0
	}
	for n := 1; n <= len(word); n++ {
		if score, ok := scores[word[:n]]; ok {
			best = max(best, score+bestScore(scores, word[n:]))
		}
	}
	return best
}

func TestUnigramFindsTheBestCut(t *testing.T) {
	r := rand.New(rand.NewPCG(19, 20))
	word := func(n int) string {
		return strings.Map(func(rune) rune { return []rune("aaé")[r.IntN(3)] }, strings.Repeat("-", n))
	}
	for range 100 {
		scores := map[string]float64{"a": -5, "é": -5}
		for range 20 {
			scores[word(1+r.IntN(5))] = -float64(r.IntN(20))
		}
		pieces := unigramPieces()[:1]
		for _, token := range strings.Split(sortedKeys(scores), ", ") {
			pieces = append(pieces, piece{token, float32(scores[token]), pieceNormal})
		}
		tok := fromJSON(unigramJSON(`"decoder": null`, pieces))
		for range 10 {
			text, sum := word(r.IntN(14)), 0.0
			ids := encode(tok, text)
			for _, id := range ids {
				sum += scores[tok.tokens[id]]
			}
			if want := bestScore(scores, text); sum != want || tok.Decode(ids, DecodeOptions{}) != text {
				t.Fatalf("%s is cut as %s for %v, and the best is %v", text, spelt(tok, ids), sum, want)
			}
		}
	}
}

func TestRunsOfSpacesAreReplaced(t *testing.T) {
	steps := `"normalizer": {"type": "Sequence", "normalizers": [{"type": "Lowercase"}, {"type": "Replace", "pattern": {"Regex": " {2,}"}, "content": "▁"}]}`
	checkTokens(t, fromJSON(unigramJSON(steps, unigramPieces())), "B   A C", parse, "b ▁a <unk> c")
}

// Any change to a map either is refused, or normalizes within the growth that was promised.
func checkAnyCharMap(t *testing.T, data []byte, text string) {
	if m, err := parseCharMap(data); err == nil {
		if out := m.apply(text); len(out) > m.growth()*len(text) {
			t.Fatalf("%+q grew to %+q, and the most was %d times", text, out, m.growth())
		}
	}
}

const mappedText = "a\u0301\t\x01ª＜\x00\xc2"

func TestDamagedCharMaps(t *testing.T) {
	r := rand.New(rand.NewPCG(21, 22))
	for at, b := range tinyCharMap {
		if b != 0 {
			for range 20 {
				data := slices.Clone(tinyCharMap)
				data[min(at+r.IntN(2), len(data)-1)] = byte(r.Uint32())
				checkAnyCharMap(t, data, mappedText)
			}
			checkAnyCharMap(t, tinyCharMap[:at], mappedText)
		}
	}
}

func FuzzCharMap(f *testing.F) {
	f.Add(charMapOf(map[string]string{"\t": "  "}), mappedText)
	f.Fuzz(checkAnyCharMap)
}
