package checkpoint

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/jsonfile"
	"github.com/weft/weft/llm/internal/config"
)

// readAWQGroup returns the group size that a config.json's quantization_config states for AWQ.
func readAWQGroup(configJSON []byte) (int, error) {
	var file struct {
		Quantization struct {
			Version   string `json:"version"`
			Format    string `json:"format"`
			Bits      int    `json:"bits"`
			Group     int    `json:"group_size"`
			ZeroPoint *bool  `json:"zero_point"`
		} `json:"quantization_config"`
	}
	if err := jsonfile.Decode(configJSON, &file); err != nil {
		return 0, err
	}
	q := file.Quantization
	layout := cmp.Or(q.Version, q.Format, "gemm")
	group := cmp.Or(q.Group, 128)
	switch {
	case !strings.EqualFold(layout, "gemm"):
		return 0, config.Unsupported(fmt.Sprintf("AWQ version %.100q", layout), supportedQuantization)
	case cmp.Or(q.Bits, 4) != 4:
		return 0, config.Unsupported(fmt.Sprintf("AWQ with %d bits", q.Bits), supportedQuantization)
	case q.ZeroPoint != nil && !*q.ZeroPoint:
		return 0, config.Unsupported("AWQ without zero points", supportedQuantization)
	case group != -1 && (group < 0 || group%32 != 0):
		return 0, config.Unsupported(fmt.Sprintf("AWQ with groups of %d", group), supportedQuantization)
	}
	return group, nil
}

// awqMatrix loads a module that is stored as qweight, qzeros and scales.
func (l *Loader) awqMatrix(module Name, rows, cols int) (weight *weft.Weight) {
	group := l.checkpoint.awqGroup
	switch {
	case group == 0:
		l.Fail(fmt.Errorf("tensor %s is quantised, but config.json has no quantization_config to say how", l.spell(module, "qweight")))
		return nil
	case group < 0:
		group = cols
	}
	if cols%group != 0 || group%32 != 0 || rows%8 != 0 {
		l.Fail(fmt.Errorf("%s is %d×%d, which AWQ cannot pack in groups of %d", module.Safetensors, rows, cols, group))
	}
	values := l.take(module, "qweight", cols, rows/8)
	zeros := l.take(module, "qzeros", cols/group, rows/8)
	scales := l.take(module, "scales", cols/group, rows)
	if l.err != nil {
		return nil
	}
	if values.dtype != "I32" || zeros.dtype != "I32" {
		l.Fail(fmt.Errorf("tensors %s and %s are %s and %s; want I32", values.name, zeros.name, values.dtype, zeros.dtype))
	}
	l.Fail(scales.checkIsFloat())
	stored := matrix{values, zeros, scales}
	l.count(weft.AWQ, rows, cols, stored)
	l.upload(stored, func(m matrix) error {
		halves, err := m[2].halves() // some checkpoints keep their scales in the model's own type
		if err == nil {
			weight, err = l.device.NewAWQWeight(weft.AWQData{
				Rows: rows, Cols: cols, Group: group, QWeight: m[0].data, QZeros: m[1].data, Scales: halves,
			})
		}
		return err
	})
	return weight
}
