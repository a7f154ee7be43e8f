package mmap

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"runtime/debug"
	"sync"
)

// Another program may cut a file short while it is mapped, as one that downloads it again does. The page that holds the
// new end then reads as zeros from there on, and a read of any later page faults, which ends the process unless Guard
// is running.

// mappings holds every File that is mapped, as a key, so that an address can be traced to its file.
var mappings sync.Map

// fileAt returns the mapped file that an address lies in, or nil.
func fileAt(at uintptr) *File {
	for key := range mappings.Range {
		f := key.(*File)
		if data := f.Bytes(); at-address(data) < uintptr(len(data)) { // wraps around if it lies below
			return f
		}
	}
	return nil
}

func cutShort(name string) error {
	return fmt.Errorf("%s was cut short, or became unreadable, while it was open; "+
		"to replace a model's file, write a new one and rename it (%w)", name, io.ErrUnexpectedEOF)
}

// Guard calls read, and turns a fault in any mapped file into an error that names the file. It covers Go code on the
// calling goroutine: neither the goroutines that read starts, nor C.
func Guard(read func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		cause := recover()
		if fault, ok := cause.(interface{ Addr() uintptr }); ok {
			if f := fileAt(fault.Addr()); f != nil {
				err = cutShort(f.name)
				return
			}
		}
		if cause != nil {
			panic(cause)
		}
	}()
	return read()
}

// Guarded is Guard for a read that returns a value.
func Guarded[T any](read func() (T, error)) (value T, err error) {
	err = Guard(func() error {
		value, err = read()
		return err
	})
	return value, err
}

// CheckWhole returns an error if b lies in a mapped file that has lost its end. A caller that has read all it needs
// learns from this whether it was given zeros, which Guard cannot see.
func CheckWhole(b []byte) error {
	f := fileAt(address(b))
	if f == nil {
		return nil
	}
	return Guard(func() error {
		if !bytes.HasSuffix(f.Bytes(), f.lastPage) {
			return cutShort(f.name)
		}
		return nil
	})
}

// watch returns the File for a new mapping of file, and makes it known to Guard and CheckWhole.
func watch(file *os.File, name string, data []byte) (*File, error) {
	start := (len(data) - 1) &^ (os.Getpagesize() - 1)
	f := &File{data: data, mapped: true, name: name, lastPage: make([]byte, len(data)-start)}
	if _, err := file.ReadAt(f.lastPage, int64(start)); err != nil {
		_ = f.Close()
		return nil, cutShort(name)
	}
	mappings.Store(f, nil)
	return f, nil
}
