package cpuref

import (
	"encoding/binary"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// fixture returns stored bytes and their values, as tools/fixtures/cpuref_blocks.py wrote them.
func fixture(t *testing.T, folder, dtype string) (data []byte, values []float32) {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(folder, dtype+".bin"))
	if err != nil {
		t.Fatal(err)
	}
	raw, err := os.ReadFile(filepath.Join(folder, dtype+".f32"))
	if err != nil {
		t.Fatal(err)
	}
	values = make([]float32, len(raw)/4)
	if _, err := binary.Decode(raw, binary.LittleEndian, values); err != nil || len(values) == 0 {
		t.Fatalf("%s has %d values: %v", dtype, len(values), err)
	}
	return data, values
}

func requireSameBits(t *testing.T, dtype string, got, want []float32) {
	t.Helper()
	for i := range want {
		bothNaN := math.IsNaN(float64(got[i])) && math.IsNaN(float64(want[i]))
		if math.Float32bits(got[i]) != math.Float32bits(want[i]) && !bothNaN {
			t.Errorf("%s: value %d is %v; want %v", dtype, i, got[i], want[i])
			return
		}
	}
}

func checkDecoders(t *testing.T, folder string) {
	t.Helper()
	for dtype := range formats {
		data, want := fixture(t, folder, dtype)
		got := make([]float32, len(want))
		if err := Decode(got, dtype, data); err != nil {
			t.Fatal(err)
		}
		requireSameBits(t, dtype, got, want)
	}
}

func TestDecodeAgreesWithFixtures(t *testing.T) { checkDecoders(t, "testdata") }

func TestDecodeAgreesWithPython(t *testing.T) {
	python := os.Getenv("WEFT_TEST_PYTHON")
	if python == "" {
		t.Skip("WEFT_TEST_PYTHON is not set")
	}
	folder := t.TempDir()
	if out, err := exec.Command(python, "../tools/fixtures/cpuref_blocks.py", folder, "524288").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	checkDecoders(t, folder)
}

func TestAWQAgreesWithFixture(t *testing.T) {
	data, want := fixture(t, "testdata", "AWQ")
	w := AWQ{Rows: 16, Cols: 64, Group: 32, QWeight: data[:512], QZeros: data[512:528], Scales: data[528:]}
	got := make([]float32, len(want))
	for row := range w.Rows {
		if err := w.DecodeRow(got[row*w.Cols:(row+1)*w.Cols], row); err != nil {
			t.Fatal(err)
		}
	}
	requireSameBits(t, "AWQ", got, want)
}
