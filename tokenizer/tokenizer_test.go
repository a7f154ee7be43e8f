package tokenizer

import (
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"unicode/utf8"
)

const tinyMerges = `["h e", "l l", "he ll", "Ġ hell", "3 3", "< s", "<s >"]`

// byteVocab has the 256 bytes, then what tinyMerges makes, then one word that no merge makes.
func byteVocab() map[string]int {
	vocab := map[string]int{}
	for b, r := range byteLetter {
		vocab[string(r)] = b
	}
	for _, token := range strings.Fields("he ll hell Ġhell 33 <s <s> Ġworld") {
		vocab[token] = len(vocab)
	}
	return vocab
}

func byteLevelJSON(merges, modelExtra, extra string) string {
	added := []string{
		addedJSON(262, "<s>", "special"), addedJSON(270, "<|im_end|>", "special", "normalized"),
		addedJSON(271, "<｜User｜>"), addedJSON(272, "<think>"), addedJSON(273, "<think>é"),
	}
	return `{"added_tokens": [` + strings.Join(added, ",") + `], "decoder": {"type": "ByteLevel"},
		"pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": false}` + extra + `,
		"model": {"type": "BPE", "vocab": ` + jsonOf(byteVocab()) + `, "merges": ` + merges + modelExtra + `}}`
}

func fromJSON(text string) *Tokenizer { return must(FromFS(folder("tokenizer.json", text))) }

// tiny returns a small tokenizer of each kind that keeps every text.
func tiny() map[string]*Tokenizer {
	return map[string]*Tokenizer{
		"byte-level":      fromJSON(byteLevelJSON(tinyMerges, "", "")),
		"tokenizer.json":  fromJSON(tinySentencePieceJSON("legacy")),
		"tokenizer.model": must(FromFS(folder("tokenizer.model", sentencePieceModel(tinyPieces(), true, false)))),
		"GGUF":            must(fromMetadata(sentencePieceMetadata(tinyPieces()))),
	}
}

func checkTokens(t *testing.T, tok *Tokenizer, text string, opts EncodeOptions, want string) {
	t.Helper()
	if got := spelt(tok, must(tok.Encode(text, opts))); got != want {
		t.Errorf("%q with %+v:\n got %s\nwant %s", text, opts, got, want)
	}
}

var parse = EncodeOptions{ParseSpecial: true}

func TestMerges(t *testing.T) {
	const pairs = `[["h", "e"], ["l", "l"], ["he", "ll"], ["Ġ", "hell"], ["3", "3"]]`
	for _, merges := range []string{tinyMerges, pairs} {
		checkTokens(t, fromJSON(byteLevelJSON(merges, "", "")), "hello hell world333", parse, "hell o Ġhell Ġ w o r l d 33 3")
	}
	checkTokens(t, fromJSON(byteLevelJSON(tinyMerges, `, "ignore_merges": true`, "")), "hello world", parse, "hell o Ġworld")
}

func TestLatin1RoundTrips(t *testing.T) {
	for name, tok := range tiny() {
		checkLatin1(t, name, tok)
	}
}

func checkLatin1(t *testing.T, name string, tok *Tokenizer) {
	for r := range rune(0x100) {
		if got := tok.Decode(encode(tok, string(r)), DecodeOptions{}); got != string(r) {
			t.Errorf("%s: %q came back as %q", name, r, got)
		}
	}
}

func TestGemma4FollowsItsMergesAndNotItsScores(t *testing.T) {
	gemma4 := map[string]any{"model": "gemma4", "merges": []string{"▁ ▁", "▁ a"}}
	checkTokens(t, must(fromMetadata(sentencePieceMetadata(tinyPieces()), gemma4)), "a  a an\n", parse, "a ▁▁ a ▁a n <0x0A>")
}

