package openai

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/weft/weft/internal/budget"
)

// writeBlock is how much is written under one deadline, so that the time-out measures progress.
const writeBlock = 16 << 10

// An exchange is one request and its response.
type exchange struct {
	http.ResponseWriter
	request *http.Request
	ctx     context.Context // ends with the request's, or by Handler.Abort
	control *http.ResponseController
	options Options
	memory  *budget.Lease
	encoder encoder
	id      string
	started time.Time

	status    int  // the outcome; for a stream that fails, not what the header said
	sent      bool // the header has gone
	streaming bool
}

func (h *Handler) newExchange(ctx context.Context, w http.ResponseWriter, r *http.Request) *exchange {
	x := &exchange{
		ResponseWriter: w, request: r, ctx: ctx, control: http.NewResponseController(w),
		options: h.options, memory: h.memory.leaseForBody(r), id: rand.Text(), started: time.Now(),
	}
	w.Header().Set("X-Request-Id", x.id)
	x.setWriteDeadline(time.Time{})
	return x
}

// The deadlines do nothing behind middleware that hides the connection.
func (x *exchange) setReadDeadline(t time.Time)  { _ = x.control.SetReadDeadline(t) }
func (x *exchange) setWriteDeadline(t time.Time) { _ = x.control.SetWriteDeadline(t) }

func (x *exchange) allowWrite() { x.setWriteDeadline(time.Now().Add(x.options.WriteTimeout)) }

func (x *exchange) finish() {
	x.memory.Release()
	x.allowWrite() // for what net/http writes once the handler has returned
}

// send writes data, after the header if that has not gone yet.
func (x *exchange) send(status int, contentType string, data []byte) error {
	defer x.setWriteDeadline(time.Time{}) // over HTTP/2 it would fire even between writes
	if !x.sent {
		x.Header().Set("Content-Type", contentType)
		x.Header().Set("Cache-Control", "no-cache")
		x.WriteHeader(status)
		x.status, x.sent = status, true
	}
	for block := range slices.Chunk(data, writeBlock) {
		x.allowWrite()
		_, err := x.Write(block)
		if err == nil && x.streaming {
			err = x.control.Flush()
		}
		if err != nil && !errors.Is(err, http.ErrNotSupported) {
			return fmt.Errorf("%w: %w", errClientGone, err)
		}
	}
	return nil
}

func (x *exchange) sendJSON(status int, v any) error {
	return x.encoder.encode(func(data []byte) error { return x.send(status, "application/json", data) }, "", v, "\n")
}

func (x *exchange) sendEvent(v any) error {
	return x.encoder.encode(x.sendToStream, "data: ", v, "\n\n")
}

func (x *exchange) sendToStream(data []byte) error {
	if !x.streaming {
		x.streaming = true
		x.Header().Set("X-Accel-Buffering", "no") // or nginx holds the events back
	}
	return x.send(http.StatusOK, "text/event-stream", data)
}

// fail reports err in the best way left. A stream that has begun ends with an
// error event and no [DONE], which the official clients raise as an error.
func (x *exchange) fail(err error) {
	if errors.Is(err, context.Canceled) && errors.Is(context.Cause(x.ctx), errAborted) {
		err = errAborted
	}
	e := classify(err)
	if e.status >= http.StatusInternalServerError {
		x.options.Logger.ErrorContext(x.ctx, "request failed", "id", x.id, "error", err)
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
