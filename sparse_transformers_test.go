package weft_test

import (
	"encoding/binary"
	"math"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/weft/weft"
	"github.com/weft/weft/cpuref"
	"github.com/weft/weft/internal/float16"
	"github.com/weft/weft/safetensors"
	"github.com/weft/weft/tools/modeltest"
)

// tools/fixtures/sparse_attention.py recorded the file from the modules of GlmMoeDsaForCausalLM.
func TestSparseAttentionMatchesTransformers(t *testing.T) {
	checkRecordedLayer(t, "testdata/sparse_attention.safetensors")
}

func TestSparseAttentionMatchesTransformersAtFullWidth(t *testing.T) {
	path := filepath.Join(t.TempDir(), "layer.safetensors")
	python := modeltest.Getenv(t, "WEFT_TEST_PYTHON")
	if out, err := exec.Command(python, "tools/fixtures/sparse_attention.py", path, "--wide").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	checkRecordedLayer(t, path)
}

// recorded is a matrix of the fixture, whatever its type there.
type recorded struct {
	rows, cols int
	values     []float32
}

func (m recorded) row(r int) []float32 { return m.values[r*m.cols:][:m.cols] }

func readRecorded(t *testing.T, path string) map[string]recorded {
	file, err := safetensors.Open(path)
	must(t, err)
	defer func() { must(t, file.Close()) }()
	layer := map[string]recorded{}
	for _, tensor := range file.Tensors() {
		m := recorded{rows: tensor.Shape[0], cols: tensor.Shape[1]}
		for data := range slices.Chunk(tensor.Data, tensor.Type.Bits()/8) {
			switch tensor.Type {
			case safetensors.BF16:
				m.values = append(m.values, float16.FromBFloat(binary.LittleEndian.Uint16(data)))
			case safetensors.I32:
				m.values = append(m.values, float32(int32(binary.LittleEndian.Uint32(data))))
			default:
				m.values = append(m.values, math.Float32frombits(binary.LittleEndian.Uint32(data)))
			}
		}
		layer[tensor.Name] = m
	}
	return layer
}

func checkRecordedLayer(t *testing.T, path string) {
	layer := readRecorded(t, path)
	rows, k := layer["selected"].rows, layer["selected"].cols
	if rows < 2*k {
		t.Fatalf("with %d positions and k = %d, a wrong selection could go unseen", rows, k)
	}
	eachBackend(t, func(t *testing.T, b *bench) {
		scores, selected, latents := runRecordedLayer(b, layer)
		var gotScores, wantScores []float32
		for r := range rows {
			gotScores, wantScores = append(gotScores, scores[r*rows:][:r+1]...), append(wantScores, layer["scores"].row(r)[:r+1]...)
			equal(t, selected[r*k:][:k], inTopKOrder(layer["selected"].row(r))...)
		}
		requireRelativeL2(t, "scores", gotScores, wantScores, 1e-5)
		floor := 1e-5
		if b.backend == "cuda" {
			floor = 6e-3 // it rounds q and the softmax to BF16
		}
		requireRelativeL2(t, "attention", expandValues(t, latents, layer), layer["out"].values, floor)
	})
}

func runRecordedLayer(b *bench, layer map[string]recorded) (scores []float32, selected []int32, latents []float32) {
	rows, heads := layer["q"].rows, layer["q"].cols/layer["keys"].cols
	counting := make([]int32, rows)
	for r := range counting {
		counting[r] = int32(r)
	}
	positions := b.ids(counting...)
	upload := func(name string) *weft.Tensor { return b.floats(rows, layer[name].values...) }
	store := func(name string) *weft.Tensor {
		keys := b.zeros(weft.BF16, rows, layer[name].cols)
		must(b.t, b.StoreKeys(keys, upload(name), positions))
		return keys
	}
	rated, best := b.zeros(weft.F32, rows, rows), b.zeros(weft.I32, rows, layer["selected"].cols)
	out := b.zeros(weft.F32, rows, heads*layer["expand_values"].cols)
	must(b.t, b.IndexScores(rated, upload("index_q"), upload("weights"), store("index_keys"), positions))
	must(b.t, b.TopK(best, rated, positions))
	must(b.t, b.SparseAttention(out, upload("q"), store("keys"), best, weft.SparseAttentionOptions{Scale: layer["scale"].values[0]}))
	return b.read(rated), b.readIDs(best), b.read(out)
}

// inTopKOrder sorts the positions that transformers lists best first, leaving each -1 at the end.
func inTopKOrder(listed []float32) (positions []int32) {
	for _, position := range listed {
		positions = append(positions, int32(position))
	}
	slices.SortFunc(positions, func(a, b int32) int { return int(int64(uint32(a)) - int64(uint32(b))) })
	return positions
}

// expandValues takes each head from the latent to its values, which transformers does before it attends.
func expandValues(t *testing.T, latents []float32, layer map[string]recorded) []float32 {
	expand, heads := layer["expand_values"], layer["q"].cols/layer["keys"].cols
	out, width := make([]float32, len(layer["out"].values)), expand.rows/heads
	for i := range len(out) / width {
		w := expand.values[i%heads*width*expand.cols:][:width*expand.cols]
		must(t, cpuref.MatMul(out[i*width:][:width], latents[i*expand.cols:][:expand.cols], w, expand.cols))
	}
	return out
}

func requireRelativeL2(t *testing.T, name string, got, want []float32, floor float64) {
	t.Helper()
	var difference, size float64
	for i, w := range want {
		difference, size = math.Hypot(difference, float64(got[i]-w)), math.Hypot(size, float64(w))
	}
	if t.Logf("%s: relative L2 %.2g", name, difference/size); !(difference <= floor*size) {
		t.Errorf("%s is over the floor of %g", name, floor)
	}
}
