package cluster

import (
	"encoding/gob"
	"errors"
	"io"
	"net"
	"sync"
	"time"
)

// farewellTime is the longest that a rank spends on telling another why the group has ended.
const farewellTime = time.Second

// channel is a connection for messages. Any goroutine may send, and one receives.
type channel struct {
	conn    net.Conn
	silence wait // since the last message arrived
	decoder *gob.Decoder

	sending sync.Mutex
	encoder *gob.Encoder
}

func newChannel(conn net.Conn) *channel {
	return &channel{conn: conn, decoder: gob.NewDecoder(conn), encoder: gob.NewEncoder(conn)}
}

func (c *channel) send(message any) error {
	c.sending.Lock()
	defer c.sending.Unlock()
	return c.encoder.Encode(message)
}

func (c *channel) receive(message any) error {
	c.silence.begin()
	defer c.silence.end()
	return c.decoder.Decode(message)
}

// sendLast is send for a rank that may have died or stalled. It also ends any send that waits for that rank.
func (c *channel) sendLast(message any) {
	_ = c.conn.SetWriteDeadline(time.Now().Add(farewellTime)) // it fails only if the connection is closed
	_ = c.send(message)                                       // the group has ended either way
}

func (c *channel) close() { _ = c.conn.Close() } // as above

// describeLoss says what an error of a connection shows of the rank at its other end.
func describeLoss(err error) string {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.ErrClosedPipe) {
		return "has gone: its connection was closed"
	}
	var network *net.OpError
	if errors.As(err, &network) {
		err = network.Err // without the addresses
	}
	return "has gone: " + err.Error()
}
