package checkpoint

import (
	"encoding/binary"
	"errors"
	"maps"
	"math"
	"os"
	"slices"
	"testing"

	"github.com/weft/weft"
	"github.com/weft/weft/cpuref"
	"github.com/weft/weft/internal/modeltest"
	"github.com/weft/weft/internal/tinymodel"
)

func TestEveryHalfConvertsBothWays(t *testing.T) {
	want := make([]float32, 1)
	for i := range 1 << 16 {
		h := uint16(i)
		if err := cpuref.Decode(want, "F16", binary.LittleEndian.AppendUint16(nil, h)); err != nil {
			t.Fatal(err)
		}
		got := fromHalf(h)
		if got != want[0] && !(math.IsNaN(float64(got)) && math.IsNaN(float64(want[0]))) {
			t.Fatalf("%#04x is %v, want %v", h, got, want[0])
		}
		if h&0x7c00 != 0x7c00 && (toHalf(got) != h || toHalf(got*(1-0x1p-13)) != h) {
			t.Fatalf("%v becomes %#04x, want %#04x", got, toHalf(got), h)
		}
	}
	if _, err := (tensor{dtype: "F32", data: modeltest.Float32s(1e5)}).halves(); err == nil {
		t.Error("a scale beyond float16 was accepted")
	}
}

// The race detector and the unmapping in Close would catch a goroutine that outlived the load.
func TestLoadWithReadAhead(t *testing.T) {
	dir := t.TempDir()
	for name, file := range tinymodel.Chat() {
		modeltest.WriteFile(t, dir, name, file.Data)
	}
	c, err := Open(os.DirFS(dir), ".")
	if err != nil {
		t.Fatal(err)
	}
	device, err := weft.Open(weft.Options{Backend: "ref"})
	if err != nil {
		t.Fatal(err)
	}
	var table *weft.Weight
	survey := &Usage{tensors: slices.Collect(maps.Values(c.tensors))}
	err = c.Load(t.Context(), device, true, survey, func(l *Loader) { table, _ = l.Embeddings() })
	if err := errors.Join(err, device.Close(), c.Close()); err != nil || table == nil {
		t.Errorf("got the table %v and %v", table, err)
	}
}
