// Package config reads config.json and GGUF metadata. It knows the keys that most families share, and leaves the rest,
// with the defaults, to each family's file.
package config

import (
	"errors"
	"fmt"
)

// ErrUnsupported marks what a model needs and Weft lacks.
var ErrUnsupported = errors.New("not supported")

// Unsupported refuses a feature by name. supported, if not empty, lists the alternatives.
func Unsupported(feature, supported string) error {
	if supported == "" {
		return fmt.Errorf("%s is %w", feature, ErrUnsupported)
	}
	return fmt.Errorf("%s is %w (supported: %s)", feature, ErrUnsupported, supported)
}

// reader keeps the first error, so that a family reads its settings as a plain list.
type reader struct{ err error }

// Fail makes the reading fail with err, unless err is nil or an earlier error stands.
func (r *reader) Fail(err error) {
	if r.err == nil {
		r.err = err
	}
}

// Err returns the first error.
func (r *reader) Err() error { return r.err }

// InRange fails the reading unless the value of a key lies from low to high.
func (r *reader) InRange(key string, value, low, high float64) {
	if !(low <= value && value <= high) {
		r.Fail(fmt.Errorf("%s is %v; want %v to %v", key, value, low, high))
	}
}
