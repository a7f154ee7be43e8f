package schema

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/weft/weft/gguf"
	"github.com/weft/weft/llm/internal/grammar"
	"github.com/weft/weft/tokenizer"
	"github.com/weft/weft/tools/modeltest"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// The tests' vocabulary is a token for each byte, whose id is the byte, and then the end.
const end = 256

var cache = sync.OnceValue(func() *grammar.Cache {
	var tokens []string
	var types []int32
	for b := range 256 {
		tokens, types = append(tokens, fmt.Sprintf("<0x%02X>", b)), append(types, 6)
	}
	tok := must(tokenizer.FromGGUF(must(gguf.Parse(modeltest.GGUF{Metadata: map[string]any{
		"tokenizer.ggml.model": "llama", "tokenizer.ggml.tokens": append(tokens, "</s>"),
		"tokenizer.ggml.token_type": append(types, 3), "tokenizer.ggml.eos_token_id": end,
	}}.Bytes()))))
	return grammar.NewCache(tok, end+1, []int32{end})
})

var built atomic.Int64

func build(schema string, syntax Syntax) (*grammar.Grammar, error) {
	return cache().Get(fmt.Sprint(built.Add(1)), func() (*grammar.Expr, error) { return Compile([]byte(schema), syntax) })
}

func accepts(g *grammar.Grammar, text string) bool {
	m := g.Start(false)
	return m.TakeText(text) == nil && m.Complete()
}

// walk writes a random text of a grammar, or gives up if it grows long. It leans towards the bytes that give JSON its
// structure and those at the edges of ranges.
func walk(t testing.TB, g *grammar.Grammar, r *rand.Rand) (text string, finished bool) {
	t.Helper()
	m, mask := g.Start(false), make([]uint32, end/32+1)
	favourites := []string{`"]},`, `"]},`, `"]},\{[abc`, `"]}09.-`, `"0`, `"9]}`}[r.IntN(6)]
	var written []byte
	for len(written) < 1500 {
		if _, err := m.Allow(mask); err != nil {
			t.Fatalf("after %q: %v", written, err)
		}
		var all, favoured []byte
		for b := range 256 {
			if mask[b/32]>>(b%32)&1 == 1 {
				if all = append(all, byte(b)); strings.IndexByte(favourites, byte(b)) >= 0 {
					favoured = append(favoured, byte(b))
				}
			}
		}
		switch {
		case m.Complete() && (all == nil || r.IntN(12) == 0):
			return string(written), true
		case all == nil:
			t.Fatalf("%q is a dead end", written)
		case favoured != nil && r.IntN(100) < 50+len(written)/8:
			all = favoured
		}
		b := all[r.IntN(len(all))]
		if err := m.Take(int32(b)); err != nil {
			t.Fatal(err)
		}
		written = append(written, b)
	}
	return "", false
}

// validator returns jsonschema-go's check of a text, or nil if it does not take the schema.
func validator(schema string) func(text string) error {
	var s jsonschema.Schema
	if json.Unmarshal([]byte(schema), &s) != nil {
		return nil
	}
	resolved, err := s.Resolve(nil)
	if err != nil || s.Schema != "" && !strings.Contains(s.Schema, "draft-07") && !strings.Contains(s.Schema, "2020-12") {
		return nil
	}
	return func(text string) error {
		var v any
		if err := json.Unmarshal([]byte(text), &v); err != nil {
			return err
		}
		return resolved.Validate(v)
	}
}

// checkWalks validates random texts of a schema's grammar.
func checkWalks(t *testing.T, schema string, g *grammar.Grammar, r *rand.Rand, walks int) {
	t.Helper()
	validate := validator(schema)
	for range walks {
		if text, finished := walk(t, g, r); finished && validate != nil {
			if err := validate(text); err != nil {
				t.Fatalf("%s writes %s: %v", schema, text, err)
			}
		}
	}
}

// check compiles a schema, and tries texts that its grammar must take and must not.
func check(t *testing.T, schema string, syntax Syntax, takes, rejects []string) *grammar.Grammar {
	t.Helper()
	g, err := build(schema, syntax)
	if err != nil {
		t.Fatalf("%s: %v", schema, err)
	}
	for _, text := range takes {
		if !accepts(g, text) {
			t.Errorf("%s rejects %s", schema, text)
		}
	}
	for _, text := range rejects {
		if accepts(g, text) {
			t.Errorf("%s takes %s", schema, text)
		}
	}
	return g
}

func list(texts ...string) []string { return texts }

// numbered joins n copies of a text, in which @ stands for the copy's number and + for the next.
func numbered(n int, text string) string {
	parts := make([]string, n)
	for i := range parts {
		parts[i] = strings.ReplaceAll(strings.ReplaceAll(text, "@", fmt.Sprint(i)), "+", fmt.Sprint(i+1))
	}
	return strings.Join(parts, ",")
}
