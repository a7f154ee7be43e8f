package llm

import "context"

// DefaultReranker is a small English cross-encoder, of 91 MB.
const DefaultReranker = "cross-encoder/ms-marco-MiniLM-L6-v2"

// Reranker scores documents against a query. A [Model] is one, and a wrapper or a fake can stand in for it.
type Reranker interface {
	Rerank(ctx context.Context, query string, documents []string, opt RerankOptions) (Ranking, error)
}

// RerankOptions shapes one call of [Model.Rerank].
type RerankOptions struct {
	// Truncate shortens the longer of the query and a document until the two fit Info.Context. Without it a pair that does
	// not fit is an error.
	Truncate bool
	// TopN keeps the best so many results. 0 keeps all.
	TopN int
}

// Ranking is the result of [Model.Rerank].
type Ranking struct {
	Results []Ranked // the best first; equals keep their order
	Tokens  int      // read in all: the query counts once for each document
}

// Ranked is how well one document answers the query.
type Ranked struct {
	Index int // in the documents
	// Score is what sentence-transformers' CrossEncoder gives: the model's logit if its files ask for that, and else Relevance.
	Score float64
	// Relevance is the sigmoid of the logit, so it lies between 0 and 1 with any model.
	Relevance float64
}

// Rerank scores each document against the query with a cross-encoder.
func (m *Model) Rerank(ctx context.Context, query string, documents []string, opt RerankOptions) (Ranking, error) {
	return Ranking{}, invalid("%s is not a reranker: open a cross-encoder such as %s", m.info.Name, DefaultReranker)
}
