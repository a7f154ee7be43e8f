package weft

import (
	"errors"
	"fmt"

	"github.com/weft/weft/internal/op"
)

// The kinds of error, for errors.Is.
var (
	// ErrInvalid is a wrong shape, type, index or device. Nothing was run, except that a replay
	// on the CPU finds a wrong index only once the ops before it have run.
	ErrInvalid = errors.New("invalid argument")
	// ErrClosed is the use of something after its Close. Nothing was run.
	ErrClosed = errors.New("used after Close")
	// ErrUnavailable is a backend that this program or this machine lacks.
	ErrUnavailable = errors.New("backend unavailable")
	// ErrOutOfMemory is an allocation that the device has no room for.
	ErrOutOfMemory = op.ErrOutOfMemory
	// ErrDevice is a fault of the GPU or its driver, or the failure of a Group. Close the device: its contents are lost.
	ErrDevice = errors.New("device fault")
)

// kindError is a message that matches one of the kinds without repeating its text.
type kindError struct {
	kind error
	text string
}

func (e *kindError) Error() string { return e.text }
func (e *kindError) Unwrap() error { return e.kind }

func errorf(kind error, format string, args ...any) error {
	return &kindError{kind, "weft: " + fmt.Sprintf(format, args...)}
}