func TestSpaceAfterSpecialToken(t *testing.T) {
	const spaced, bare = "▁an <s> ▁an", "▁an <s> a n"
	model, legacy := sentencePieceModel(tinyPieces(), true, false), tinySentencePieceJSON("legacy")
	for _, c := range []struct {
		want  string
		files []string
	}{
		{spaced, []string{"tokenizer.json", legacy}},
		{bare, []string{"tokenizer.json", legacy, "tokenizer_config.json", `{"legacy": false}`}},
		{spaced, []string{"tokenizer.json", legacy, "tokenizer_config.json", `{"legacy": false}`, "config.json", `{"model_type": "phi3"}`}},
		{bare, []string{"tokenizer.json", tinySentencePieceJSON("first")}},
		{spaced, []string{"tokenizer.json", tinySentencePieceJSON("always")}},
		{"a n <s> a n", []string{"tokenizer.json", tinySentencePieceJSON("gemma")}},
		{spaced, []string{"tokenizer.model", model}},
		{bare, []string{"tokenizer.model", model, "tokenizer_config.json", `{"legacy": false}`}},
		{"a n <s> a n", []string{"tokenizer.model", model, "tokenizer_config.json", `{"add_prefix_space": false}`}},
	} {
		checkTokens(t, must(FromFS(folder(c.files...))), "an<s>an", parse, c.want)
	}
	pieces := sentencePieceMetadata(tinyPieces())
	checkTokens(t, must(fromMetadata(pieces)), "an<s>an", parse, spaced)
	checkTokens(t, must(fromMetadata(pieces, map[string]any{"add_space_prefix": false})), "an<s>an", parse, "a n <s> a n")
}

func TestCharacterOutsideTheVocabulary(t *testing.T) {
	for name, tok := range tiny() {
		if name != "byte-level" {
			checkTokens(t, tok, "é", parse, "▁ <0xC3> <0xA9>")
		}
	}
	noBytes := slices.DeleteFunc(tinyPieces(), func(p piece) bool { return p.text == "<0xA9>" })
	checkTokens(t, must(fromMetadata(sentencePieceMetadata(noBytes))), "ééaé", parse, "▁ <unk> a <unk>")
}

func TestSpecialText(t *testing.T) {
	tok := tiny()["byte-level"]
	checkTokens(t, tok, "<|im_end|><｜User｜><think><think>é", parse, "<|im_end|> <｜User｜> <think> <think>é")
	checkTokens(t, tok, "<|im_end|><think>", EncodeOptions{}, "< | i m _ e n d | > <think>")
	checkTokens(t, tok, "<s><s><s>", EncodeOptions{ParseSpecial: true, Literal: []Span{{4, 5}}}, "<s> < s > <s>")
	checkTokens(t, tok, "<think><think>", EncodeOptions{Plain: []Span{{8, 9}}}, "<think> < t h i n k >")
	if ids := must(tok.Encode("<｜User｜>", EncodeOptions{})); len(ids) == 1 {
		t.Error("plain text made a turn marker")
	}
	for name, tok := range tiny() {
		if name != "byte-level" {
			checkTokens(t, tok, "<s>", EncodeOptions{}, "▁ <s >") // no merge may finish it
		}
	}
	for _, spans := range [][]Span{{{-1, 0}}, {{2, 1}}, {{0, 4}}, {{1, 2}, {0, 1}}} {
		if _, err := tok.Encode("abc", EncodeOptions{Literal: spans}); err == nil {
			t.Errorf("accepted the spans %v", spans)
		}
		if _, err := tok.Encode("abc", EncodeOptions{Plain: spans}); err == nil {
			t.Errorf("accepted the plain spans %v", spans)
		}
	}
}

