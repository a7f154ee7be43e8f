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
	return quantization{method: scaledFloats, spans: []int{block}}, err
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
