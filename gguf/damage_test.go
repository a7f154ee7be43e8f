package gguf_test

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/weft/weft/gguf"
	"github.com/weft/weft/tools/modeltest"
)

// raw encodes fields as they are, after the magic: an int as 64 bits, a string with its length.
func raw(fields ...any) []byte {
	b := []byte("GGUF")
	for _, field := range fields {
		switch v := field.(type) {
		case uint32:
			b = binary.LittleEndian.AppendUint32(b, v)
		case int:
			b = binary.LittleEndian.AppendUint64(b, uint64(v))
		case string:
			b = append(binary.LittleEndian.AppendUint64(b, uint64(len(v))), v...)
		}
	}
	return append(b, make([]byte, 256)...)
}

func TestDamagedHeaders(t *testing.T) {
	const v3, text, list, f32, one = uint32(3), uint32(8), uint32(9), uint32(0), uint32(1)
	for want, data := range map[string][]byte{
		"version 1 is not supported":          raw(one),
		"big-endian":                          raw(uint32(3 << 24)),
		"not a GGUF file":                     []byte("some notes"),
		"a safetensors file":                  modeltest.Safetensors(),
		"tensors are over the limit":          raw(v3, 1<<16+1, 0),
		"keys are over the limit":             raw(v3, 0, -1),
		"bytes of name are over the limit":    raw(v3, 0, 1, 1025),
		"bytes of header are over the limit":  raw(v3, 0, 1, "k", text, -1),
		"array elements are over the limit":   raw(v3, 0, 1, "k", list, text, 1<<22+1),
		"nested arrays are over the limit":    raw(v3, 0, 1, "k", list, list, 1, list, 1, list, 1, list, 1, text, 0),
		"cut off":                             raw(v3, 0, 1, "k", list, text, 1<<22),
		"unknown value type 13":               raw(v3, 0, 1, "k", uint32(13)),
		`key "k" appears twice`:               raw(v3, 0, 2, "k", text, "", "k", text, ""),
		"not a power of two":                  raw(v3, 0, 1, "general.alignment", uint32(4), uint32(0)),
		"dimensions are over the limit":       raw(v3, 1, 0, "t", uint32(5)),
		"elements are over the limit":         raw(v3, 1, 0, "t", one, -1, f32, 0),
		"limit of 281474976710656 elements":   raw(v3, 1, 0, "t", uint32(3), 1<<30, 1<<30, 1<<30, f32, 0),
		"unknown ggml type 99":                raw(v3, 1, 0, "t", one, 1, uint32(99), 0),
		"not a whole number of Q4_K blocks":   raw(v3, 1, 0, "t", one, 32, uint32(gguf.Q4_K), 0),
		"offset 4 is not":                     raw(v3, 1, 0, "t", one, 1, f32, 4),
		"offset 18446744073709551584 is not":  raw(v3, 1, 0, "t", one, 8, f32, -32),
		`tensor "u" overlaps`:                 raw(v3, 2, 0, "t", one, 9, f32, 0, "u", one, 1, f32, 32),
		`tensor "t" appears twice`:            raw(v3, 2, 0, "t", one, 1, f32, 0, "t", one, 1, f32, 32),
		"its tensor data needs 4294967360; d": raw(v3, 1, 0, "t", one, 1<<30, f32, 0),
	} {
		var err error
		if n := modeltest.Allocated(func() { _, err = gguf.Parse(data) }); n > 1<<20 {
			t.Errorf("%s: allocated %d bytes", want, n)
		}
		modeltest.WantError(t, err, want)
	}
}

func TestImpostorsAreNamed(t *testing.T) {
	for want, contents := range modeltest.Impostors {
		_, err := gguf.Open(modeltest.WriteFile(t, t.TempDir(), "m.gguf", []byte(contents)))
		modeltest.WantError(t, err, "m.gguf", want)
	}
}

func TestEveryPrefixIsCutOff(t *testing.T) {
	data := sample().Bytes()
	for n := range data {
		if _, err := gguf.Parse(data[:n]); !errors.Is(err, io.ErrUnexpectedEOF) {
			t.Fatalf("the first %d bytes: %v", n, err)
		}
	}
}

func TestRandomFilesRoundTrip(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		number := int64(random.Uint64()) >> random.IntN(64)
		model := modeltest.GGUF{Metadata: map[string]any{"general.alignment": uint32(1) << random.IntN(9), "n": number}}
		for i := range random.IntN(6) {
			tensor := gguf.Tensor{Name: fmt.Sprint("t", i), Type: gguf.Type(random.IntN(int(gguf.Q1_0) + 1))}
			elements, size := tensor.Type.Block()
			if elements == 0 {
				continue
			}
			rows, blocks := random.IntN(4), 1+random.IntN(3)
			tensor.Shape = []int{rows, blocks * elements}
			for range rows * blocks * size {
				tensor.Data = append(tensor.Data, byte(random.Uint32()))
			}
			model.Tensors = append(model.Tensors, tensor)
		}
		f := opened(t)(gguf.Parse(model.Bytes()))
		wantTensors(t, f, model.Tensors)
		if got, err := f.Value("n"); got != number {
			t.Fatalf("n is %v, %v; want %d", got, err, number)
		}
	}
}

// checkParsed holds whatever Parse accepts to the package's promises.
func checkParsed(t *testing.T, data []byte) {
	f, err := gguf.Parse(data)
	if err != nil {
		return
	}
	for _, key := range f.Keys() {
		if _, err := f.Value(key); err != nil {
			t.Error(err)
		}
		_, _ = f.Strings(key)
		_, _ = f.Floats(key)
	}
	total := 0
	for _, tensor := range f.Tensors() {
		elements, size := tensor.Type.Block()
		want := float64(size) / float64(elements)
		for _, n := range tensor.Shape {
			want *= float64(n)
		}
		if total += len(tensor.Data); math.Abs(want-float64(len(tensor.Data))) > 0.5 || total > len(data) {
			t.Errorf("%v %v has %d bytes in a file of %d", tensor.Type, tensor.Shape, len(tensor.Data), len(data))
		}
	}
}

func TestRandomDamage(t *testing.T) {
	random, whole := rand.New(rand.NewPCG(3, 4)), sample().Bytes()
	for range 20_000 {
		data := slices.Clone(whole)
		for range 1 + random.IntN(3) {
			data[random.IntN(len(data))] = byte(random.Uint32() >> random.IntN(32))
		}
		checkParsed(t, data)
	}
}

func FuzzParse(f *testing.F) {
	f.Add(sample().Bytes())
	f.Fuzz(checkParsed)
}
