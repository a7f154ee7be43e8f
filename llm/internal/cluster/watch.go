package cluster

import (
	"context"
	"net"
	"sync/atomic"
	"time"
)

// A rank that dies has its connections closed, which shows at once. One that stalls shows only by taking too long, so every
// wait for another rank is counted. It is counted in ticks and not by the clock: a process that was itself suspended then
// loses one tick, and does not wake to find all the others overdue.

// ticksPerTimeout is also how many heartbeats a rank sends in that time.
const ticksPerTimeout = 10

// wait counts the ticks for which something has been awaited.
type wait struct {
	state atomic.Int32 // 0 while nothing is, and then 1 more than the ticks
}

func (w *wait) begin()     { w.state.Store(1) }
func (w *wait) end()       { w.state.Store(0) }
func (w *wait) ticks() int { return max(int(w.state.Load())-1, 0) }

// overdue counts a tick, and reports whether the wait has now lasted the timeout.
func (w *wait) overdue() bool {
	state := w.state.Load()
	return state > 0 && w.state.CompareAndSwap(state, state+1) && state >= ticksPerTimeout
}

// eachTick calls do until ctx ends.
func eachTick(ctx context.Context, timeout time.Duration, do func()) {
	for sleep(ctx, timeout/ticksPerTimeout) {
		do()
	}
}

// sleep reports whether the time passed before ctx ended.
func sleep(ctx context.Context, duration time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(duration):
		return true
	}
}

// watchedLink is the leader's end of a worker's link. On a CPU all collectives go through these, so the one that the leader
// waits on is the rank that holds a step up.
type watchedLink struct {
	net.Conn
	waiting wait
	lost    func(error) // is called before the error is returned, and so before it can spread to other ranks
}

func (l *watchedLink) Read(data []byte) (int, error) { return l.transfer(l.Conn.Read, data) }

// Write goes in pieces, so that a slow network is not taken for a stalled one.
func (l *watchedLink) Write(data []byte) (written int, err error) {
	const pieceBytes = 1 << 20
	for written < len(data) && err == nil {
		var n int
		n, err = l.transfer(l.Conn.Write, data[written:min(written+pieceBytes, len(data))])
		written += n
	}
	return written, err
}

func (l *watchedLink) transfer(move func([]byte) (int, error), data []byte) (int, error) {
	l.waiting.begin()
	defer l.waiting.end()
	n, err := move(data)
	if err != nil {
		l.lost(err)
	}
	return n, err
}
