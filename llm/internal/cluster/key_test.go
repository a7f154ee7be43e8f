package cluster

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"testing"
)

// script is a connection that reads from one place and writes to another.
type script struct {
	io.Reader
	io.Writer
}

// meet runs a handshake, and returns all that the worker sent, the link that the leader heard of, and each side's error.
func meet(workerKey, leaderKey string, linkOf int) (sent []byte, heardLink int, workerErr, leaderErr error) {
	near, far := net.Pipe()
	var said bytes.Buffer
	done := make(chan struct{})
	go func() {
		defer close(done)
		heardLink, leaderErr = challengeWorker(far, leaderKey)
	}()
	workerErr = proveToLeader(script{near, io.MultiWriter(near, &said)}, workerKey, linkOf)
	<-done
	return said.Bytes(), heardLink, workerErr, leaderErr
}

func TestOnlyTheSameKeyIsTaken(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	for range 200 {
		key, link := make([]byte, 8+random.IntN(100)), random.IntN(256)
		for i := range key {
			key[i] = byte(1 + random.IntN(255))
		}
		sent, heard, workerErr, leaderErr := meet(string(key), string(key), link)
		if workerErr != nil || leaderErr != nil || heard != link || bytes.Contains(sent, key) {
			t.Fatalf("with one key: %v, %v, link %d of %d, and the worker sent %q", workerErr, leaderErr, heard, link, sent)
		}
		if _, err := challengeWorker(script{bytes.NewReader(sent), io.Discard}, string(key)); !errors.Is(err, errKey) {
			t.Fatalf("a recording of the worker got %v", err)
		}
		other := bytes.Clone(key)
		other[random.IntN(len(other))] ^= 1 << random.IntN(8)
		if _, _, workerErr, leaderErr = meet(string(other), string(key), link); !errors.Is(workerErr, errKey) || !errors.Is(leaderErr, errKey) {
			t.Fatalf("with two keys: %v and %v", workerErr, leaderErr)
		}
	}
}

func TestAnotherProtocolIsToldSo(t *testing.T) {
	sent, _, _, _ := meet("k", "k", 0)
	sent[len(protocolName)] = '9'
	var answer bytes.Buffer
	if _, err := challengeWorker(script{bytes.NewReader(sent), &answer}, "k"); !errors.Is(err, errProtocol) || !bytes.HasPrefix(answer.Bytes(), []byte(protocol)) {
		t.Errorf("the leader got %v, and answered %q", err, &answer)
	}
	if err := proveToLeader(script{bytes.NewReader(sent), io.Discard}, "k", 0); !errors.Is(err, errProtocol) {
		t.Errorf("the worker got %v", err)
	}
}

// No bytes that were written beforehand can pass for a rank, on either side.
func FuzzHandshake(f *testing.F) {
	sent, _, _, _ := meet("k", "k", 0)
	f.Add(sent)
	f.Add(sent[:len(sent)/2])
	f.Add([]byte("GET / HTTP/1.1\r\nHost: weft\r\nUser-Agent: curl\r\nAccept: */*\r\n\r\n"))
	f.Fuzz(func(t *testing.T, data []byte) {
		if _, err := challengeWorker(script{bytes.NewReader(data), io.Discard}, "k"); err == nil {
			t.Error("the leader took it")
		}
		if proveToLeader(script{bytes.NewReader(data), io.Discard}, "k", 0) == nil {
			t.Error("the worker took it")
		}
	})
}
