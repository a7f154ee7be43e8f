package openai

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/weft/weft/llm"
)

// statusClientGone is nginx's code for a client that left. It is only ever counted and logged.
const statusClientGone = 499

// maxMessageLength bounds an error that quotes a request, as a chat template's may.
const maxMessageLength = 500

var (
	errClientGone = errors.New("the client has gone")
	errAborted    = refusal(http.StatusServiceUnavailable, "shutting_down", "", "the server is shutting down, and cut this request off")
)

// An apiError is an error as the client sees it.
type apiError struct {
	status               int
	code, param, message string
}

func (e *apiError) Error() string { return e.message }

func refusal(status int, code, param, format string, args ...any) *apiError {
	return &apiError{status, code, param, fmt.Sprintf(format, args...)}
}

var modelErrors = []struct {
	kind   error
	status int
	code   string
}{
	{llm.ErrContextLength, http.StatusBadRequest, "context_length_exceeded"},
	{llm.ErrInvalid, http.StatusBadRequest, "invalid_value"},
	{llm.ErrUnsupported, http.StatusBadRequest, "unsupported_value"},
	{llm.ErrBusy, http.StatusTooManyRequests, "rate_limit_exceeded"},
	{llm.ErrClosed, http.StatusServiceUnavailable, "shutting_down"},
	{llm.ErrUnhealthy, http.StatusServiceUnavailable, "model_unhealthy"},
	{errClientGone, statusClientGone, "cancelled"},
	{context.Canceled, statusClientGone, "cancelled"},
	{context.DeadlineExceeded, http.StatusGatewayTimeout, "timeout"},
}

func classify(err error) *apiError {
	if e, ok := errors.AsType[*apiError](err); ok {
		return e
	}
	for _, known := range modelErrors {
		if errors.Is(err, known.kind) {
			return &apiError{status: known.status, code: known.code, message: err.Error()}
		}
	}
	return &apiError{status: http.StatusInternalServerError, code: "internal_error", message: err.Error()}
}

func (e *apiError) body() object {
	kind := "invalid_request_error"
	switch {
	case e.status == http.StatusTooManyRequests:
		kind = "rate_limit_error"
	case e.status >= http.StatusInternalServerError:
		kind = "server_error"
	}
	var param any
	if e.param != "" {
		param = e.param
	}
	return object{"error": object{"message": fmt.Sprintf("%.*s", maxMessageLength, e.message), "type": kind, "param": param, "code": e.code}}
}
