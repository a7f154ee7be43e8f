package httpapi

import (
	"context"
	"errors"
	"io"
	"net/http"
	"os"
	"time"
)

const defaultReadTimeout = time.Minute

// readTimeout is how long a client may send nothing.
func (x *Exchange) readTimeout() time.Duration {
	if server, ok := x.Context.Value(http.ServerContextKey).(*http.Server); ok && server.ReadTimeout > 0 {
		return server.ReadTimeout
	}
	return defaultReadTimeout
}

// upload reads a request's body for as long as it makes progress.
type upload struct {
	x    *Exchange
	body io.Reader
}

func (u *upload) Read(p []byte) (int, error) {
	u.x.setReadDeadline(time.Now().Add(u.x.readTimeout()))
	if u.x.Context.Err() != nil { // or the deadline has just replaced the one that was to end this read
		return 0, context.Cause(u.x.Context)
	}
	return u.body.Read(p)
}

// receive hands the body to read, and puts what goes wrong in the client's terms.
func (x *Exchange) receive(read func(io.Reader) error) error {
	limit := x.Options.MaxBodyBytes
	tooLarge := Refusal(http.StatusRequestEntityTooLarge, "request_too_large", "", "the request's body is over the limit of %d bytes", limit)
	if x.Request.ContentLength > limit {
		return tooLarge
	}
	u := &upload{x: x, body: http.MaxBytesReader(x.ResponseWriter, x.Request.Body, limit)}

	interrupted := make(chan struct{})
	stop := context.AfterFunc(x.Context, func() {
		x.setReadDeadline(time.Now())
		close(interrupted)
	})
	err := read(u)
	if !stop() {
		<-interrupted
	}

	_, isTooLarge := errors.AsType[*http.MaxBytesError](err)
	switch {
	case err == nil:
		x.setReadDeadline(time.Time{}) // net/http goes on reading, to notice a client that leaves
		return nil
	case isTooLarge:
		return tooLarge
	case errors.Is(context.Cause(x.Context), errAborted):
		return errAborted
	case errors.Is(err, errNoMemory):
		return err
	case errors.Is(err, os.ErrDeadlineExceeded):
		return Refusal(http.StatusRequestTimeout, "timeout", "", "the request's body came too slowly: nothing arrived for %v", x.readTimeout())
	case x.Context.Err() != nil:
		return x.Context.Err()
	}
	return Refusal(http.StatusBadRequest, "invalid_json", "", "the request's body cannot be read: %v", err)
}

// readBody returns the body, with a lease on the memory that parsing it takes.
func (x *Exchange) readBody() (body []byte, err error) {
	err = x.receive(func(r io.Reader) error {
		body, err = io.ReadAll(&leasingReader{x: x, Reader: r})
		return err
	})
	if err != nil {
		return nil, err
	}
	return body, x.Reserve(parsingPerByte * int64(len(body)))
}

// skipBody lets a client finish sending. Many would otherwise see a broken connection instead of the refusal.
func (x *Exchange) skipBody() error {
	return x.receive(func(r io.Reader) error {
		_, err := io.Copy(io.Discard, r)
		return err
	})
}

// leasingReader pays for the bytes that have come, not for those that a header promises.
type leasingReader struct {
	io.Reader
	x    *Exchange
	read int64
}

func (r *leasingReader) Read(p []byte) (int, error) {
	if err := r.x.Reserve(readingPerByte * r.read); err != nil {
		return 0, err
	}
	n, err := r.Reader.Read(p)
	r.read += int64(n)
	return n, err
}
