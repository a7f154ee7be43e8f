package jsonfile

import (
	"bytes"
	"encoding/json"
	"iter"
)

// Strict is [Clean] for what a program sends: it must be standard JSON, in which NaN and Infinity have no place.
func Strict(data []byte) ([]byte, error) {
	data, err := UTF8(data)
	if err != nil {
		return nil, err
	}
	if !json.Valid(data) {
		return nil, explain(data, json.Unmarshal(data, new(struct{})))
	}
	return repair(bytes.TrimSpace(data))
}

// Items yields the elements of a valid array, or the keys and values of an object in turn, as parts of data. Unlike
// encoding/json it copies nothing, so a caller can count them before it spends memory on them.
func Items(data []byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		start, depth := 1, 0
		for at, mark := range marks(data) {
			switch mark {
			case '[', '{':
				depth++
				continue
			case ']', '}':
				if depth--; depth > 0 {
					continue
				}
			default:
				if depth > 1 {
					continue
				}
			}
			if item := bytes.TrimSpace(data[start:at]); len(item) == 0 || !yield(item) {
				return
			}
			start = at + 1
		}
	}
}

// Values returns about how many values valid JSON holds, at any depth.
func Values(data []byte) int {
	count := 1
	for _, mark := range marks(data) {
		if mark == ',' || mark == '[' || mark == '{' {
			count++
		}
	}
	return count
}

// marks yields the brackets, commas and colons of valid JSON that lie outside its strings.
func marks(data []byte) iter.Seq2[int, byte] {
	return func(yield func(int, byte) bool) {
		for i := 0; i < len(data); i++ {
			switch c := data[i]; c {
			case '"':
				i = StringEnd(data, i)
			case '[', ']', '{', '}', ',', ':':
				if !yield(i, c) {
					return
				}
			}
		}
	}
}
