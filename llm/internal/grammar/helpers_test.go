package grammar

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/weft/weft/gguf"
	"github.com/weft/weft/tokenizer"
	"github.com/weft/weft/tools/modeltest"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// The first tokens of every test vocabulary. One for each byte follows.
const (
	eos = iota
	special
	added // "ab", as an added token
	unused
	firstByte
)

// A model is a SentencePiece vocabulary, with a few more logits than tokens.
type model struct {
	*Cache
	tok  *tokenizer.Tokenizer
	size int32
}

func newModel(words ...string) model {
	tokens, types := []string{"</s>", "<|x|>", "ab", "<unused>"}, []int32{3, 3, 4, 5}
	for b := range 256 {
		tokens, types = append(tokens, fmt.Sprintf("<0x%02X>", b)), append(types, 6)
	}
	for _, word := range slices.Compact(slices.Sorted(slices.Values(append(words, " ")))) {
		if word != "ab" {
			tokens, types = append(tokens, strings.ReplaceAll(word, " ", "▁")), append(types, 1)
		}
	}
	tok := must(tokenizer.FromGGUF(must(gguf.Parse(modeltest.GGUF{Metadata: map[string]any{
		"tokenizer.ggml.model": "llama", "tokenizer.ggml.tokens": tokens, "tokenizer.ggml.token_type": types,
		"tokenizer.ggml.eos_token_id": eos,
	}}.Bytes()))))
	return model{NewCache(tok, len(tokens)+40, []int32{eos}), tok, int32(len(tokens) + 40)}
}

// texts returns all texts of up to so many letters, the shortest first.
func texts(letters []string, length int) []string {
	all := []string{""}
	for from := 0; length > 0; length-- {
		last := all[from:]
		from = len(all)
		for _, text := range last {
			for _, letter := range letters {
				all = append(all, text+letter)
			}
		}
	}
	return all
}

func (m model) compile(e *Expr) (*Grammar, error) {
	return m.Get(fmt.Sprint(e.id), func() (*Expr, error) { return e, nil })
}

func (m model) start(e *Expr) *Matcher { return must(m.compile(e)).Start(false) }

func (m model) allowed(at *Matcher) (ids []int32) {
	mask := slices.Repeat([]uint32{0xDEADBEEF}, int(m.size)/32+2)
	must(at.Allow(mask))
	for id := range int32(32 * len(mask)) {
		if mask[id/32]&(1<<(id%32)) != 0 {
			ids = append(ids, id)
		}
	}
	return ids
}

// checkMask compares a mask with a try of every token.
func (m model) checkMask(t testing.TB, at *Matcher, where any) []int32 {
	t.Helper()
	allowed := m.allowed(at)
	for id := range m.size + 1 {
		try := *at
		if _, in := slices.BinarySearch(allowed, id); in != (try.Take(id) == nil) {
			t.Fatalf("%v: the mask says %v for token %d, %q, and Take does not", where, in, id, m.tok.Bytes(id))
		}
	}
	return allowed
}

func pick[T any](r *rand.Rand, from ...T) T { return from[r.IntN(len(from))] }

func pattern(source string) *Expr { return must(Pattern(source, PatternOptions{})) }

func first[T any](value T, _ bool) T { return value }
