package modeltest

import (
	"bytes"
	"fmt"
	"io"
	"maps"
	"reflect"
	"slices"

	"github.com/weft/weft/gguf"
)

// GGUF describes a GGUF file.
type GGUF struct {
	// Metadata is written in key order. A value is a sized integer or float, a
	// bool, a string, or a slice of any of these; a plain int becomes an int32.
	Metadata map[string]any
	Tensors  []gguf.Tensor
}

var ggufKinds = map[reflect.Kind]uint32{
	reflect.Uint8: 0, reflect.Int8: 1, reflect.Uint16: 2, reflect.Int16: 3, reflect.Uint32: 4,
	reflect.Int32: 5, reflect.Int: 5, reflect.Float32: 6, reflect.Bool: 7, reflect.String: 8,
	reflect.Slice: 9, reflect.Uint64: 10, reflect.Int64: 11, reflect.Float64: 12,
}

// Bytes encodes the file, with no padding after the last tensor.
func (g GGUF) Bytes() []byte {
	var file bytes.Buffer
	size := func(t gguf.Tensor) int64 { return int64(len(t.Data)) }
	_ = g.Stream(&file, size, func(i int) error { // a Buffer never fails
		_, err := file.Write(g.Tensors[i].Data)
		return err
	})
	return file.Bytes()
}

// Stream is Bytes for a file too large to hold. It reads no Data: writeData(i) must write tensor i to w, in as many
// bytes as size says.
func (g GGUF) Stream(w io.Writer, size func(gguf.Tensor) int64, writeData func(i int) error) error {
	header := g.header(size)
	if _, err := w.Write(header); err != nil {
		return err
	}
	last := int64(len(header)) // the size of what was written last
	for i, t := range g.Tensors {
		if _, err := w.Write(make([]byte, g.aligned(last)-last)); err != nil {
			return err
		}
		if err := writeData(i); err != nil {
			return err
		}
		last = size(t)
	}
	return nil
}

func (g GGUF) aligned(size int64) int64 {
	alignment := int64(32)
	if n, ok := g.Metadata["general.alignment"].(uint32); ok && n > 0 {
		alignment = int64(n)
	}
	return (size + alignment - 1) / alignment * alignment
}

func (g GGUF) header(size func(gguf.Tensor) int64) []byte {
	b := appendFixed([]byte("GGUF"), uint32(3))
	b = appendFixed(b, []uint64{uint64(len(g.Tensors)), uint64(len(g.Metadata))})
	for _, key := range slices.Sorted(maps.Keys(g.Metadata)) {
		v := reflect.ValueOf(g.Metadata[key])
		b = appendValue(appendFixed(appendString(b, key), ggufKinds[v.Kind()]), v)
	}
	var offset int64
	for _, t := range g.Tensors {
		b = appendFixed(appendString(b, t.Name), uint32(len(t.Shape)))
		for _, n := range slices.Backward(t.Shape) {
			b = appendFixed(b, uint64(n))
		}
		b = appendFixed(appendFixed(b, uint32(t.Type)), offset)
		offset += g.aligned(size(t))
	}
	return b
}

// Split deals the tensors over n parts, as llama-gguf-split does, and returns
// the files by name, such as "stem-00001-of-00002.gguf".
func (g GGUF) Split(stem string, n int) map[string][]byte {
	files := map[string][]byte{}
	for i, part := range g.Parts(n) {
		files[fmt.Sprintf("%s-%05d-of-%05d.gguf", stem, i+1, n)] = part.Bytes()
	}
	return files
}

// Parts is Split before the parts are named and encoded.
func (g GGUF) Parts(n int) (parts []GGUF) {
	for i := range n {
		part := GGUF{
			Metadata: map[string]any{"split.no": uint16(i), "split.count": uint16(n), "split.tensors.count": len(g.Tensors)},
			Tensors:  g.Tensors[i*len(g.Tensors)/n : (i+1)*len(g.Tensors)/n],
		}
		if i == 0 {
			maps.Copy(part.Metadata, g.Metadata)
		}
		parts = append(parts, part)
	}
	return parts
}

func appendString(b []byte, s string) []byte { return append(appendFixed(b, uint64(len(s))), s...) }

func appendValue(b []byte, v reflect.Value) []byte {
	switch v.Kind() {
	case reflect.String:
		return appendString(b, v.String())
	case reflect.Int:
		return appendFixed(b, int32(v.Int()))
	case reflect.Interface:
		return appendValue(b, v.Elem())
	case reflect.Slice:
		kind := v.Type().Elem().Kind()
		if kind == reflect.Interface && v.Len() > 0 { // a list as gguf.File.Value returns it
			kind = v.Index(0).Elem().Kind()
		}
		b = appendFixed(appendFixed(b, ggufKinds[kind]), uint64(v.Len()))
		for i := range v.Len() {
			b = appendValue(b, v.Index(i))
		}
		return b
	}
	return appendFixed(b, v.Interface())
}
