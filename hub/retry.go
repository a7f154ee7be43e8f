package hub

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/weft/weft/internal/printable"
)

const (
	maxAttempts = 5 // in a row, without progress
	// maxWait is twice the window in which the Hub counts requests. A server that asks for more is not waited for.
	maxWait = 10 * time.Minute
)

// A transient error may go away on another attempt.
type transient struct {
	error
	wait        time.Duration // what the server asked for
	advanced    bool          // the attempt got further than any before it
	rateLimited bool
}

func (t transient) Unwrap() error { return t.error }

func isTransient(err error) bool {
	_, ok := errors.AsType[transient](err)
	return ok
}

// retry repeats attempt while it fails with a transient error. Progress resets
// the count, so that a large file gets through a link that keeps dropping.
func (r *remote) retry(ctx context.Context, attempt func() error) error {
	for failures := 1; ; failures++ {
		err := attempt()
		t, ok := errors.AsType[transient](err)
		switch {
		case err != nil && ctx.Err() != nil:
			return ctx.Err()
		case !ok || r.optional:
			return err
		case t.wait > maxWait:
			return fmt.Errorf("%w; try again in %v", err, t.wait.Round(time.Minute))
		case t.advanced:
			failures = 1
		case failures == maxAttempts:
			return fmt.Errorf("gave up after %d attempts: %w", maxAttempts, err)
		}
		wait := r.backOff << (failures - 1)
		wait += rand.N(wait/2 + 1) // random, so that servers which start together do not all retry at once
		wait += t.wait
		if r.Waiting != nil && (t.rateLimited || t.wait > 0) {
			r.Waiting(wait, printable.Text(err.Error()))
		}
		if err := sleep(ctx, wait); err != nil {
			return err
		}
	}
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}
