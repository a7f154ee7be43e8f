package tokenizer

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
	"unicode"

	"github.com/weft/weft/gguf"
	"github.com/weft/weft/tools/modeltest"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func need(tb testing.TB, variable string) string {
	tb.Helper()
	value := os.Getenv(variable)
	if value == "" {
		tb.Skip(variable + " is not set")
	}
	return value
}

// folder makes a model folder from pairs of name and content.
func folder(files ...string) fstest.MapFS {
	fsys := fstest.MapFS{}
	for pair := range slices.Chunk(files, 2) {
		fsys[pair[0]] = &fstest.MapFile{Data: []byte(pair[1])}
	}
	return fsys
}

func jsonOf(v any) string { return string(must(json.Marshal(v))) }

func encode(tok *Tokenizer, text string) []int32 {
	return must(tok.Encode(text, EncodeOptions{ParseSpecial: true}))
}

// spelt shows ids as their tokens, with spaces between them.
func spelt(tok *Tokenizer, ids []int32) string {
	tokens := make([]string, len(ids))
	for i, id := range ids {
		tokens[i], _ = tok.Token(id)
	}
	return strings.Join(tokens, " ")
}

var fragments = strings.Split("the|The|THE|hello|World|camelCase|HTTPServer|tokenization|antidisestablishment|a|I|"+
	"'s|'S|'t|'re|'RE|'ve|'m|'ll|'Ll|'d|'ſ|'|’s|\"|.|,|...|!?|/|//|-|_|(|)|{|}|=>|$|~|<|>|\\|#|"+
	"0|7|42|333|3333|1234567|3.14|²|½|٣٤|Ⅷ|１２|"+
	" | | | | |  |   |    |\t|\n|\n\n|\r\n|\r| \n |\u00a0|\u0085|\u2028|\u3000|\u200b|\ufeff|\x00|\x1c|\x7f|▁|"+
	"Việt|Vie\u0323\u0302t|café|cafe\u0301|\u0301|ß|İ|ǅ|ʰ|ﬁ|\u212a|Привет|МИР|λόγος|שלום|مَرْحَبًا|नमस्ते|ภาษาไทย|"+
	"你好|世界|，|。|こんにちは|カタカナ|한국어|\u1112\u1161\u11ab|🦙|👩\u200d👩\u200d👧|🇫🇷|❤\ufe0f|𝔘|\ufffd", "|")

// variedTexts returns the same n strings on every run: words, blanks, digits and
// scripts, the extra fragments, and characters from all over Unicode.
func variedTexts(n int, extra ...string) []string {
	r := rand.New(rand.NewPCG(5, 6))
	texts := make([]string, n)
	for i := range texts {
		var b strings.Builder
		for range r.IntN(24) {
			switch kind := r.IntN(100); {
			case kind < 5 && len(extra) > 0:
				token := []rune(extra[r.IntN(len(extra))])
				b.WriteString(string(token[:len(token)-kind/4]))
			case kind < 15:
				b.WriteRune(r.Int32N([]int32{0x80, 0x100, 0x3000, 0x20000, unicode.MaxRune}[r.IntN(5)]))
			case kind < 16:
				b.WriteString(strings.Repeat(fragments[r.IntN(len(fragments))], r.IntN(120)))
			default:
				b.WriteString(fragments[r.IntN(len(fragments))])
			}
		}
		texts[i] = b.String()
	}
	return texts
}

type piece struct {
	text  string
	score float32
	kind  int
}

func tinyPieces() []piece {
	pieces := []piece{{"<unk>", 0, pieceUnknown}, {"<s>", 0, pieceControl}, {"</s>", 0, pieceControl}}
	for b := range 256 {
		pieces = append(pieces, piece{byteToken(byte(b)), 0, pieceByte})
	}
	for i, text := range strings.Fields("▁a ▁an AI ▁AI <s ▁▁ ▁ a n A I < s >") {
		pieces = append(pieces, piece{text, -float32(i), pieceNormal})
	}
	return pieces
}

func protoBytes(number uint64, content string) string {
	return string(binary.AppendUvarint(binary.AppendUvarint(nil, number<<3|2), uint64(len(content)))) + content
}

func protoInt(number uint64, value int) string {
	return string(binary.AppendUvarint(binary.AppendUvarint(nil, number<<3), uint64(value)))
}

