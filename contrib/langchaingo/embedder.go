package langchaingo

import (
	"context"

	"github.com/tmc/langchaingo/embeddings"

	"github.com/weft/weft/llm"
)

// Embedder is an [embeddings.Embedder]. It is safe for concurrent use. Its errors are those of [llm.Model.Embed].
type Embedder struct {
	// Query and Document are the options of the two methods. Where they have no prompt or prefix, a text gets the model's own
	// prompt for its kind.
	Query, Document llm.EmbedOptions

	model llm.Embedder
}

var _ embeddings.Embedder = (*Embedder)(nil)

// NewEmbedder returns an embedder that runs on an [llm.Model], a wrapper or a fake.
func NewEmbedder(model llm.Embedder, options llm.EmbedOptions) *Embedder {
	return &Embedder{Query: options, Document: options, model: model}
}

func withPrompt(name string, options llm.EmbedOptions) llm.EmbedOptions {
	if options.PromptName == "" && options.Prefix == "" {
		options.PromptName = name
	}
	return options
}

// EmbedDocuments returns a vector for each text.
func (e *Embedder) EmbedDocuments(ctx context.Context, texts []string) ([][]float32, error) {
	result, err := e.model.Embed(ctx, texts, withPrompt("document", e.Document))
	return result.Vectors, err
}

// EmbedQuery returns the vector of a query.
func (e *Embedder) EmbedQuery(ctx context.Context, text string) ([]float32, error) {
	result, err := e.model.Embed(ctx, []string{text}, withPrompt("query", e.Query))
	if err != nil {
		return nil, err
	}
	return result.Vectors[0], nil
}
