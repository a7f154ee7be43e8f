package eino

import (
	"context"

	"github.com/cloudwego/eino/components/embedding"

	"github.com/weft/weft/llm"
)

// Embedder is an [embedding.Embedder]. It is safe for concurrent use. Its errors are those of [llm.Model.Embed].
type Embedder struct {
	model   llm.Embedder
	options llm.EmbedOptions
}

var _ embedding.Embedder = (*Embedder)(nil)

// NewEmbedder returns an embedder that runs on an [llm.Model], a wrapper or a fake. Eino does not tell an embedder whether
// a text is a query, so for a model with prompts make one for the indexer and one for the retriever.
func NewEmbedder(model llm.Embedder, options llm.EmbedOptions) *Embedder {
	return &Embedder{model: model, options: options}
}

// GetType names the component to eino's callbacks.
func (e *Embedder) GetType() string { return "Weft" }

// EmbedStrings returns a vector for each text.
func (e *Embedder) EmbedStrings(ctx context.Context, texts []string, _ ...embedding.Option) ([][]float64, error) {
	result, err := e.model.Embed(ctx, texts, e.options)
	if err != nil {
		return nil, err
	}
	vectors := make([][]float64, len(result.Vectors))
	for i, vector := range result.Vectors {
		vectors[i] = make([]float64, len(vector))
		for j, value := range vector {
			vectors[i][j] = float64(value)
		}
	}
	return vectors, nil
}
