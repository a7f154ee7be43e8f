package httpapi

import (
	"fmt"
	"time"

	"github.com/weft/weft/llm"
)

// perValue is the bytes of one value of a vector.
const perValue = 4

// Texts are what an embedder is given: strings or lists of ids, but not both.
type Texts struct {
	Strings []string
	IDs     [][]int32
}

// Len returns how many there are.
func (t Texts) Len() int { return len(t.Strings) + len(t.IDs) }

// measure estimates the memory of the texts and of their ids, each with a query of that many bytes.
func (t Texts) measure(queryBytes, context int) (bytes int64) {
	for _, text := range t.Strings {
		bytes += int64(perEntry + len(text) + perID*min(context, queryBytes+len(text)))
	}
	for _, ids := range t.IDs {
		bytes += int64(perEntry + perID*len(ids))
	}
	return bytes + int64(queryBytes)
}

// Embed is the model's, within the memory budgets and counted in the metrics.
func (x *Exchange) Embed(texts Texts, opt llm.EmbedOptions) (e llm.Embeddings, err error) {
	embedder, err := modelAs[llm.Embedder](x)
	if err != nil {
		return e, err
	}
	info := x.Model.Info()
	if err := x.Reserve(texts.measure(0, info.Context)); err != nil {
		return e, err
	}
	if err := x.answerLease.Resize(x.Context, perValue*int64(texts.Len())*int64(info.Dimensions)); err != nil {
		return e, err
	}
	if texts.IDs != nil {
		e, err = embedder.EmbedTokens(x.Context, texts.IDs, opt)
	} else {
		e, err = embedder.Embed(x.Context, texts.Strings, opt)
	}
	if err != nil {
		return e, err
	}
	if len(e.Vectors) != texts.Len() { // the fault of a wrapper or a fake
		return e, fmt.Errorf("the model gave %d vectors for %d texts", len(e.Vectors), texts.Len())
	}
	x.latencies.observeWhole(time.Since(x.Started))
	return e, nil
}

// Rerank is the model's, as Embed is.
func (x *Exchange) Rerank(query string, documents []string, opt llm.RerankOptions) (r llm.Ranking, err error) {
	reranker, err := modelAs[llm.Reranker](x)
	if err != nil {
		return r, err
	}
	if err := x.Reserve(Texts{Strings: documents}.measure(len(query), x.Model.Info().Context)); err != nil {
		return r, err
	}
	if r, err = reranker.Rerank(x.Context, query, documents, opt); err != nil {
		return r, err
	}
	for _, result := range r.Results {
		if result.Index < 0 || result.Index >= len(documents) { // the fault of a wrapper or a fake
			return r, fmt.Errorf("the model ranked document %d of %d", result.Index, len(documents))
		}
	}
	x.latencies.observeWhole(time.Since(x.Started))
	return r, nil
}

// modelAs fails for a wrapper that hides the methods of its model's task.
func modelAs[T any](x *Exchange) (T, error) {
	model, ok := x.Model.(T)
	if !ok {
		return model, fmt.Errorf("the task of the model %q is to %s, but %T lacks the methods for that: embed the *llm.Model in it",
			x.Name, x.task, x.Model)
	}
	return model, nil
}
