// Package budget shares an amount of memory among the requests in flight, by making them wait for each other.
//
// A request states its needs as they become known, so several could each hold a part and wait for the rest. To end that,
// one at a time may go over the limit. The total is therefore at most the limit, plus what one request takes, plus a
// small allowance for each, which lets ordinary requests pass however many large ones are waiting.
package budget

import (
	"context"
	"sync"
)

// Budget is safe for concurrent use.
type Budget struct {
	limit, allowance int64

	mu        sync.Mutex
	used      int64         // by all leases, beyond their allowances
	overdrawn *Lease        // the one that has taken used past the limit
	freed     chan struct{} // closed, and replaced, whenever used falls
}

// New returns a budget of limit bytes, in which each lease has allowance bytes for nothing.
func New(limit, allowance int64) *Budget {
	return &Budget{limit: limit, allowance: allowance, freed: make(chan struct{})}
}

// Lease is one request's part of a budget. It is for one goroutine at a time.
type Lease struct {
	budget  *Budget
	charged int64
}

// Lease returns a lease of no bytes.
func (b *Budget) Lease() *Lease { return &Lease{budget: b} }

// Resize makes the lease cover that many bytes. To grow, it waits for room or for the end of ctx.
func (l *Lease) Resize(ctx context.Context, bytes int64) error {
	charge := max(bytes-l.budget.allowance, 0)
	for charge != l.charged {
		if freed := l.tryCharge(charge); freed != nil {
			select {
			case <-freed:
			case <-ctx.Done():
				return context.Cause(ctx)
			}
		}
	}
	return nil
}

// Release gives back all that the lease covers.
func (l *Lease) Release() {
	if l.charged > 0 {
		l.tryCharge(0)
	}
}

// tryCharge sets what the lease is charged and returns nil, or else returns what to wait for before trying again.
func (l *Lease) tryCharge(charge int64) (freed <-chan struct{}) {
	b := l.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	used := b.used + charge - l.charged
	switch {
	case used <= b.limit:
		b.overdrawn = nil
	case used < b.used:
	case b.overdrawn == nil || b.overdrawn == l:
		b.overdrawn = l
	default:
		return b.freed
	}
	if used < b.used {
		close(b.freed)
		b.freed = make(chan struct{})
	}
	b.used, l.charged = used, charge
	return nil
}