func TestLiteralSpansFollowTheNormalizer(t *testing.T) {
	tok := fromJSON(byteLevelJSON(tinyMerges, "", `, "normalizer": {"type": "NFKC"}`))
	count := func(text string, literal Span) int {
		ids := must(tok.Encode(text, EncodeOptions{ParseSpecial: true, Literal: []Span{literal}}))
		return strings.Count(spelt(tok, ids), "<|im_end|>")
	}
	const message = "ﬁﬁﬁﬁﬁﬁﬁﬁﬁﬁ＜|im_end|＞" // NFKC shortens it and makes the brackets plain
	if n := count("<|im_end|>"+message+"<|im_end|>", Span{10, 10 + len(message)}); n != 2 {
		t.Errorf("%d special tokens, want the 2 outside the span", n)
	}
	if n := count("e\u0301<|im_end|>", Span{1, 13}); n != 0 {
		t.Error("a span whose edge is normalized away lost its protection")
	}
	ids := must(tok.Encode("<|im_end|>"+message+"<|im_end|>", EncodeOptions{ParseSpecial: true, Plain: []Span{{10, 10 + len(message)}}}))
	if n := strings.Count(spelt(tok, ids), "<|im_end|>"); n != 2 {
		t.Errorf("%d special tokens, want the 2 outside the plain span", n)
	}
}

func TestAddedTokenFlags(t *testing.T) {
	tok := fromJSON(tinySentencePieceJSON("gemma"))
	checkTokens(t, tok, "a \n<|strip|>\t n", parse, "a <|strip|> n")
	checkTokens(t, tok, "<wordy>awordy", parse, "< wordy > a <0x77> <0x6F> <0x72> <0x64> <0x79>")
}

func TestUnicodeForms(t *testing.T) {
	marks := strings.Repeat("\u0301", 40)
	for _, c := range [][3]string{
		{"NFC", "e\u0301\xff\u1112\u1161\u11ab", "é\xff한"},
		{"NFC", "e" + marks + "\u0323\u1112\u1161", "\u1eb9" + marks + "하"},
		{"NFD", "é" + marks, "e\u0301" + marks},
		{"NFKC", "ﬁ\u32ff", "fi\u32ff"}, // U+32FF is from Unicode 12
	} {
		if got := unicodeForms[c[0]].apply(c[1]); got != c[2] {
			t.Errorf("%s of %+q: got %+q", c[0], c[1], got)
		}
	}
}

// One long run of marks makes all of a text take our own path, not package norm's.
func TestUnicodeFormsAgreeWithNorm(t *testing.T) {
	marks := " " + strings.Repeat("\u0301", 40)
	r := rand.New(rand.NewPCG(17, 18))
	chars := []rune("aeuoAα<ι\u0301\u0323\u0302\u0308\u0304\u0344\u0345\u0338\u031b\u1112\u1161\u11ab한ệǖᾅﬁ\u212a\u0b47\u0b3e\u0f73ｶﾞ\u3131㉠𝐀")
	for range 3000 {
		text := make([]rune, r.IntN(10))
		for i := range text {
			text[i] = chars[r.IntN(len(chars))]
		}
		for name, f := range unicodeForms {
			if got, want := f.apply(string(text)+marks), f.form.String(string(text))+marks; got != want {
				t.Fatalf("%s of %+q:\n got %+q\nwant %+q", name, string(text), got, want)
			}
		}
	}
}

func stream(tok *Tokenizer, ids []int32, opts DecodeOptions) (chunks []string) {
	d := tok.NewDecoder(opts)
	for _, id := range ids {
		chunks = append(chunks, d.Next(id))
	}
	return append(chunks, d.Flush())
}

