package cluster

import (
	"bytes"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"io"
)

// A connection over the network opens with each end proving that it has the key, which is itself never sent:
//
//	worker → opening    leader → opening    worker → proof    leader → proof
//
// A proof is the HMAC of both openings. The leader gives its own only for a right one, so a stranger learns nothing from it.
// Until then nothing is read but these few bytes.

// protocol has a number that changes with the meaning of any message. Its line end makes an HTTP server answer at once.
const protocol, protocolName = "weft group 001\r\n", "weft group "

var (
	errStranger = errors.New("it is not a rank of Weft")
	errProtocol = errors.New("it is a different build of Weft, with another protocol")
	errKey      = errors.New("it has a different group key")
)

type opening struct {
	Protocol [len(protocol)]byte
	LinkOf   uint16 // the rank whose link the connection is to be; 0 if it is for messages
	Nonce    [32]byte
}

type proof [sha256.Size]byte

func newOpening(linkOf int) opening {
	o := opening{Protocol: [len(protocol)]byte([]byte(protocol)), LinkOf: uint16(linkOf)}
	_, _ = rand.Read(o.Nonce[:]) // it never fails
	return o
}

func readOpening(r io.Reader) (o opening, err error) {
	if err := binary.Read(r, binary.LittleEndian, &o); err != nil {
		return o, err
	}
	switch {
	case !bytes.HasPrefix(o.Protocol[:], []byte(protocolName)):
		return o, errStranger
	case string(o.Protocol[:]) != protocol:
		return o, errProtocol
	}
	return o, nil
}

func prove(key, role string, worker, leader opening) proof {
	mac := hmac.New(sha256.New, []byte(key))
	mac.Write([]byte(role))
	_ = binary.Write(mac, binary.LittleEndian, [...]opening{worker, leader}) // a hash takes every write
	return proof(mac.Sum(nil))
}

func checkProof(r io.Reader, wanted proof) error {
	var given proof
	if _, err := io.ReadFull(r, given[:]); err != nil {
		return err
	}
	if !hmac.Equal(given[:], wanted[:]) {
		return errKey
	}
	return nil
}

// proveToLeader is the worker's side.
func proveToLeader(conn io.ReadWriter, key string, linkOf int) error {
	worker := newOpening(linkOf)
	if err := binary.Write(conn, binary.LittleEndian, worker); err != nil {
		return err
	}
	leader, err := readOpening(conn)
	if err != nil {
		return err
	}
	if err := binary.Write(conn, binary.LittleEndian, prove(key, "worker", worker, leader)); err != nil {
		return err
	}
	return checkProof(conn, prove(key, "leader", worker, leader))
}

// challengeWorker is the leader's side.
func challengeWorker(conn io.ReadWriter, key string) (linkOf int, err error) {
	worker, err := readOpening(conn)
	if err != nil && !errors.Is(err, errProtocol) {
		return 0, err
	}
	leader := newOpening(0)
	if err := errors.Join(err, binary.Write(conn, binary.LittleEndian, leader)); err != nil { // another build learns of it too
		return 0, err
	}
	if err := checkProof(conn, prove(key, "worker", worker, leader)); err != nil {
		_ = binary.Write(conn, binary.LittleEndian, proof{}) // so that the worker knows it for a refusal
		return 0, err
	}
	return int(worker.LinkOf), binary.Write(conn, binary.LittleEndian, prove(key, "leader", worker, leader))
}
