package openai

import (
	"errors"
	"net/http"

	"github.com/weft/weft/internal/httpapi"
	"github.com/weft/weft/llm"
)

// errorBody is an error in OpenAI's shape.
func errorBody(e *httpapi.Error) object {
	details := object{"message": e.Message, "type": "invalid_request_error", "param": nil, "code": e.Code}
	switch {
	case e.Status == http.StatusTooManyRequests:
		details["type"] = "rate_limit_error"
	case e.Status >= http.StatusInternalServerError:
		details["type"] = "server_error"
	}
	if e.Param != "" {
		details["param"] = e.Param
	}
	if tooLong, ok := errors.AsType[*llm.ContextError](e.Cause); ok { // under llama.cpp's names
		details["n_prompt_tokens"], details["n_ctx"] = tooLong.PromptTokens, tooLong.Context
	}
	return object{"error": details}
}
