package langchaingo

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"testing"

	"github.com/weft/weft/llm"
)

// lengths embeds a text as its length, that of its prompt's name and that of its prefix.
type lengths struct{ llm.Embedder }

func (lengths) Embed(_ context.Context, texts []string, opt llm.EmbedOptions) (e llm.Embeddings, err error) {
	for _, text := range texts {
		if text == "long" {
			return e, llm.ErrContextLength
		}
		e.Vectors = append(e.Vectors, []float32{float32(len(text)), float32(len(opt.PromptName)), float32(len(opt.Prefix))})
	}
	return e, nil
}

func TestQueriesAndDocumentsGetTheirOwnPrompts(t *testing.T) {
	e := NewEmbedder(lengths{}, llm.EmbedOptions{})
	if got, err := e.EmbedDocuments(t.Context(), []string{"a", "bc"}); err != nil || !reflect.DeepEqual(got, [][]float32{{1, 8, 0}, {2, 8, 0}}) {
		t.Errorf("documents gave %v, %v", got, err)
	}
	if got, err := e.EmbedQuery(t.Context(), "a"); err != nil || !slices.Equal(got, []float32{1, 5, 0}) {
		t.Errorf("a query gave %v, %v", got, err)
	}
	if _, err := e.EmbedQuery(t.Context(), "long"); !errors.Is(err, llm.ErrContextLength) {
		t.Errorf("a long query gave %v", err)
	}
	e.Query.Prefix = "q: "
	if got, err := e.EmbedQuery(t.Context(), "a"); err != nil || !slices.Equal(got, []float32{1, 0, 3}) {
		t.Errorf("with a prefix, a query gave %v, %v", got, err)
	}
}
