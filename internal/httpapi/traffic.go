package httpapi

import (
	"context"
	"sync/atomic"
)

// traffic counts the requests in flight, and can end them all.
type traffic struct {
	inFlight atomic.Int64
	aborted  context.Context
	abort    context.CancelFunc
}

func newTraffic() *traffic {
	t := new(traffic)
	t.aborted, t.abort = context.WithCancel(context.Background())
	return t
}

// enter counts a request until leave. Its context also ends on abort, with the cause errAborted.
func (t *traffic) enter(request context.Context) (ctx context.Context, leave func()) {
	t.inFlight.Add(1)
	ctx, cancel := context.WithCancelCause(request)
	if t.aborted.Err() != nil {
		cancel(errAborted) // AfterFunc would do so only in a moment
	}
	stop := context.AfterFunc(t.aborted, func() { cancel(errAborted) })
	return ctx, func() {
		stop()
		cancel(nil)
		t.inFlight.Add(-1)
	}
}
