package safetensors_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/weft/weft/safetensors"
	"github.com/weft/weft/tools/modeltest"
)

const (
	index  = "model.safetensors.index.json"
	shard1 = "model-00001-of-00002.safetensors"
	shard2 = "model-00002-of-00002.safetensors"
)

var sample = []safetensors.Tensor{
	{Name: "a", Type: safetensors.F32, Shape: []int{2, 2}, Data: modeltest.Float32s(1, 2, 3, 4)},
	{Name: "b", Type: safetensors.BF16, Shape: []int{3}, Data: []byte{1, 2, 3, 4, 5, 6}},
	{Name: "c", Type: safetensors.U8, Data: []byte{7}},
}

// holds checks the result of an Open against tensors sorted by name.
func holds(t *testing.T, want []safetensors.Tensor) func(*safetensors.File, error) {
	return func(f *safetensors.File, err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		if !slices.EqualFunc(f.Tensors(), want, func(got, want safetensors.Tensor) bool {
			got.Release()
			named, _ := f.Tensor(want.Name)
			return got.Name == want.Name && got.Type == want.Type && slices.Equal(got.Shape, want.Shape) && bytes.Equal(named.Data, want.Data)
		}) {
			t.Errorf("got %v, want %v", f.Tensors(), want)
		}
		if got := f.Metadata()["format"]; got != "pt" {
			t.Errorf("format is %q", got)
		}
		if err := f.Close(); err != nil {
			t.Error(err)
		}
	}
}

// sharded returns the sample in two shards, with changes; nil removes a file.
func sharded(changes map[string][]byte) map[string][]byte {
	files := modeltest.Shards(2, sample...)
	for name, data := range changes {
		if files[name] = data; data == nil {
			delete(files, name)
		}
	}
	return files
}

func TestEveryWayOfOpening(t *testing.T) {
	whole := modeltest.Safetensors(sample...)
	holds(t, sample)(safetensors.Parse(whole))
	holds(t, sample)(safetensors.Open(modeltest.WriteFile(t, t.TempDir(), "x", whole)))
	holds(t, sample)(safetensors.Open(filepath.Join(modeltest.WriteFiles(t, sharded(nil)), index)))
	fsys := fstest.MapFS{}
	for name, data := range sharded(nil) {
		fsys["sub/"+name] = &fstest.MapFile{Data: data}
	}
	holds(t, sample)(safetensors.OpenFS(fsys, "sub"))
}

func TestFolders(t *testing.T) {
	whole, junk := modeltest.Safetensors(sample...), []byte("never read")
	text := strings.ReplaceAll(string(sharded(nil)[index]), ",", ",\r\n")
	stale := safetensors.Tensor{Name: "c", Type: safetensors.U8, Data: []byte{99}}
	for name, files := range map[string]map[string][]byte{
		"consolidated beside shards": sharded(map[string][]byte{"consolidated.safetensors": junk}),
		"a stale index":              {"model.safetensors": whole, index: junk},
		"a sole file":                {"w.SAFETENSORS": whole, "._w.SAFETENSORS": junk, "pytorch_model.bin": junk},
		"BOM and CRLF":               sharded(map[string][]byte{index: []byte("\ufeff" + text)}),
		"a tensor the index omits":   sharded(map[string][]byte{index: fmt.Appendf(nil, `{"weight_map":{"a":"./%s","b":%q}}`, shard1, shard2)}),
		"a tensor in two shards":     sharded(map[string][]byte{shard1: modeltest.Safetensors(sample[0], stale)}),
	} {
		t.Run(name, func(t *testing.T) { holds(t, sample)(safetensors.Open(modeltest.WriteFiles(t, files))) })
	}
}

func TestDamagedFolders(t *testing.T) {
	for want, files := range map[string]map[string][]byte{
		"lists is missing; download it":       sharded(map[string][]byte{shard2: nil}),
		shard2 + ": the file is cut off":      sharded(map[string][]byte{shard2: sharded(nil)[shard2][:20]}),
		`tensor "c" in ` + shard2:             sharded(map[string][]byte{shard2: modeltest.Safetensors(sample[1])}),
		index + " is missing":                 sharded(map[string][]byte{index: nil}),
		"(found " + shard1 + ")":              sharded(map[string][]byte{index: nil, shard2: nil}),
		"no weight_map":                       sharded(map[string][]byte{index: []byte("{}")}),
		"LFS":                                 sharded(map[string][]byte{index: []byte(modeltest.Impostors["Git LFS pointer"])}),
		"(pytorch_model.bin) are a PyTorch p": {"pytorch_model.bin": {0x80, 2}},
		"neither model.safetensors nor":       {"training_args.bin": {0x80, 2}},
	} {
		_, err := safetensors.Open(modeltest.WriteFiles(t, files))
		modeltest.WantError(t, err, want, "mes modèles")
	}
}

func TestShardNamesStayInTheFolder(t *testing.T) {
	dir := t.TempDir()
	outside := modeltest.WriteFile(t, dir, "outside.safetensors", modeltest.Safetensors(sample...))
	for _, name := range []string{"../outside.safetensors", "x/../../outside.safetensors", `..\outside.safetensors`, outside, "C:x", "", ".", "a\x00"} {
		text, err := json.Marshal(map[string]any{"weight_map": map[string]string{"a": name}})
		if err != nil {
			t.Fatal(err)
		}
		_, err = safetensors.Open(modeltest.WriteFile(t, dir, "model/"+index, text))
		modeltest.WantError(t, err, "not a path inside")
	}
}

func TestRandomFilesRoundTrip(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	types := []safetensors.Type{safetensors.Bool, safetensors.F16, safetensors.I32, safetensors.F64, "F8_E4M3"}
	for range 200 {
		tensors := make([]safetensors.Tensor, random.IntN(6))
		for i := range tensors {
			tensor := safetensors.Tensor{Name: fmt.Sprintf(`%d{"[:,\%c`, i, random.IntN(0x800)), Type: types[random.IntN(len(types))]}
			size := tensor.Type.Bits() / 8
			for range random.IntN(9) {
				tensor.Shape = append(tensor.Shape, random.IntN(8)/3)
				size *= tensor.Shape[len(tensor.Shape)-1]
			}
			for range size {
				tensor.Data = append(tensor.Data, byte(random.Uint32()))
			}
			tensors[i] = tensor
		}
		holds(t, tensors)(safetensors.Parse(modeltest.Safetensors(tensors...)))
	}
}

func TestAgainstPython(t *testing.T) {
	dir := t.TempDir()
	cmd := exec.Command(modeltest.Getenv(t, "WEFT_TEST_PYTHON"), "../tools/fixtures/model_files.py", "safetensors", dir)
	cmd.Stderr = os.Stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatal(err)
	}
	f, err := safetensors.Open(dir)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = f.Close() }()
	var got, want = map[string]string{}, map[string]string{}
	for _, tensor := range f.Tensors() {
		got[tensor.Name] = fmt.Sprintf("%s %v %d", tensor.Type, tensor.Shape, crc32.ChecksumIEEE(tensor.Data))
	}
	if err := json.Unmarshal(out, &want); err != nil || len(want) == 0 || !reflect.DeepEqual(got, want) {
		t.Errorf("got  %v\nwant %v (%v)", got, want, err)
	}
}
