//go:build unix

package mmap

import (
	"bytes"
	"errors"
	"io"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

func TestACutIsNoticed(t *testing.T) {
	size := 3*os.Getpagesize() + 100
	for _, c := range []struct {
		left           int
		faults, wasCut bool
	}{{size, false, false}, {size - 1, false, true}, {size / 2, true, true}, {0, true, true}} {
		path := write(t, bytes.Repeat([]byte{1}, size))
		f, err := Open(path)
		if err = errors.Join(err, os.Truncate(path, int64(c.left))); err != nil {
			t.Fatal(err)
		}
		namesTheCut := func(err error) bool {
			return errors.Is(err, io.ErrUnexpectedEOF) && strings.Contains(err.Error(), path)
		}
		readErr := Guard(func() error {
			copy(make([]byte, size), f.Bytes())
			return nil
		})
		if checkErr := CheckWhole(f.Bytes()[:1]); namesTheCut(readErr) != c.faults || namesTheCut(checkErr) != c.wasCut {
			t.Errorf("with %d bytes of %d left, reading gave %v and the check %v", c.left, size, readErr, checkErr)
		}
		at := address(f.Bytes())
		if err := f.Close(); err != nil || fileAt(at) != nil {
			t.Errorf("closing gave %v, and the address is still traced to %v", err, fileAt(at))
		}
	}
}

// A bug must not pass for a damaged file.
func TestGuardLetsOtherPanicsThrough(t *testing.T) {
	forbidden, err := unix.Mmap(-1, 0, 1, unix.PROT_NONE, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = unix.Munmap(forbidden) }()
	for name, read := range map[string]func() error{
		"a panic":               func() error { panic("bug") },
		"a fault outside files": func() error { return errors.New(string(forbidden)) },
	} {
		t.Run(name, func(t *testing.T) {
			defer func() { _ = recover() }()
			t.Errorf("Guard returned %v", Guard(read))
		})
	}
}
