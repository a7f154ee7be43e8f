package openai

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"time"
)

// An object is a JSON object of a response.
type object = map[string]any

// An exchange is one request and its response.
type exchange struct {
	http.ResponseWriter
	request   *http.Request
	control   *http.ResponseController
	options   Options
	id        string
	started   time.Time
	status    int  // the outcome; for a stream that fails, not what the header said
	sent      bool // the header has gone
	streaming bool
}

func newExchange(w http.ResponseWriter, r *http.Request, options Options) *exchange {
	x := &exchange{ResponseWriter: w, request: r, control: http.NewResponseController(w), options: options, id: rand.Text(), started: time.Now()}
	w.Header().Set("X-Request-Id", x.id)
	x.setDeadline(time.Time{})
	return x
}

// setDeadline does nothing behind middleware that hides the connection.
func (x *exchange) setDeadline(t time.Time) { _ = x.control.SetWriteDeadline(t) }

// finish bounds what net/http writes once the handler has returned.
func (x *exchange) finish() { x.setDeadline(time.Now().Add(x.options.WriteTimeout)) }

func (x *exchange) readBody() ([]byte, error) {
	limit := x.options.MaxBodyBytes
	tooLarge := refusal(http.StatusRequestEntityTooLarge, "request_too_large", "", "the request's body is over the limit of %d bytes", limit)
	if x.request.ContentLength > limit {
		return nil, tooLarge
	}
	body, err := io.ReadAll(http.MaxBytesReader(x.ResponseWriter, x.request.Body, limit))
	if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return nil, tooLarge
	}
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		return nil, refusal(http.StatusRequestTimeout, "timeout", "", "the request's body came too slowly")
	case err != nil:
		return nil, refusal(http.StatusBadRequest, "invalid_json", "", "the request's body cannot be read: %v", err)
	}
	return body, nil
}

// send writes data, after the header if that has not gone yet.
func (x *exchange) send(status int, contentType string, data []byte) error {
	x.setDeadline(time.Now().Add(x.options.WriteTimeout))
	defer x.setDeadline(time.Time{}) // over HTTP/2 it would fire even between writes
	if !x.sent {
		x.Header().Set("Content-Type", contentType)
		x.Header().Set("Cache-Control", "no-cache")
		x.WriteHeader(status)
		x.status, x.sent = status, true
	}
	_, err := x.Write(data)
	if err == nil && x.streaming {
		err = x.control.Flush()
	}
	if err != nil && !errors.Is(err, http.ErrNotSupported) {
		return fmt.Errorf("%w: %w", errClientGone, err)
	}
	return nil
}

// encode returns prefix, v as one line of JSON, and a line end.
func encode(prefix string, v any) ([]byte, error) {
	buf := bytes.NewBufferString(prefix)
	encoder := json.NewEncoder(buf)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(v)
	return buf.Bytes(), err
}

func (x *exchange) sendJSON(status int, v any) error {
	data, err := encode("", v)
	if err != nil {
		return err
	}
	return x.send(status, "application/json", data)
}

func (x *exchange) sendEvent(v any) error {
	data, err := encode("data: ", v)
	if err != nil {
		return err
	}
	return x.sendRawEvent(append(data, '\n'))
}

func (x *exchange) sendRawEvent(event []byte) error {
	if !x.streaming {
		x.streaming = true
		x.Header().Set("X-Accel-Buffering", "no") // or nginx holds the events back
	}
	return x.send(http.StatusOK, "text/event-stream", event)
}

// fail reports err in the best way left. A stream that has begun ends with an
// error event and no [DONE], which the official clients raise as an error.
func (x *exchange) fail(err error) {
	e := classify(err)
	if e.status >= http.StatusInternalServerError {
		x.options.Logger.ErrorContext(x.request.Context(), "request failed", "id", x.id, "error", err)
	}
	// If this write fails too, there is nobody left to tell.
	switch {
	case x.streaming:
		_ = x.sendEvent(e.body())
	case !x.sent:
		if e.status == http.StatusTooManyRequests {
			x.Header().Set("Retry-After", "1")
		}
		_ = x.sendJSON(e.status, e.body())
	}
	x.status = e.status
}
