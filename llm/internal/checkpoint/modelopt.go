package checkpoint

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/weft/weft/internal/jsonfile"
)

type modelOptSettings struct {
	Algorithm string                      `json:"quant_algo"`
	Group     int                         `json:"group_size"`
	Layers    map[string]modelOptSettings `json:"quantized_layers"` // for MIXED_PRECISION
	Inner     *modelOptSettings           `json:"quantization"`     // as hf_quant_config.json has them
}

func readModelOpt(text []byte) (quantization, error) {
	var file modelOptSettings
	if err := jsonfile.Decode(text, &file); err != nil {
		return quantization{}, err
	}
	s := cmp.Or(file.Inner, &file)
	err := s.check()
	for _, name := range slices.Sorted(maps.Keys(s.Layers)) {
		err = cmp.Or(err, s.Layers[name].check())
	}
	const block = 128 // of FP8_PB_WO
	return quantization{method: scaledFloats, spans: []int{block}, fp8Inputs: s.hasFP8Inputs}, err
}

// hasFP8Inputs goes by the entry for the module or for the nearest that holds it, such as the one for a layer's experts.
func (s modelOptSettings) hasFP8Inputs(p parts) bool {
	algorithm := s.Algorithm
	for name := p.module.Safetensors; name != ""; name = name[:max(strings.LastIndex(name, "."), 0)] {
		if layer, ok := s.Layers[name]; ok {
			algorithm = layer.Algorithm
			break
		}
	}
	// FP8 has a fixed scale for the inputs, so a module that lacks one has only its weight rounded.
	algorithm = strings.ToUpper(algorithm)
	return algorithm == "FP8_PER_CHANNEL_PER_TOKEN" || algorithm == "FP8" && p.has("input_scale")
}

func (s modelOptSettings) check() error {
	switch strings.ToUpper(s.Algorithm) {
	case "", "MIXED_PRECISION", "FP8", "FP8_PER_CHANNEL_PER_TOKEN", "FP8_PB_WO": // with none, only the cache is quantised
		return nil
	case "NVFP4", "W4A16_NVFP4":
		if cmp.Or(s.Group, nvfp4Group) != nvfp4Group {
			return unsupported(fmt.Sprintf("ModelOpt NVFP4 with groups of %d", s.Group))
		}
		return nil
	}
	return unsupported(fmt.Sprintf("ModelOpt %.40q quantization", s.Algorithm))
}
