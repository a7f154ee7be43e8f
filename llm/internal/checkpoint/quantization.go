package checkpoint

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/weft/weft/internal/jsonfile"
	"github.com/weft/weft/llm/internal/config"
)

const supportedQuantization = `FP8; NVFP4; 4-bit GPTQ, compressed-tensors and AWQ "gemm", in groups of a multiple of 32; ` +
	`gpt-oss's MXFP4; GGUF's quantised types`

func unsupported(feature string) error { return config.Unsupported(feature, supportedQuantization) }

// method tells apart the formats whose tensors alone do not say how to read them.
type method int

const (
	undeclared method = iota
	scaledFloats
	awq
	gptq
	compressedTensors
)

// quantization is what a folder's settings add to the names, types and shapes of its tensors.
type quantization struct {
	method     method
	spans      []int // the sizes of the groups and blocks that share a scale
	zeroOffset byte  // GPTQ's first layout stores each zero as this much less
	asymmetric bool  // compressed-tensors gives every weight of integers its zeros
	actOrder   bool  // a group's columns may lie anywhere in their row
	// fp8Inputs, if set, reports whether the settings have a linear module round its inputs to e4m3.
	fp8Inputs func(parts) bool
	// refusal is for settings that a folder may keep after it has been turned back into floats.
	// It counts only if the tensors turn out to be quantised.
	refusal error
}

// readers has a reader of the settings for each quant_method that runs.
var readers = map[string]func(text []byte) (quantization, error){
	"awq": readAWQ, "gptq": readGPTQ, "compressed-tensors": readCompressedTensors, "modelopt": readModelOpt,
	"fp8": readFP8, "fbgemm_fp8": readFBGEMM,
	"mxfp4": func([]byte) (quantization, error) { return quantization{method: scaledFloats}, nil },
}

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

// tensorSigns are the endings of the tensors that a format which does not run keeps beside a weight, or in its place.
var tensorSigns = []formatSign{
	{".absmax", "bitsandbytes"}, {".SCB", "bitsandbytes"},
	{".biases", "MLX"},
	{".q_weight", "EXL2"}, {".trellis", "EXL3"},
	{".W_q", "HQQ"},
}

// settings is a JSON object whose keys, and their types, depend on the format.
type settings map[string]any

// detail returns the variant of its format that the settings name, ready to follow the format's name.
func (s settings) detail() string {
	if variant, ok := s["mode"].(string); ok {
		return fmt.Sprintf(" %.40q", variant)
	}
	return ""
}

func refuseQuantization(format, evidence string) error {
	return unsupported(fmt.Sprintf("%s quantization (%s)", format, evidence))
}

// readQuantization reads the settings in config.json, and refuses by name a format that does not run.
func readQuantization(configJSON []byte) (quantization, error) {
	var file struct {
		Quantization json.RawMessage `json:"quantization_config"`
		Compression  json.RawMessage `json:"compression_config"` // as older compressed-tensors called it
		Text         struct {
			Quantization json.RawMessage `json:"quantization_config"`
		} `json:"text_config"`
	}
	if err := jsonfile.Decode(configJSON, &file); err != nil {
		return quantization{}, err
	}
	for _, text := range []json.RawMessage{file.Quantization, file.Text.Quantization, file.Compression} {
		if text == nil {
			continue
		}
		if q, err := readSettings(text); err != nil || q.method != undeclared {
			return q, err
		}
	}
	return quantization{}, nil
}

// readSideFiles is readQuantization for the files in which ModelOpt and AutoGPTQ used to keep their settings.
// On the hub that may take a request, so it is done only for tensors that look quantised.
func (c *Checkpoint) readSideFiles() quantization {
	looksQuantised := func(t tensor) bool {
		return slices.Contains([]string{"F8_E4M3", "U8", "I8", "I32"}, t.dtype) || activationSettings.MatchString(t.name)
	}
	if !slices.ContainsFunc(slices.Collect(maps.Values(c.tensors)), looksQuantised) {
		return quantization{}
	}
	for _, name := range []string{"hf_quant_config.json", "quantize_config.json"} {
		if text, err := jsonfile.Read(c.Folder, name); err == nil {
			q, err := readSettings(text)
			if err != nil {
				return quantization{refusal: fmt.Errorf("%s: %w", name, err)}
			}
			return q
		}
	}
	return quantization{}
}

func readSettings(text []byte) (quantization, error) {
	var s settings
	if err := jsonfile.Decode(text, &s); err != nil {
		return quantization{}, fmt.Errorf("quantization_config: %w", err)
	}
	if len(s) == 0 {
		return quantization{}, nil
	}
	read, err := s.reader()
	if err != nil {
		return quantization{}, err
	}
	q, err := read(text)
	q.spans = slices.DeleteFunc(q.spans, func(span int) bool { return span <= 0 || span > config.MaxWidth })
	return q, err
}

// reader returns the entry of readers for these settings.
func (s settings) reader() (func([]byte) (quantization, error), error) {
	if method, _ := s["quant_method"].(string); method != "" {
		name := strings.ToLower(method)
		if strings.HasPrefix(name, "modelopt") {
			name = "modelopt"
		}
		if read := readers[name]; read != nil {
			return read, nil
		}
		return nil, unsupported(fmt.Sprintf("quantization method %.40q", method))
	}
	if _, nested := s["quantization"].(map[string]any); nested {
		return readModelOpt, nil
	}
	for _, sign := range keySigns {
		if _, ok := s[sign.name]; !ok {
			continue
		}
		if read := readers[strings.ToLower(sign.format)]; read != nil {
			return read, nil
		}
		return nil, refuseQuantization(sign.format+s.detail(), "a quantization_config with "+sign.name+" and no quant_method")
	}
	keys := strings.Join(slices.Sorted(maps.Keys(s)), ", ")
	return nil, refuseQuantization("an unknown", fmt.Sprintf("a quantization_config with no quant_method, and the keys %.200q", keys))
}

// checkInt4 refuses the sizes that a format of integers may have, and that do not run. A group of -1 is a whole row.
func checkInt4(format string, bits, group int) error {
	switch {
	case bits != 4:
		return unsupported(fmt.Sprintf("%s with %d bits", format, bits))
	case group != -1 && (group < 0 || group%32 != 0):
		return unsupported(fmt.Sprintf("%s with groups of %d", format, group))
	}
	return nil
}

// unexplained returns the error for a part of a format that needs settings.
func (p parts) unexplained(part string) error {
	return fmt.Errorf("tensor %s is quantised, but config.json has no quantization_config to say how", p.spell(p.locate(part)))
}

// refuseUndeclaredQuantization returns the error for a folder whose format does not run and is not in a quantization_config,
// or nil. It is for weights that have failed the survey, since some of the signs may outlive a conversion back to floats.
func (c *Checkpoint) refuseUndeclaredQuantization(tensorNames []string) error {
	if c.quantization.refusal != nil {
		return c.quantization.refusal
	}
	var mlx struct {
		Quantization settings `json:"quantization"`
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
