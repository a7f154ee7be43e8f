package llm_test

import (
	"encoding/binary"
	"encoding/json"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/weft/weft/cpuref"
	"github.com/weft/weft/gguf"
	"github.com/weft/weft/internal/op"
	"github.com/weft/weft/safetensors"
	"github.com/weft/weft/tools/modeltest"
	"github.com/weft/weft/tools/tinymodel"
)

// The toys are too narrow for a rank to have whole blocks of most formats. These models, of random codes, are not.

// weightSize is roughly the root mean square of their weights.
const weightSize = 0.04

// modelsOfEveryFormat returns a function that makes each, by its family and format.
func modelsOfEveryFormat(t *testing.T) map[string]func() fstest.MapFS {
	models := map[string]func() fstest.MapFS{}
	for dtype := range gguf.Type(64) {
		if known, _ := op.TypeNamed(dtype.String()); known.IsBlockWeight() {
			models["mixtral "+dtype.String()] = func() fstest.MapFS { return modelOfBlocks(dtype) }
		}
	}
	for name, format := range quantisedFormats {
		models["phi3 "+name] = func() fstest.MapFS { return format.model("phi3") } // dense, with joined matrices
		other := "mixtral"
		if strings.Contains(name, "act-order") { // which experts cannot have
			other = "llama"
		}
		models[other+" "+name] = func() fstest.MapFS { return format.model(other) }
	}
	for _, dtype := range op.WeightTypes() {
		if name := strings.NewReplacer("_B128", "", "_B256", "").Replace(dtype.String()); models["mixtral "+name] == nil {
			t.Errorf("there is no model of %v", dtype)
		}
	}
	return models
}

// sketchOfBlocks gives each of four ranks one block of that size, of its heads and of its inner width.
func sketchOfBlocks(modelType string, isGGUF bool, block int) *sketch {
	of := slices.IndexFunc(sketchFamilies, func(f sketchFamily) bool { return f.modelType == modelType })
	s := &sketch{
		sketchFamily: sketchFamilies[of], isGGUF: isGGUF,
		layers: 1, hidden: block, inner: 4 * block, kvHeads: 4, headsPerKV: block / 16, headDim: 16, vocab: 40,
	}
	s.addKeys()
	s.addTensors()
	return s
}

// staysFloats reports whether quantisers leave a tensor alone: a norm, a router or the table of tokens.
func (t sketchTensor) staysFloats() bool {
	return len(t.shape) == 1 || len(t.shape) == 2 && t.shape[0] == sketchExperts || strings.Contains(t.name, "emb")
}

// dice makes random tensors.
type dice struct{ *rand.Rand }

func newDice() dice { return dice{rand.New(rand.NewPCG(1, 2))} }

func countOf(shape []int) int {
	count := 1
	for _, size := range shape {
		count *= size
	}
	return count
}

// codes returns bytes that have only the bits of mask.
func (d dice) codes(name string, dtype safetensors.Type, mask byte, shape ...int) safetensors.Tensor {
	data := make([]byte, countOf(shape)*dtype.Bits()/8)
	for i := range data {
		data[i] = byte(d.Uint32()) & mask
	}
	return safetensors.Tensor{Name: name, Type: dtype, Shape: shape, Data: data}
}

// floats returns values from low to high.
func (d dice) floats(name string, low, high float32, shape ...int) safetensors.Tensor {
	values := make([]float32, countOf(shape))
	for i := range values {
		values[i] = low + (high-low)*d.Float32()
	}
	return safetensors.Tensor{Name: name, Type: safetensors.F32, Shape: shape, Data: modeltest.Float32s(values...)}
}

// scales returns those for codes of that root mean square.
func (d dice) scales(name string, codeSize float32, shape ...int) safetensors.Tensor {
	return d.floats(name, 0.5*weightSize/codeSize, 1.5*weightSize/codeSize, shape...)
}

// groups returns the g_idx of act-order.
func (d dice) groups(name string, cols, group int) safetensors.Tensor {
	t := safetensors.Tensor{Name: name, Type: safetensors.I32, Shape: []int{cols}}
	for _, place := range d.Perm(cols) {
		t.Data = binary.LittleEndian.AppendUint32(t.Data, uint32(place/group))
	}
	return t
}

// blocks draws random bytes until it has a few blocks whose values are of about weightSize.
func (d dice) blocks(dtype gguf.Type) (blocks [][]byte) {
	count, size := dtype.Block()
	values := make([]float32, count)
	for len(blocks) < 32 {
		block := d.codes("", safetensors.U8, 0xff, size).Data
		must(0, cpuref.Decode(values, dtype.String(), block))
		squares := 0.0
		for _, value := range values {
			squares += float64(value) * float64(value)
		}
		if rms := math.Sqrt(squares / float64(count)); rms > weightSize/2 && rms < weightSize*2 {
			blocks = append(blocks, block)
		}
	}
	return blocks
}

