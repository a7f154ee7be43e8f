package checkpoint

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/weft/weft/internal/jsonfile"
	"github.com/weft/weft/llm/internal/config"
)

const supportedQuantization = `AWQ "gemm" with 4 bits, zero points and groups of a multiple of 32; GGUF's quantised types`

// formatSign is a name that gives a quantisation format away.
type formatSign struct{ name, format string }

// keySigns are keys of a quantization_config that has no quant_method. The first that is there decides.
var keySigns = []formatSign{
	{"producer", "ModelOpt"}, {"quant_algo", "ModelOpt"},
	{"load_in_4bit", "bitsandbytes"}, {"load_in_8bit", "bitsandbytes"},
	{"config_groups", "compressed-tensors"},
	{"desc_act", "GPTQ"},
	{"w_bit", "llm-awq"}, {"zero_point", "AWQ"},
	{"bits", "MLX"},
}

// tensorSigns are the endings of the tensors that a format keeps beside a weight, or in its place.
var tensorSigns = []formatSign{
	{".weight_scale_2", "ModelOpt NVFP4"},
	{".weight_packed", "compressed-tensors"},
	{".weight_scale_inv", "FP8"}, {".weight_scale", "FP8 or INT8"},
	{".absmax", "bitsandbytes"}, {".SCB", "bitsandbytes"},
	{".g_idx", "GPTQ"},
	{".biases", "MLX"},
	{".q_weight", "EXL2"}, {".trellis", "EXL3"},
	{".W_q", "HQQ"},
}

// settings is a JSON object whose keys, and their types, depend on the format.
type settings map[string]any

// detail returns the variant of its format that the settings name, ready to follow the format's name.
func (s settings) detail() string {
	for _, key := range []string{"quant_algo", "mode"} {
		if variant, ok := s[key].(string); ok {
			return fmt.Sprintf(" %.40q", variant)
		}
	}
	return ""
}

func refuseQuantization(format, evidence string) error {
	return config.Unsupported(fmt.Sprintf("%s quantization (%s)", format, evidence), supportedQuantization)
}

// readQuantization returns the group size of AWQ that a config.json's quantization_config states, or 0 if it has none.
// It refuses every other format by name.
func readQuantization(configJSON []byte) (awqGroup int, err error) {
	var file struct {
		Quantization settings `json:"quantization_config"`
	}
	if err := jsonfile.Decode(configJSON, &file); err != nil || len(file.Quantization) == 0 {
		return 0, err
	}
	q := file.Quantization
	method, _ := q["quant_method"].(string)
	switch {
	case strings.EqualFold(method, "awq"):
		return readAWQGroup(configJSON)
	case strings.EqualFold(method, "mxfp4"): // only interleaved experts are, and their tensors show it
		return 0, nil
	case strings.HasPrefix(strings.ToLower(method), "modelopt"):
		return 0, refuseQuantization("ModelOpt"+q.detail(), fmt.Sprintf("quant_method %.40q", method))
	case method != "":
		return 0, config.Unsupported(fmt.Sprintf("quantization method %.40q", method), supportedQuantization)
	}
	for _, s := range keySigns {
		if _, ok := q[s.name]; ok {
			return 0, refuseQuantization(s.format+q.detail(), "a quantization_config with "+s.name+" and no quant_method")
		}
	}
	keys := strings.Join(slices.Sorted(maps.Keys(q)), ", ")
	return 0, refuseQuantization("an unknown", fmt.Sprintf("a quantization_config with no quant_method, and the keys %.200q", keys))
}

// refuseUndeclaredQuantization returns the error for a folder that is quantised without a quantization_config, or nil.
// It is for weights that have failed the survey, since some of the signs may outlive a conversion back to floats.
func (c *Checkpoint) refuseUndeclaredQuantization(tensorNames []string) error {
	var modelOpt, mlx struct {
		Quantization settings `json:"quantization"`
	}
	if jsonfile.DecodeFile(c.Folder, "hf_quant_config.json", &modelOpt) == nil {
		return refuseQuantization("ModelOpt"+modelOpt.Quantization.detail(), "it has hf_quant_config.json")
	}
	if jsonfile.Decode(c.ConfigJSON, &mlx) == nil && mlx.Quantization["bits"] != nil {
		return refuseQuantization("MLX"+mlx.Quantization.detail(), `config.json has "quantization"`)
	}
	for _, s := range tensorSigns {
		if at := slices.IndexFunc(tensorNames, func(name string) bool { return strings.HasSuffix(name, s.name) }); at >= 0 {
			return refuseQuantization(s.format, fmt.Sprintf("tensor %.100q", tensorNames[at]))
		}
	}
	return nil
}
