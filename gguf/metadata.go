package gguf

import (
	"errors"
	"fmt"
	"slices"
)

// ErrNoKey is wrapped by the error of a getter whose key is not in the file.
var ErrNoKey = errors.New("no such metadata key")

// Keys returns the metadata keys, in the order of the file.
func (f *File) Keys() []string { return slices.Clone(f.keys) }

// Has reports whether the file has the metadata key.
func (f *File) Has(key string) bool {
	_, ok := f.values[key]
	return ok
}

// Value returns a key's value whatever its type: an int64 (a uint64 if it is
// too large for one), float64, bool, string, or []any of these.
func (f *File) Value(key string) (any, error) {
	return scalar(f, key, "a value", func(v value) (any, bool) { return v.any(), true })
}

// String returns a string value.
func (f *File) String(key string) (string, error) { return scalar(f, key, "a string", value.string) }

// Int returns an integer value of any width.
func (f *File) Int(key string) (int, error) {
	return scalar(f, key, "an integer that fits int", value.int)
}

// Float returns a floating-point or integer value.
func (f *File) Float(key string) (float64, error) { return scalar(f, key, "a number", value.float) }

// Bool returns a Boolean value.
func (f *File) Bool(key string) (bool, error) { return scalar(f, key, "a bool", value.bool) }

// Strings returns an array of strings.
func (f *File) Strings(key string) ([]string, error) { return array(f, key, "strings", value.string) }

// Ints returns an array of integers of any width.
func (f *File) Ints(key string) ([]int, error) {
	return array(f, key, "integers that fit int", value.int)
}

// Floats returns an array of floating-point numbers or integers.
func (f *File) Floats(key string) ([]float64, error) { return array(f, key, "numbers", value.float) }

// Bools returns an array of Booleans.
func (f *File) Bools(key string) ([]bool, error) { return array(f, key, "bools", value.bool) }

func scalar[T any](f *File, key, want string, convert func(value) (T, bool)) (T, error) {
	var zero T
	v, ok := f.values[key]
	if !ok {
		return zero, fmt.Errorf("%w: %s", ErrNoKey, key)
	}
	result, ok := convert(v)
	if !ok {
		return zero, fmt.Errorf("metadata key %s has type %s, want %s", key, v.typeName(), want)
	}
	return result, nil
}

func array[T any](f *File, key, want string, convert func(value) (T, bool)) ([]T, error) {
	return scalar(f, key, "an array of "+want, func(v value) ([]T, bool) {
		if v.kind != kindArray {
			return nil, false
		}
		list := make([]T, 0, v.len())
		for element := range v.elements() {
			x, ok := convert(element)
			if !ok {
				return nil, false
			}
			list = append(list, x)
		}
		return list, true
	})
}
