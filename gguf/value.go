package gguf

import (
	"iter"
	"math"
)

// A kind is the type of a metadata value, numbered as in the file.
type kind uint32

const (
	kindUint8 kind = iota
	kindInt8
	kindUint16
	kindInt16
	kindUint32
	kindInt32
	kindFloat32
	kindBool
	kindString
	kindArray
	kindUint64
	kindInt64
	kindFloat64
)

var kinds = [...]struct {
	name string
	size int // 0 if it varies
}{
	{"uint8", 1}, {"int8", 1}, {"uint16", 2}, {"int16", 2}, {"uint32", 4}, {"int32", 4}, {"float32", 4},
	{"bool", 1}, {"string", 0}, {"array", 0}, {"uint64", 8}, {"int64", 8}, {"float64", 8},
}

const (
	stringPrefix = 8     // the length
	arrayPrefix  = 4 + 8 // the elements' kind and their count
)

// A value is a copy of a value's bytes, checked by the parser and decoded on
// demand. Holding them as a string lets a whole vocabulary share one allocation.
type value struct {
	kind kind
	raw  string
}

func littleEndian(s string) (n uint64) {
	for i := range len(s) {
		n |= uint64(s[i]) << (8 * i)
	}
	return n
}

func (v value) elementKind() kind { return kind(littleEndian(v.raw[:4])) }

func (v value) len() int { return int(littleEndian(v.raw[4:arrayPrefix])) }

// elements yields the members of an array.
func (v value) elements() iter.Seq[value] {
	return func(yield func(value) bool) {
		k, rest := v.elementKind(), v.raw[arrayPrefix:]
		for range v.len() {
			element := first(k, rest)
			if !yield(element) {
				return
			}
			rest = rest[len(element.raw):]
		}
	}
}

// first returns the value of kind k with which raw starts.
func first(k kind, raw string) value {
	size := kinds[k].size
	switch k {
	case kindString:
		size = stringPrefix + int(littleEndian(raw[:stringPrefix]))
	case kindArray:
		size = arrayPrefix
		for element := range (value{k, raw}).elements() {
			size += len(element.raw)
		}
	}
	return value{k, raw[:size]}
}

func (v value) typeName() string {
	if v.kind == kindArray {
		return "array of " + kinds[v.elementKind()].name
	}
	return kinds[v.kind].name
}

func (v value) signed() (int64, bool) {
	switch v.kind {
	case kindInt8, kindInt16, kindInt32, kindInt64:
		unused := 64 - 8*len(v.raw)
		return int64(littleEndian(v.raw)) << unused >> unused, true
	case kindUint8, kindUint16, kindUint32, kindUint64:
		n := int64(littleEndian(v.raw))
		return n, n >= 0
	}
	return 0, false
}

func (v value) int() (int, bool) {
	n, ok := v.signed()
	return int(n), ok && int64(int(n)) == n
}

func (v value) float() (float64, bool) {
	switch v.kind {
	case kindFloat32:
		return float64(math.Float32frombits(uint32(littleEndian(v.raw)))), true
	case kindFloat64:
		return math.Float64frombits(littleEndian(v.raw)), true
	}
	n, ok := v.signed()
	return float64(n), ok
}

func (v value) bool() (b, ok bool) { return v.raw != "\x00", v.kind == kindBool }

func (v value) string() (string, bool) {
	if v.kind != kindString {
		return "", false
	}
	return v.raw[stringPrefix:], true
}

func (v value) any() any {
	switch v.kind {
	case kindArray:
		list := make([]any, 0, v.len())
		for element := range v.elements() {
			list = append(list, element.any())
		}
		return list
	case kindString:
		return v.raw[stringPrefix:]
	case kindBool:
		b, _ := v.bool()
		return b
	case kindFloat32, kindFloat64:
		x, _ := v.float()
		return x
	}
	if n, ok := v.signed(); ok {
		return n
	}
	return littleEndian(v.raw)
}