func modelOfBlocks(dtype gguf.Type) fstest.MapFS {
	values, _ := dtype.Block()
	s, d := sketchOfBlocks("mixtral", true, max(values, 32)), newDice()
	file, blocks := modeltest.GGUF{Metadata: map[string]any{"general.architecture": s.architecture}}, d.blocks(dtype)
	for key, value := range s.keys {
		file.Metadata[s.architecture+"."+key] = value
	}
	for _, t := range s.tensors {
		stored := gguf.Tensor{Name: t.name, Type: dtype, Shape: t.shape}
		if t.staysFloats() {
			stored.Type, stored.Data = gguf.F32, d.floats("", -1, 1, t.shape...).Data
		} else {
			for range countOf(t.shape) / values {
				stored.Data = append(stored.Data, blocks[d.IntN(len(blocks))]...)
			}
		}
		file.Tensors = append(file.Tensors, stored)
	}
	return fstest.MapFS{"model.gguf": {Data: file.Bytes()}}
}

// quantisedFormat is a format of safetensors. tensors names its parts alone.
type quantisedFormat struct {
	settings string
	block    int
	tensors  func(d dice, rows, cols int) []safetensors.Tensor
}

func (f quantisedFormat) model(modelType string) fstest.MapFS {
	s, d := sketchOfBlocks(modelType, false, f.block), newDice()
	s.keys["quantization_config"] = json.RawMessage(f.settings)
	var tensors []safetensors.Tensor
	for _, t := range s.tensors {
		if t.staysFloats() {
			tensors = append(tensors, d.floats(t.name, -1, 1, t.shape...))
			continue
		}
		for _, part := range f.tensors(d, t.shape[0], t.shape[1]) {
			part.Name = strings.TrimSuffix(t.name, "weight") + part.Name
			tensors = append(tensors, part)
		}
	}
	return fstest.MapFS{"config.json": tinymodel.JSON(s.keys), "model.safetensors": {Data: modeltest.Safetensors(tensors...)}}
}

func gptqTensors(d dice, rows, cols int) []safetensors.Tensor {
	return []safetensors.Tensor{
		d.codes("qweight", "I32", 0xff, cols/8, rows), d.codes("qzeros", "I32", 0xff, cols/64, rows/8), d.scales("scales", 6, cols/64, rows),
	}
}

func fp8Format(block int, scales func(rows, cols int) []int) quantisedFormat {
	return quantisedFormat{`{"quant_method": "fp8", "weight_block_size": [128, 128]}`, block, func(d dice, rows, cols int) []safetensors.Tensor {
		return []safetensors.Tensor{d.codes("weight", "F8_E4M3", 0xbf, rows, cols), d.scales("weight_scale", 0.6, scales(rows, cols)...)}
	}}
}

var quantisedFormats = map[string]quantisedFormat{
	"AWQ": {`{"quant_method": "awq", "group_size": 128}`, 128, func(d dice, rows, cols int) []safetensors.Tensor {
		return []safetensors.Tensor{
			d.codes("qweight", "I32", 0xff, cols, rows/8), d.codes("qzeros", "I32", 0xff, cols/128, rows/8), d.scales("scales", 6, cols/128, rows),
		}
	}},
	"GPTQ": {`{"quant_method": "gptq", "group_size": 64}`, 64, gptqTensors},
	"GPTQ with act-order": {`{"quant_method": "gptq", "group_size": 64, "desc_act": true}`, 64, func(d dice, rows, cols int) []safetensors.Tensor {
		return append(gptqTensors(d, rows, cols), d.groups("g_idx", cols, 64))
	}},
	"INT4 by rows": {
		`{"quant_method": "compressed-tensors", "format": "pack-quantized", "config_groups": {"all": {"weights": {"num_bits": 4}}}}`, 32,
		func(d dice, rows, cols int) []safetensors.Tensor {
			return []safetensors.Tensor{d.codes("weight_packed", "I32", 0xff, rows, cols/8), d.scales("weight_scale", 4, rows, 1)}
		},
	},
	"FP8":           fp8Format(128, func(int, int) []int { return []int{1} }),
	"FP8 by rows":   fp8Format(32, func(rows, _ int) []int { return []int{rows, 1} }),
	"FP8 in blocks": fp8Format(128, func(rows, cols int) []int { return []int{(rows + 127) / 128, cols / 128} }),
	"NVFP4": {`{"quant_method": "modelopt", "quant_algo": "NVFP4"}`, 64, func(d dice, rows, cols int) []safetensors.Tensor {
		return []safetensors.Tensor{
			d.codes("weight", "U8", 0xff, rows, cols/2), d.codes("weight_scale", "F8_E4M3", 0x3f, rows, cols/16), d.scales("weight_scale_2", 2, 1),
		}
	}},
}
