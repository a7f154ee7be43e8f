package cluster

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"time"

	"github.com/weft/weft/internal/printable"
)

// retryTime is how soon a worker tries again to reach a leader that is not there yet.
const retryTime = 200 * time.Millisecond

// refusal is an answer that trying again would not change.
type refusal struct{ error }

// Address is where a leader listens, and the key that it wants.
type Address struct{ HostPort, Key string }

// Dial joins a leader, for which it waits up to limit. The worker lives until ctx ends, and the caller closes it.
func Dial(ctx context.Context, leader Address, self Hello, limit time.Duration, log *slog.Logger) (*Worker, error) {
	limited, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	var reminded time.Time
	var obstacle error
	for {
		c, terms, err := leader.apply(limited, self)
		switch {
		case err == nil:
			link, err := leader.connect(limited, self.Rank, nil)
			if err != nil {
				c.close()
				return nil, fmt.Errorf("the leader at %s took one connection, but not the second: %w", leader.HostPort, err)
			}
			return startWorker(ctx, c, link, self, terms), nil
		case errors.As(err, new(refusal)):
			return nil, fmt.Errorf("cannot join the leader at %s: %w", leader.HostPort, err)
		case limited.Err() == nil || obstacle == nil:
			obstacle = err
		}
		if time.Since(reminded) >= reminderTime && limited.Err() == nil {
			log.Info("waiting for the leader", "rank", self.Rank, "address", leader.HostPort, "error", err)
			reminded = time.Now()
		}
		if !sleep(limited, retryTime) {
			return nil, fmt.Errorf("no leader has answered at %s (%s): %w", leader.HostPort, obstacle.Error(), limited.Err())
		}
	}
}

// apply says hello on a new connection, and returns that if the leader takes the worker.
func (a Address) apply(ctx context.Context, self Hello) (c *channel, terms Terms, err error) {
	var v verdict
	_, err = a.connect(ctx, 0, func(conn net.Conn) error {
		c = newChannel(conn)
		if err := c.send(self); err != nil {
			return err
		}
		if err := c.receive(&v); err != nil || v.Refusal == "" {
			return err
		}
		return refusal{errors.New(printable.Text(v.Refusal))}
	})
	return c, v.Terms, err
}

// connect makes a connection on which both ends have proved the key, and on which talk, unless it is nil, has succeeded.
func (a Address) connect(ctx context.Context, linkOf int, talk func(net.Conn) error) (net.Conn, error) {
	conn, err := (&net.Dialer{Timeout: handshakeTime}).DialContext(ctx, "tcp", a.HostPort)
	if err != nil {
		return nil, err
	}
	err = handshake(ctx, conn, func() error {
		err := proveToLeader(conn, a.Key, linkOf)
		switch {
		case errors.Is(err, errKey), errors.Is(err, errProtocol), errors.Is(err, errStranger):
			return refusal{err}
		case err != nil || talk == nil:
			return err
		}
		return talk(conn)
	})
	if err != nil {
		_ = conn.Close() // err is the cause
		return nil, err
	}
	return conn, nil
}
