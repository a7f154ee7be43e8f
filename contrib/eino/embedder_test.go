package eino

import (
	"context"
	"errors"
	"reflect"
	"testing"

	"github.com/cloudwego/eino/compose"

	"github.com/weft/weft/llm"
)

// lengths embeds a text as its length and that of its prefix.
type lengths struct{ llm.Embedder }

func (lengths) Embed(_ context.Context, texts []string, opt llm.EmbedOptions) (e llm.Embeddings, err error) {
	for _, text := range texts {
		if text == "long" {
			return e, llm.ErrContextLength
		}
		e.Vectors = append(e.Vectors, []float32{float32(len(text)), float32(len(opt.Prefix))})
	}
	return e, nil
}

func TestAnEmbedderInAChain(t *testing.T) {
	embedder := NewEmbedder(lengths{}, llm.EmbedOptions{Prefix: "q: "})
	chain, err := compose.NewChain[[]string, [][]float64]().AppendEmbedding(embedder).Compile(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	if got, err := chain.Invoke(t.Context(), []string{"a", "bc"}); err != nil || !reflect.DeepEqual(got, [][]float64{{1, 3}, {2, 3}}) {
		t.Errorf("got %v, %v", got, err)
	}
	if _, err := chain.Invoke(t.Context(), []string{"long"}); !errors.Is(err, llm.ErrContextLength) {
		t.Errorf("a long text gave %v", err)
	}
}
