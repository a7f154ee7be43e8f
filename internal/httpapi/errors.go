package httpapi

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
	errAborted    = Refusal(http.StatusServiceUnavailable, "shutting_down", "", "the server is shutting down, and cut this request off")
)

// An Error is a fault in the client's terms. Each [Format] gives it its own shape.
type Error struct {
	Status      int
	Code, Param string // OpenAI's code; the parameter at fault, if one is
	Message     string
	Cause       error // the model's error, if it is one
}

func (e *Error) Error() string { return e.Message }

// Refusal returns an error that reaches the client as it is.
func Refusal(status int, code, param, format string, args ...any) *Error {
	return &Error{Status: status, Code: code, Param: param, Message: fmt.Sprintf(format, args...)}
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

// Classify puts any error in the client's terms, with a message of bounded length.
func Classify(err error) *Error {
	e := Error{Status: http.StatusInternalServerError, Code: "internal_error", Message: err.Error(), Cause: err}
	if refusal, ok := errors.AsType[*Error](err); ok {
		e = *refusal
	} else {
		for _, known := range modelErrors {
			if errors.Is(err, known.kind) {
				e.Status, e.Code = known.status, known.code
				break
			}
		}
	}
	e.Message = fmt.Sprintf("%.*s", maxMessageLength, e.Message)
	return &e
}
