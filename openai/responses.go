package openai

import (
	"errors"
	"maps"
	"net/http"
	"slices"

	"github.com/weft/weft/internal/httpapi"
	"github.com/weft/weft/llm"
)

// responses serves the Responses API. It keeps nothing between requests, so each brings its whole conversation.
func responses(x *httpapi.Exchange) error {
	var r responsesRequest
	if _, err := accept(x, r.parse); err != nil {
		if refusal, ok := errors.AsType[*httpapi.Error](err); ok && refusal.Code == "answer_too_large" {
			return httpapi.Refusal(refusal.Status, refusal.Code, "max_output_tokens",
				"'max_output_tokens' is too large: with its log-probabilities the answer could pass %d MiB", httpapi.MaxHeldBytes>>20)
		}
		return err
	}
	x.Keep(r.keptBytes)
	out := newResponsesOutput(x, &r)
	err := r.run(x, out)
	if errors.Is(err, llm.ErrInvalid) && !out.begun && r.relaxTools() {
		err = r.run(x, out)
	}
	return r.blame(err)
}

// run can be called again after a refusal.
func (r *responsesRequest) run(x *httpapi.Exchange, out *responsesOutput) error {
	attempt := r.Request // whose messages and variables Run may wipe
	attempt.Prompts = []llm.Prompt{{Messages: slices.Clone(r.Prompts[0].Messages)}}
	attempt.Options.TemplateVars = maps.Clone(r.Options.TemplateVars)
	for piece, err := range x.Run(attempt) {
		if err != nil {
			return err
		}
		r.Prompts, r.Options.TemplateVars = nil, nil // their memory is no longer counted
		if err := out.take(piece.Chunk); err != nil {
			return err
		}
	}
	return nil
}

// responsesInputTokens counts the tokens of a request's prompt, and runs nothing.
func responsesInputTokens(x *httpapi.Exchange) error {
	var r responsesRequest
	if err := x.Parse(func(f fields) {
		r.parse(x, f)
		refuseLacking(f, lacking)
	}); err != nil {
		return err
	}
	rendered, err := x.Model.Render(x.Context, r.Prompts[0].Messages, r.Options)
	if err != nil {
		return r.blame(err)
	}
	return x.SendJSON(http.StatusOK, object{"object": "response.input_tokens", "input_tokens": len(rendered.Tokens)})
}

// storedResponse refuses every path below /v1/responses that would get, delete, cancel or compact a response.
func storedResponse(x *httpapi.Exchange) error {
	return httpapi.Refusal(http.StatusNotFound, "unsupported_route", "", "%s %.100s %s", x.Request.Method, x.Request.URL.Path, needsStoredState)
}
