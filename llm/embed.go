package llm

import "context"

// DefaultEmbedder is a small English embedding model, of 91 MB.
const DefaultEmbedder = "sentence-transformers/all-MiniLM-L6-v2"

// Embedder turns texts into vectors. A [Model] is one, and a wrapper or a fake can stand in for it.
type Embedder interface {
	Embed(ctx context.Context, texts []string, opt EmbedOptions) (Embeddings, error)
	EmbedTokens(ctx context.Context, texts [][]int32, opt EmbedOptions) (Embeddings, error)
}

// EmbedOptions shapes one call of [Model.Embed]. The zero value does what the model's own files ask for.
type EmbedOptions struct {
	// PromptName picks one of Info.Prompts to put before each text. "query" and "document" suit any model, and add nothing
	// if it has no prompt for them. Empty means the model's default prompt, which few have.
	PromptName string
	// Prefix goes before each text in place of a named prompt, such as "query: " for E5.
	Prefix string
	// Truncate cuts the end off a text that is longer than Info.Context. Without it such a text is an error.
	Truncate bool
	// Dimensions keeps the first so many values of each vector, which is then normalised again if the model normalises.
	// It suits a model that was trained for it. 0 keeps all.
	Dimensions int
}

// Embeddings is the result of [Model.Embed].
type Embeddings struct {
	Vectors [][]float32 // one for each text, in their order
	Tokens  int         // read in all, with prompts and special tokens
}

// Embed returns a vector for each text.
func (m *Model) Embed(ctx context.Context, texts []string, opt EmbedOptions) (Embeddings, error) {
	return Embeddings{}, invalid("%s is not an embedding model: open one such as %s", m.info.Name, DefaultEmbedder)
}

// EmbedTokens is [Model.Embed] for lists of ids, to which it adds nothing.
func (m *Model) EmbedTokens(ctx context.Context, texts [][]int32, opt EmbedOptions) (Embeddings, error) {
	return Embeddings{}, invalid("%s is not an embedding model: open one such as %s", m.info.Name, DefaultEmbedder)
}
