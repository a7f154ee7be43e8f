package checkpoint

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/weft/weft/internal/jsonfile"
)

func readGPTQ(text []byte) (quantization, error) {
	type sizes struct {
		Bits  int `json:"bits"`
		Group int `json:"group_size"`
	}
	var file struct {
		sizes
		CheckpointFormat string           `json:"checkpoint_format"`
		Format           string           `json:"format"`
		Marlin           bool             `json:"is_marlin_format"`
		PackedIn         string           `json:"pack_dtype"`
		ActOrder         bool             `json:"desc_act"`
		StaticGroups     bool             `json:"static_groups"`
		Adapter          settings         `json:"adapter"`
		Dynamic          map[string]sizes `json:"dynamic"` // for the modules that match a pattern
	}
	if err := jsonfile.Decode(text, &file); err != nil {
		return quantization{}, err
	}
	layout, group := strings.ToLower(cmp.Or(file.CheckpointFormat, file.Format, "gptq")), cmp.Or(file.Group, 128)
	q := quantization{method: gptq, spans: []int{group}, actOrder: file.ActOrder && !file.StaticGroups && group != -1}
	switch {
	case file.Marlin:
		return q, unsupported("GPTQ in Marlin's layout")
	case layout == "gptq":
		q.zeroOffset = 1
	case layout != "gptq_v2":
		return q, unsupported(fmt.Sprintf("GPTQ in the layout %.40q", layout))
	}
	if file.PackedIn != "" && !strings.HasSuffix(file.PackedIn, "int32") {
		return q, unsupported(fmt.Sprintf("GPTQ that is packed in %.40q", file.PackedIn))
	}
	if len(file.Adapter) > 0 {
		return q, unsupported("GPTQ with an adapter")
	}
	err := checkInt4("GPTQ", cmp.Or(file.Bits, 4), group)
	for _, pattern := range slices.Sorted(maps.Keys(file.Dynamic)) {
		own := file.Dynamic[pattern]
		q.spans = append(q.spans, own.Group)
		err = cmp.Or(err, checkInt4("GPTQ", cmp.Or(own.Bits, 4), cmp.Or(own.Group, group)))
	}
	return q, err
}

// gptq takes qweight, whose words each hold eight columns of a row, and qzeros, scales and g_idx.
func (p parts) gptq(size shape) source {
	rows, cols := size.allRows(), size.cols
	scales, _ := p.peek("scales")
	groups := max(1, product(scales.shape)/rows)
	group := p.span(cols, groups)
	stored := matrix{
		p.takeAs("I32", "qweight", ceilDiv(cols, 8), rows),
		p.takeAs("I32", "qzeros", groups, ceilDiv(rows, 8)),
		p.take("scales", groups, rows),
	}
	p.Fail(stored[2].checkIsFloat())
	if group == 0 {
		p.Fail(fmt.Errorf("tensor %s has %d groups for %d inputs, which is not what config.json says", scales.name, groups, cols))
	}
	if p.has("g_idx") || p.checkpoint.quantization.actOrder {
		stored = append(stored, p.takeAs("I32", "g_idx", cols))
	}
	p.allowZeros("bias") // AutoGPTQ gave one to every module
	offset := p.checkpoint.quantization.zeroOffset
	open := func(m matrix) (reader, error) {
		codes, zeros, scales := m[0].data, m[1].data, m[2]
		s := &int4{
			code:  func(row, col int) byte { return nibble(codes, (col/8*rows+row)*8+col%8) },
			tiles: tilesOfRows(codes, 1, rows),
			zero:  func(row, group int) byte { return (nibble(zeros, group*ceilDiv(rows, 8)*8+row) + offset) & 15 },
			scale: func(row, group int) float32 { return scales.floatAt(group*rows + row) },
		}
		return s.reader(cols, group, m[3:]...)
	}
	return source{tensors: stored, form: int4Form("GPTQ", cols, group), open: open}
}
