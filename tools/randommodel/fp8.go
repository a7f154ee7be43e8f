package main

import (
	"encoding/binary"
	"math"
	"math/rand/v2"

	"github.com/weft/weft/internal/float16"
	"github.com/weft/weft/safetensors"
	"github.com/weft/weft/tools/modeltest"
)

// A dialect is a way to keep FP8 matrices in a safetensors folder. Both of these declare 8-bit activations.
type dialect struct {
	settings   string // the quantization_config
	scalePart  string
	scaleType  safetensors.Type
	scaleShape func(rows, cols int) []int
}

// scaledRows is what llm-compressor writes for its scheme FP8_DYNAMIC.
var scaledRows = &dialect{
	settings: `{
		"quant_method": "compressed-tensors", "format": "float-quantized", "quantization_status": "compressed",
		"ignore": ["lm_head", "re:.*mlp.gate$"],
		"config_groups": {"group_0": {
			"targets": ["Linear"],
			"weights": {"type": "float", "num_bits": 8, "symmetric": true, "strategy": "channel", "dynamic": false},
			"input_activations": {"type": "float", "num_bits": 8, "symmetric": true, "strategy": "token", "dynamic": true}
		}}
	}`,
	scalePart:  "weight_scale",
	scaleType:  safetensors.BF16,
	scaleShape: func(rows, _ int) []int { return []int{rows, 1} },
}

// scaledBlocks is how Qwen and DeepSeek publish their models.
var scaledBlocks = &dialect{
	settings:   `{"quant_method": "fp8", "fmt": "e4m3", "activation_scheme": "dynamic", "weight_block_size": [128, 128]}`,
	scalePart:  "weight_scale_inv",
	scaleType:  safetensors.F32,
	scaleShape: func(rows, cols int) []int { return []int{(rows + 127) / 128, (cols + 127) / 128} },
}

const e4m3 safetensors.Type = "F8_E4M3"

// A quantiser makes 448 of the largest value, which is about four deviations out.
const codeSpread = 112

// drawCodes returns n e4m3 floats with a normal distribution.
func drawCodes(source *rand.Rand, n int) []byte {
	const quantiles, sign = 1 << 12, 0x80
	var table []byte
	for i := range quantiles {
		code := float16.ToE4M3(float32(codeSpread * math.Sqrt2 * math.Erfinv((float64(i)+0.5)/quantiles)))
		table = append(table, code, code|sign)
	}
	codes := make([]byte, n)
	for i := range codes {
		codes[i] = table[source.IntN(len(table))]
	}
	return codes
}

// drawScales returns n scales that give such codes about that spread.
func (d *dialect) drawScales(source *rand.Rand, n int, spread float64) (data []byte) {
	for range n {
		data = appendFloat(data, d.scaleType, float32((0.75+source.Float64()/2)*spread/codeSpread))
	}
	return data
}

func appendFloat(data []byte, stored safetensors.Type, value float32) []byte {
	if stored == safetensors.BF16 {
		return binary.LittleEndian.AppendUint16(data, float16.ToBFloat(value))
	}
	return append(data, modeltest.Float32s(value)...)
}
