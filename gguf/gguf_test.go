package gguf_test

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"testing"
	"testing/fstest"

	"github.com/weft/weft/gguf"
	"github.com/weft/weft/tools/modeltest"
)

func sample() modeltest.GGUF {
	return modeltest.GGUF{
		Metadata: map[string]any{
			"name": "tiny", "u8": uint8(200), "i16": int16(-3), "huge": uint64(math.MaxUint64), "eps": float32(0.5),
			"yes": true, "tokens": []string{"a", "", "Việt"}, "types": []int8{1, -1}, "scores": []float32{-1, 2},
			"mask": []bool{true, false}, "nested": [][]string{{"x"}, {}, {"y", "z"}},
		},
		Tensors: []gguf.Tensor{
			{Name: "matrix", Type: gguf.F32, Shape: []int{2, 3}, Data: modeltest.Float32s(1, 2, 3, 4, 5, 6)},
			{Name: "q", Type: gguf.Q8_0, Shape: []int{2, 32}, Data: bytes.Repeat([]byte{7}, 68)},
			{Name: "iq", Type: gguf.IQ4_NL, Shape: []int{32}, Data: bytes.Repeat([]byte{9}, 18)},
		},
	}
}

// opened checks the result of an Open and closes it with the test.
func opened(t testing.TB) func(*gguf.File, error) *gguf.File {
	return func(f *gguf.File, err error) *gguf.File {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() {
			if err := f.Close(); err != nil {
				t.Error(err)
			}
		})
		return f
	}
}

func wantTensors(t *testing.T, f *gguf.File, want []gguf.Tensor) {
	t.Helper()
	if len(f.Tensors()) != len(want) {
		t.Fatalf("%d tensors, want %d", len(f.Tensors()), len(want))
	}
	for i, w := range want {
		got, _ := f.Tensor(w.Name)
		got.Release()
		if f.Tensors()[i].Name != w.Name || got.Type != w.Type || !slices.Equal(got.Shape, w.Shape) || !bytes.Equal(got.Data, w.Data) {
			t.Errorf("tensor %d is %v, want %v", i, got, w)
		}
		if cap(got.Data) != len(got.Data) {
			t.Errorf("appending to %s would write to the file", w.Name)
		}
	}
}

func TestEveryWayOfOpening(t *testing.T) {
	data := sample().Bytes()
	dir := modeltest.WriteFiles(t, map[string][]byte{"M.GGUF": data})
	wantTensors(t, opened(t)(gguf.Open(filepath.Join(dir, "M.GGUF"))), sample().Tensors)
	wantTensors(t, opened(t)(gguf.OpenFS(os.DirFS(dir), "M.GGUF")), sample().Tensors)
	wantTensors(t, opened(t)(gguf.OpenFS(fstest.MapFS{"a/m": {Data: data}}, "a/m")), sample().Tensors)
	f := opened(t)(gguf.Parse(data))
	if last, _ := f.Tensor("iq"); &last.Data[17] != &data[len(data)-1] {
		t.Error("tensor data was copied")
	}
	if _, ok := f.Tensor("absent"); ok {
		t.Error("found a tensor that is not there")
	}
}

func TestMetadataOutlivesTheMapping(t *testing.T) {
	f := opened(t)(gguf.Open(modeltest.WriteFile(t, t.TempDir(), "m.gguf", sample().Bytes())))
	if err := f.Close(); err != nil {
		t.Fatal(err)
	}
	want := func(want any) func(any, error) {
		return func(got any, err error) {
			t.Helper()
			if err != nil || !reflect.DeepEqual(got, want) {
				t.Errorf("got %#v, %v; want %#v", got, err, want)
			}
		}
	}
	want("tiny")(f.String("name"))
	want(200)(f.Int("u8"))
	want(-3)(f.Int("i16"))
	want(-3.0)(f.Float("i16"))
	want(0.5)(f.Float("eps"))
	want(true)(f.Bool("yes"))
	want([]string{"a", "", "Việt"})(f.Strings("tokens"))
	want([]int{1, -1})(f.Ints("types"))
	want([]float64{-1, 2})(f.Floats("scores"))
	want([]bool{true, false})(f.Bools("mask"))
	want(uint64(math.MaxUint64))(f.Value("huge"))
	want([]any{[]any{"x"}, []any{}, []any{"y", "z"}})(f.Value("nested"))

	if _, err := f.Int("absent"); !errors.Is(err, gguf.ErrNoKey) || f.Has("absent") || !f.Has("name") {
		t.Errorf("a missing key: %v", err)
	}
	_, err := f.Int("huge")
	modeltest.WantError(t, err, "huge", "uint64")
	_, err = f.Ints("tokens")
	modeltest.WantError(t, err, "tokens", "array of string", "integers")
	_, err = f.Strings("name")
	modeltest.WantError(t, err, "name", "want an array")
}

