package cluster

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"time"

	"github.com/weft/weft/internal/printable"
)

const (
	// handshakeTime is allowed to a new connection for proving the key and saying hello.
	handshakeTime = 10 * time.Second
	// reminderTime is how often a rank says that it still waits for the others.
	reminderTime = 30 * time.Second
)

// Accept admits workers from the network until the group is whole, and then closes the listener. A connection that is
// refused is logged, and ends nothing: its worker can be put right and started again.
func (l *Leader) Accept(ctx context.Context, listener net.Listener, key string, limit time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, limit)
	var accepting sync.WaitGroup
	defer accepting.Wait()
	defer cancel()
	accepting.Go(func() {
		<-ctx.Done()
		_ = listener.Close() // that only ends Accept
	})
	accepting.Go(func() {
		for ctx.Err() == nil {
			if conn, err := listener.Accept(); err == nil {
				accepting.Go(func() { l.examine(ctx, conn, key) })
			} else {
				sleep(ctx, retryTime) // the process may be out of descriptors for a while
			}
		}
	})
	var absent []int
	err := l.awaitWorkers(ctx, func(ranks []int) {
		absent = ranks
		l.log.Info("waiting for workers", "ranks", ranks, "address", listener.Addr().String())
	})
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("ranks %v have not joined at %s in time: %w", absent, listener.Addr(), err)
	}
	return err
}

// awaitWorkers returns once every worker has its link. Until then it tells remind which have not, from time to time.
func (l *Leader) awaitWorkers(ctx context.Context, remind func(absent []int)) error {
	for absent := l.absent(); len(absent) > 0; absent = l.absent() {
		remind(absent)
		select {
		case <-l.arrived:
		case <-time.After(reminderTime):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

func (l *Leader) absent() (ranks []int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for i, m := range l.workers {
		if m == nil || m.link == nil {
			ranks = append(ranks, i+1)
		}
	}
	return ranks
}

// examine takes a new connection as a worker's, or closes it.
func (l *Leader) examine(ctx context.Context, conn net.Conn, key string) {
	host, _, _ := net.SplitHostPort(conn.RemoteAddr().String()) // every address of TCP has both
	var linkOf int
	var hello Hello
	c := newChannel(conn)
	err := handshake(ctx, conn, func() (err error) {
		if linkOf, err = challengeWorker(conn, key); err != nil || linkOf > 0 {
			return err
		}
		return c.receive(&hello)
	})
	switch {
	case err != nil:
	case linkOf > 0:
		err = l.connectLink(linkOf, conn)
	default:
		if err = l.judge(hello); err == nil {
			err = l.admit(hello.Rank, host, c)
		}
		if err != nil {
			c.sendLast(verdict{Refusal: err.Error()})
		}
	}
	if err != nil {
		c.close()
		if ctx.Err() == nil {
			l.log.Warn("refused a connection", "from", host, "reason", printable.Text(err.Error()))
		}
	}
}

// handshake calls talk, and closes the connection if that outlasts handshakeTime or ctx.
func handshake(ctx context.Context, conn net.Conn, talk func() error) error {
	ctx, cancel := context.WithTimeout(ctx, handshakeTime)
	defer cancel()
	keep := context.AfterFunc(ctx, func() { _ = conn.Close() }) // that only ends talk
	err := talk()
	if !keep() {
		return fmt.Errorf("the other end has not answered in %v", handshakeTime)
	}
	return err
}

// judge returns why a worker cannot be a rank of this group, or nil.
func (l *Leader) judge(h Hello) error {
	switch difference := h.Build.differsFrom(l.self.Build); {
	case h.Backend != l.self.Backend:
		return fmt.Errorf("rank %d runs on %.40s, and the leader on %s", h.Rank, h.Backend, l.self.Backend)
	case difference != "":
		return fmt.Errorf("rank %d is a different build of Weft: %s", h.Rank, difference)
	case h.Ranks != l.self.Ranks:
		return fmt.Errorf("rank %d is one of %d ranks, and the leader of %d", h.Rank, h.Ranks, l.self.Ranks)
	case h.Rank < 1 || h.Rank >= h.Ranks:
		return fmt.Errorf("rank %d is not among the workers, which are 1 to %d", h.Rank, h.Ranks-1)
	case h.Model != l.self.Model:
		return fmt.Errorf("rank %d has a different model: its %.200s has the fingerprint %.12s, and the leader's %s has %.12s",
			h.Rank, h.ModelName, h.Model, l.self.ModelName, l.self.Model)
	}
	return nil
}

// admit gives a worker its place and the terms, if the place is free.
func (l *Leader) admit(rank int, place string, c *channel) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if taken := l.workers[rank-1]; taken != nil {
		return fmt.Errorf("%s has joined already", taken.name)
	}
	if err := l.Err(); err != nil {
		return err
	}
	if err := c.send(verdict{Terms: l.terms}); err != nil { // it is the first that is sent, and small, so this does not wait
		return err
	}
	m := &member{name: fmt.Sprintf("rank %d (%s)", rank, place), channel: c, rooms: make(chan Room, 1)}
	l.workers[rank-1] = m
	l.attend(m)
	return nil
}

func (l *Leader) connectLink(rank int, conn net.Conn) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if rank > len(l.workers) || l.workers[rank-1] == nil || l.workers[rank-1].link != nil {
		return fmt.Errorf("rank %d is not expected to connect", rank)
	}
	m := l.workers[rank-1]
	m.link = &watchedLink{Conn: conn, lost: func(err error) {
		if !errors.Is(err, net.ErrClosed) && !errors.Is(err, io.ErrClosedPipe) { // or else it was this end that closed it
			l.lose(m, err)
		}
	}}
	context.AfterFunc(l.life, func() { _ = conn.Close() }) // the weft.Group may not have taken it over yet
	select {
	case l.arrived <- struct{}{}:
	default:
	}
	return nil
}

// Local admits a worker that runs in this process, on the device that place names.
func (l *Leader) Local(ctx context.Context, rank int, place string) (*Worker, error) {
	leaderEnd, workerEnd := net.Pipe()
	leaderLink, workerLink := net.Pipe()
	c := newChannel(workerEnd)
	var admitting sync.WaitGroup
	var v verdict
	admitting.Go(func() { _ = c.receive(&v) }) // it fails only if admit does
	err := l.admit(rank, place, newChannel(leaderEnd))
	if err == nil {
		err = l.connectLink(rank, leaderLink)
	} else {
		c.close()
	}
	admitting.Wait()
	if err != nil {
		return nil, err
	}
	return startWorker(ctx, c, workerLink, Hello{Rank: rank, Ranks: l.self.Ranks}, v.Terms), nil
}