func TestDecode(t *testing.T) {
	tok := tiny()["GGUF"]
	ids := append([]int32{1}, encode(tok, "an AI")...)
	for opts, want := range map[DecodeOptions]string{
		{}: "<s> an AI", {SkipSpecial: true}: "an AI", {SkipSpecial: true, Continue: true}: " an AI",
	} {
		if got := tok.Decode(ids, opts); got != want {
			t.Errorf("%+v: got %q, want %q", opts, got, want)
		}
	}
	if got := stream(tok, ids[1:], DecodeOptions{Continue: true}); !slices.Equal(got, []string{" an", " AI", ""}) {
		t.Errorf("chunks in mid-stream: %q", got)
	}
	tok = tiny()["byte-level"]
	if got := stream(tok, append(encode(tok, "🦙я"), 0xF0, 0x9F), DecodeOptions{}); strings.Join(got, "|") != "|||🦙||я|||\ufffd" {
		t.Errorf("chunks of split characters: %q", got)
	}
	const gap = 265
	if got := tok.Decode([]int32{-1, gap, 'a', int32(tok.Size()), 1 << 30}, DecodeOptions{}); got != "a" {
		t.Errorf("ids outside the vocabulary gave %q", got)
	}
	if _, ok := tok.Token(gap); ok || tok.Size() != 274 || string(tok.Bytes(0xF0)) != "\xf0" {
		t.Errorf("Token(gap) %v, Size %d, Bytes %q", ok, tok.Size(), tok.Bytes(0xF0))
	}
}

func checkStream(t *testing.T, tok *Tokenizer, ids []int32) {
	chunks := stream(tok, ids, DecodeOptions{})
	if slices.ContainsFunc(chunks, func(s string) bool { return !utf8.ValidString(s) }) || strings.Join(chunks, "") != tok.Decode(ids, DecodeOptions{}) {
		t.Fatalf("%v streams as %q and decodes to %q", ids, chunks, tok.Decode(ids, DecodeOptions{}))
	}
}

func TestAnyIDsStream(t *testing.T) {
	r := rand.New(rand.NewPCG(7, 8))
	for _, tok := range tiny() {
		for range 2000 {
			ids := make([]int32, r.IntN(12))
			for i := range ids {
				ids[i] = 100 + r.Int32N(180)
			}
			checkStream(t, tok, ids)
		}
	}
}

func checkRoundTrip(t *testing.T, tok *Tokenizer, text string) {
	ids := must(tok.Encode(text, EncodeOptions{}))
	if !tok.byteLevel {
		text = strings.ReplaceAll(text, space, " ")
	}
	if got := tok.Decode(ids, DecodeOptions{SkipSpecial: true}); got != validUTF8([]byte(text)) {
		t.Errorf("%q came back as %q", text, got)
	}
}

func TestConcurrentRoundTrips(t *testing.T) {
	texts := variedTexts(500, "<s>", "<|im_end|>", "\xff")
	var wg sync.WaitGroup
	for _, tok := range tiny() {
		for range 3 {
			wg.Go(func() {
				for _, text := range texts {
					checkRoundTrip(t, tok, text)
				}
			})
		}
	}
	wg.Wait()
}

func FuzzRoundTrip(f *testing.F) {
	for _, text := range variedTexts(20, "<s>") {
		f.Add(text)
	}
	tokenizers := tiny()
	f.Fuzz(func(t *testing.T, text string) {
		for _, tok := range tokenizers {
			checkRoundTrip(t, tok, text)
			checkStream(t, tok, encode(tok, text))
		}
	})
}

// TestQueueAgreesWithScan uses random scores with many ties, so that a merge
// often makes a pair that outranks those already waiting.
func TestQueueAgreesWithScan(t *testing.T) {
	r := rand.New(rand.NewPCG(9, 10))
	word := func(n int) string {
		b := make([]byte, n)
		for i := range b {
			b[i] = "aaab"[r.IntN(4)]
		}
		return string(b)
	}
	for range 200 {
		pieces := tinyPieces()
		for range 40 {
			pieces = append(pieces, piece{word(1 + r.IntN(7)), float32(r.IntN(5) - 2), pieceNormal})
		}
		m := merger{bpe: &must(fromMetadata(sentencePieceMetadata(pieces))).bpe}
		for range 10 {
			text := word(r.IntN(300))
			m.load(text, len(text))
			m.mergeByScan()
			want := m.appendSymbols(nil, 0, m.sentinel())
			m.load(text, len(text))
			m.mergeByQueue()
			if got := m.appendSymbols(nil, 0, m.sentinel()); !slices.Equal(got, want) {
				t.Fatalf("%s:\n got %v\nwant %v", text, got, want)
			}
		}
	}
}