const part1, part2 = "x-00001-of-00002.gguf", "x-00002-of-00002.gguf"

func TestSplitOpensFromAnyPart(t *testing.T) {
	dir := modeltest.WriteFiles(t, sample().Split("x", 2))
	for _, name := range []string{part1, part2} {
		f := opened(t)(gguf.Open(filepath.Join(dir, name)))
		wantTensors(t, f, sample().Tensors)
		if got, err := f.String("name"); got != "tiny" {
			t.Errorf("from %s: name is %q, %v", name, got, err)
		}
	}
}

func TestSplitBehindSymbolicLinks(t *testing.T) {
	dir := t.TempDir()
	for name, data := range sample().Split("x", 2) {
		blob := modeltest.WriteFile(t, dir, fmt.Sprint("blobs/", len(data)), data)
		if err := os.Symlink(blob, filepath.Join(dir, name)); err != nil {
			t.Skip("no symbolic links here:", err)
		}
	}
	wantTensors(t, opened(t)(gguf.Open(filepath.Join(dir, part1))), sample().Tensors)
}

func TestDamagedSplit(t *testing.T) {
	parts := sample().Split("x", 2)
	other := sample()
	other.Tensors = other.Tensors[1:]
	for want, files := range map[string]map[string][]byte{
		"part 2 of 2 is missing":           {part1: parts[part1]},
		"named as part 2 but holds part 1": {part1: parts[part1], part2: parts[part1]},
		part2 + ": the file is cut off":    {part1: parts[part1], part2: parts[part2][:len(parts[part2])-1]},
		"different models":                 {part1: parts[part1], part2: other.Split("x", 2)[part2]},
		"appears twice":                    {part1: sample().Bytes(), part2: sample().Bytes()},
		"one of 3 parts":                   {part1: sample().Split("x", 3)["x-00001-of-00003.gguf"]},
		"limit of 1024":                    {part1: modeltest.GGUF{Metadata: map[string]any{"split.count": 1025}}.Bytes()},
	} {
		_, err := gguf.Open(filepath.Join(modeltest.WriteFiles(t, files), part1))
		modeltest.WantError(t, err, want)
		if len(files) == 1 && bytes.Equal(files[part1], parts[part1]) {
			modeltest.WantError(t, err, part2)
			if !errors.Is(err, fs.ErrNotExist) {
				t.Errorf("%v does not wrap fs.ErrNotExist", err)
			}
		}
	}
}

func TestVocabularyIsTwoAllocations(t *testing.T) {
	f := opened(t)(gguf.Parse(vocabulary()))
	if n := testing.AllocsPerRun(2, func() { _, _ = f.Strings("tokens") }); n > 2 {
		t.Errorf("%v allocations for one array of strings", n)
	}
}

func vocabulary() []byte {
	tokens := make([]string, 150_000)
	for i := range tokens {
		tokens[i] = fmt.Sprint("Ġt", i)
	}
	return modeltest.GGUF{Metadata: map[string]any{"tokens": tokens}}.Bytes()
}

func BenchmarkVocabulary(b *testing.B) {
	data := vocabulary()
	b.SetBytes(int64(len(data)))
	for b.Loop() {
		f, err := gguf.Parse(data)
		if err == nil {
			_, err = f.Strings("tokens")
		}
		if err != nil {
			b.Fatal(err)
		}
	}
}
