package safetensors_test

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/weft/weft/safetensors"
	"github.com/weft/weft/tools/modeltest"
)

func TestDamagedHeaders(t *testing.T) {
	tensor := func(dtype, shape, offsets string) string {
		return fmt.Sprintf(`{"t":{"dtype":%q,"shape":[%s],"data_offsets":[%s]}}`, dtype, shape, offsets)
	}
	one := `{"dtype":"U8","shape":[2],"data_offsets":[0,2]}`
	for want, header := range map[string]string{
		"the header is damaged":          `{"t":`,
		"not a safetensors file":         `[]`,
		`unknown dtype "F7"`:             tensor("F7", "1", "0,1"),
		"negative dimension":             tensor("U8", "-1,-1", "0,1"),
		"data_offsets as [start, end]":   tensor("U8", "1", "1,0"),
		"it needs a shape":               `{"t":{"dtype":"U8","data_offsets":[0,1]}}`,
		"takes 8 bytes, but data_offset": tensor("F32", "2", "0,4"),
		"takes 1.5 bytes":                tensor("F4", "3", "0,1"),
		"cut off":                        tensor("U8", "1", "18446744073709551614,18446744073709551615"),
		`tensor "b" overlaps`:            `{"a":` + one + `,"b":` + one + `}`,
		"appears twice":                  `{"a":` + one + `,"a":` + one + `}`,
		"must map names to strings":      `{"__metadata__":{"a":1}}`,
		"281474976710656 elements":       tensor("U8", "1073741824,1073741824,1073741824", "0,0"),
		"limit of 8 dimensions":          tensor("U8", strings.Repeat("1,", 1<<20)+"1", "0,1"),
		"levels of nesting":              `{"t":` + strings.Repeat("[", 1<<20),
		"524288 tensors":                 "{" + strings.Repeat(`"t":{},`, 1<<19) + `"u":{}}`,
		"tensors or entries":             `{"__metadata__":{` + strings.Repeat(`"k":"",`, 1<<19) + `"l":""}}`,
	} {
		data := modeltest.RawSafetensors(header, make([]byte, 16))
		var err error
		if n := modeltest.Allocated(func() { _, err = safetensors.Parse(data) }); n > 1<<20 {
			t.Errorf("%s: allocated %d bytes", want, n)
		}
		modeltest.WantError(t, err, want)
	}
	for _, length := range []string{"\x01\x00\x00\x02\x00\x00\x00\x00", "\xff\xff\xff\xff\xff\xff\xff\xff"} {
		_, err := safetensors.Parse([]byte(length + "{}"))
		modeltest.WantError(t, err, "limit of 33554432 bytes of header")
	}
}

func TestIndexLimits(t *testing.T) {
	var shards []string
	for i := range 4097 {
		shards = append(shards, fmt.Sprintf(`"%d":"%d"`, i, i))
	}
	for want, entries := range map[string]string{
		"limit of 4096 shards":    strings.Join(shards, ","),
		"limit of 524288 tensors": strings.Repeat(`"t":"s",`, 1<<19) + `"u":"s"`,
	} {
		_, err := safetensors.ParseIndex([]byte(`{"weight_map":{` + entries + "}}"))
		modeltest.WantError(t, err, want)
	}
	_, err := safetensors.ParseIndex(make([]byte, 64<<20+1))
	modeltest.WantError(t, err, "bytes of index")
}

func TestImpostorsAreNamed(t *testing.T) {
	for want, contents := range modeltest.Impostors {
		_, err := safetensors.Open(modeltest.WriteFiles(t, map[string][]byte{"model.safetensors": []byte(contents)}))
		modeltest.WantError(t, err, "model.safetensors", want)
	}
	_, err := safetensors.Parse(modeltest.GGUF{}.Bytes())
	modeltest.WantError(t, err, "a GGUF file")
}

func TestEveryPrefixIsCutOff(t *testing.T) {
	data := modeltest.Safetensors(sample...)
	for n := range data {
		if _, err := safetensors.Parse(data[:n]); !errors.Is(err, io.ErrUnexpectedEOF) {
			t.Fatalf("the first %d bytes: %v", n, err)
		}
	}
}

// checkParsed holds whatever Parse accepts to the package's promises.
func checkParsed(t *testing.T, data []byte) {
	f, err := safetensors.Parse(data)
	if err != nil {
		return
	}
	total := 0
	for _, tensor := range f.Tensors() {
		bits := tensor.Type.Bits()
		for _, n := range tensor.Shape {
			bits *= n
		}
		if total += len(tensor.Data); bits != 8*len(tensor.Data) || total > len(data) {
			t.Errorf("%v %v has %d bytes in a file of %d", tensor.Type, tensor.Shape, len(tensor.Data), len(data))
		}
	}
}

func checkIndex(t *testing.T, data []byte) {
	shards, _ := safetensors.ParseIndex(data)
	for _, name := range shards {
		if !strings.HasPrefix(filepath.Join("folder", name), "folder"+string(filepath.Separator)) {
			t.Errorf("the shard %q leaves its folder", name)
		}
	}
}

func TestRandomDamage(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	damage := func(whole []byte) []byte {
		const alphabet = "0123456789-e,:[]{}\"\\../\x00\xff"
		data := slices.Clone(whole)
		for range 1 + random.IntN(3) {
			data[random.IntN(len(data))] = alphabet[random.IntN(len(alphabet))]
		}
		return data
	}
	whole := modeltest.Safetensors(sample...)
	for range 10_000 {
		checkParsed(t, damage(whole))
		checkIndex(t, damage([]byte(`{"weight_map":{"a":"x./s"}}`)))
	}
}

func FuzzParse(f *testing.F) {
	f.Add(modeltest.Safetensors(sample...))
	f.Fuzz(checkParsed)
}

func FuzzParseIndex(f *testing.F) {
	f.Add(sharded(nil)[index])
	f.Fuzz(checkIndex)
}
