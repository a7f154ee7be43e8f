package httpapi

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/weft/weft/internal/budget"
	"github.com/weft/weft/llm"
)

// WriteBlock is how much is written under one deadline, so that the time-out measures progress.
const WriteBlock = 16 << 10

// An Exchange is one request and its response.
type Exchange struct {
	*Site
	*Served // the request's model, which is nil until [Exchange.Parse] has chosen it
	http.ResponseWriter
	Request *http.Request
	Context context.Context // ends with the request's, or by [Site.Abort]
	ID      string          // as in the header X-Request-Id
	Started time.Time
	// FailStream, if a route sets it, sends the last events of a stream that fails, in place of the format's error event.
	FailStream func(*Error) error

	format  *Format
	wanted  llm.Task // the route's
	control *http.ResponseController
	encoder encoder

	requestLease, answerLease *budget.Lease
	kept, held                int64 // see Keep and Hold

	status    int  // the outcome; for a stream that fails, not what the header said
	sent      bool // the header has gone
	streaming bool
}

func (s *Site) newExchange(ctx context.Context, w http.ResponseWriter, r *http.Request, format *Format) *Exchange {
	x := &Exchange{
		Site: s, ResponseWriter: w, Request: r, Context: ctx, ID: rand.Text(), Started: time.Now(),
		format: format, control: http.NewResponseController(w),
		requestLease: s.Memory.leaseForBody(r), answerLease: s.Memory.Answers.Lease(),
	}
	w.Header().Set("X-Request-Id", x.ID)
	if format.IDHeader != "" {
		w.Header().Set(format.IDHeader, x.ID)
	}
	x.setWriteDeadline(time.Time{})
	return x
}

// The deadlines do nothing behind middleware that hides the connection.
func (x *Exchange) setReadDeadline(t time.Time)  { _ = x.control.SetReadDeadline(t) }
func (x *Exchange) setWriteDeadline(t time.Time) { _ = x.control.SetWriteDeadline(t) }

func (x *Exchange) allowWrite() { x.setWriteDeadline(time.Now().Add(x.Options.WriteTimeout)) }

func (x *Exchange) finish() {
	x.requestLease.Release()
	x.answerLease.Release()
	x.allowWrite() // for what net/http writes once the handler has returned
}

// send writes data, after the header if that has not gone yet.
func (x *Exchange) send(status int, contentType string, data []byte) error {
	defer x.setWriteDeadline(time.Time{}) // over HTTP/2 it would fire even between writes
	if !x.sent {
		x.Header().Set("Content-Type", contentType)
		x.Header().Set("Cache-Control", "no-cache")
		x.WriteHeader(status)
		x.status, x.sent = status, true
	}
	for block := range slices.Chunk(data, WriteBlock) {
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

// SendJSON sends the whole response. v is an [Object], a [List], a []any of those, or anything that encoding/json can write.
func (x *Exchange) SendJSON(status int, v any) error {
	return x.encoder.encode(func(data []byte) error { return x.send(status, "application/json", data) }, "", v, "\n")
}

// SendEvent sends a server-sent event whose data is v, as for SendJSON. The name may be empty. The first begins the stream.
func (x *Exchange) SendEvent(name string, v any) error {
	prefix := "data: "
	if name != "" {
		prefix = "event: " + name + "\n" + prefix
	}
	return x.encoder.encode(x.sendToStream, prefix, v, "\n\n")
}

// SendData sends an event whose data is a line of plain text.
func (x *Exchange) SendData(line string) error {
	return x.sendToStream([]byte("data: " + line + "\n\n"))
}

// Streaming reports whether an event has been sent.
func (x *Exchange) Streaming() bool { return x.streaming }

func (x *Exchange) sendToStream(data []byte) error {
	if !x.streaming {
		x.streaming = true
		x.Header().Set("X-Accel-Buffering", "no") // or nginx holds the events back
	}
	return x.send(http.StatusOK, "text/event-stream", data)
}

// fail reports err in the best way left. A stream that has begun ends with an error event, which the official clients raise.
func (x *Exchange) fail(err error) {
	if errors.Is(err, context.Canceled) && errors.Is(context.Cause(x.Context), errAborted) {
		err = errAborted
	}
	e := Classify(err)
	if e.Status >= http.StatusInternalServerError {
		x.Options.Logger.ErrorContext(x.Context, "request failed", "id", x.ID, "error", err)
	}
	// If this write fails too, there is nobody left to tell.
	switch {
	case x.streaming && x.FailStream != nil:
		_ = x.FailStream(e)
	case x.streaming:
		_ = x.SendEvent(x.format.ErrorEvent, x.format.ErrorBody(e))
	case !x.sent:
		if e.Status == http.StatusTooManyRequests {
			x.Header().Set("Retry-After", "1")
		}
		_ = x.SendJSON(e.Status, x.format.ErrorBody(e))
	}
	x.status = e.Status
}