func sentencePieceModel(pieces []piece, prefix, squeeze bool) string {
	var b strings.Builder
	for _, p := range pieces {
		score := binary.LittleEndian.AppendUint32([]byte{2<<3 | 5}, math.Float32bits(p.score))
		b.WriteString(protoBytes(1, protoBytes(1, p.text)+string(score)+protoInt(3, p.kind)))
	}
	flag := map[bool]int{true: 1}
	return b.String() + protoBytes(2, protoInt(3, 2)+protoInt(35, 1)) +
		protoBytes(3, protoBytes(1, "identity")+protoInt(3, flag[prefix])+protoInt(4, flag[squeeze]))
}

func sentencePieceMetadata(pieces []piece) map[string]any {
	var tokens []string
	var scores []float32
	var types []int32
	for _, p := range pieces {
		tokens, scores, types = append(tokens, p.text), append(scores, p.score), append(types, int32(p.kind))
	}
	return map[string]any{"model": "llama", "tokens": tokens, "scores": scores, "token_type": types}
}

// ggufBytes writes layers of metadata, each over the one before; nil deletes a key.
func ggufBytes(layers ...map[string]any) []byte {
	metadata := map[string]any{}
	for _, layer := range layers {
		for key, v := range layer {
			if metadata[ggufPrefix+key] = v; v == nil {
				delete(metadata, ggufPrefix+key)
			}
		}
	}
	return modeltest.GGUF{Metadata: metadata}.Bytes()
}

func fromMetadata(layers ...map[string]any) (*Tokenizer, error) {
	return FromGGUF(must(gguf.Parse(ggufBytes(layers...))))
}

const (
	replaceSpaces = `{"type": "Replace", "pattern": {"String": " "}, "content": "▁"}`
	pieceDecoders = `"decoder": {"type": "Sequence", "decoders": [
		{"type": "Replace", "pattern": {"String": "▁"}, "content": " "}, {"type": "ByteFallback"}, {"type": "Fuse"}`
	stripDecoder = pieceDecoders + `, {"type": "Strip", "content": " ", "start": 1, "stop": 0}]}`
)

// sentencePieceForms are the ways in which tokenizer.json files say SentencePiece.
var sentencePieceForms = map[string]string{
	"legacy": `"normalizer": {"type": "Sequence", "normalizers": [{"type": "Prepend", "prepend": "▁"}, ` + replaceSpaces + `]}, ` + stripDecoder,
	"first":  `"pre_tokenizer": {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "first", "split": false}, ` + stripDecoder,
	"always": `"pre_tokenizer": {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "always", "split": true}, ` + stripDecoder,
	"gemma":  `"normalizer": ` + replaceSpaces + `, "pre_tokenizer": ` + splitStep("String", " ", "MergedWithPrevious", false) + `, ` + pieceDecoders + `]}`,
}

func addedJSON(id int, content string, flags ...string) string {
	token := map[string]any{"id": id, "content": content}
	for _, flag := range []string{"special", "normalized", "single_word", "lstrip", "rstrip"} {
		token[flag] = slices.Contains(flags, flag)
	}
	return jsonOf(token)
}

func sentencePieceJSON(steps string, vocab map[string]int, merges [][2]string) string {
	added := []string{
		addedJSON(0, "<unk>", "special"), addedJSON(1, "<s>", "special"), addedJSON(2, "</s>", "special", "normalized"),
		addedJSON(len(vocab), "<|strip|>", "special", "lstrip", "rstrip"), addedJSON(len(vocab)+1, "wordy", "single_word"),
	}
	const bosThenText = `[{"SpecialToken": {"id": "<s>", "type_id": 0}}, {"Sequence": {"id": "A", "type_id": 0}}]`
	return fmt.Sprintf(`{"added_tokens": [%s], %s,
		"post_processor": {"type": "TemplateProcessing", "single": %s, "pair": %[3]s,
			"special_tokens": {"<s>": {"id": "<s>", "ids": [1], "tokens": ["<s>"]}}},
		"model": {"type": "BPE", "unk_token": "<unk>", "fuse_unk": true, "byte_fallback": true, "vocab": %s, "merges": %s}}`,
		strings.Join(added, ","), steps, bosThenText, jsonOf(vocab), jsonOf(merges))
}

func tinySentencePieceJSON(form string) string {
	vocab, merges := mergesOf(tinyPieces())
	return sentencePieceJSON(sentencePieceForms[form], vocab, merges)
}
