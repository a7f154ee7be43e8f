package checkpoint

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/jsonfile"
)

func readAWQ(text []byte) (quantization, error) {
	var file struct {
		Version   string `json:"version"`
		Format    string `json:"format"`
		Bits      int    `json:"bits"`
		Group     int    `json:"group_size"`
		ZeroPoint *bool  `json:"zero_point"`
	}
	if err := jsonfile.Decode(text, &file); err != nil {
		return quantization{}, err
	}
	layout := cmp.Or(file.Version, file.Format, "gemm")
	q := quantization{method: awq, spans: []int{cmp.Or(file.Group, 128)}}
	switch {
	case !strings.EqualFold(layout, "gemm"):
		return q, unsupported(fmt.Sprintf("AWQ version %.100q", layout))
	case file.ZeroPoint != nil && !*file.ZeroPoint:
		return q, unsupported("AWQ without zero points")
	}
	return q, checkInt4("AWQ", cmp.Or(file.Bits, 4), q.spans[0])
}

// awq takes qweight, qzeros and scales, each of whose lines runs along the matrix's rows.
func (p parts) awq(size shape) source {
	rows, cols, group := size.allRows(), size.cols, size.cols
	if q := p.checkpoint.quantization; q.method != awq {
		p.Fail(p.unexplained("qweight"))
	} else if len(q.spans) > 0 {
		group = q.spans[0]
	}
	if cols%group != 0 || group%32 != 0 || rows%8 != 0 {
		p.Fail(fmt.Errorf("%s is %d×%d, which AWQ cannot pack in groups of %d", p.module.Safetensors, rows, cols, group))
	}
	stored := matrix{
		p.takeAs("I32", "qweight", cols, rows/8),
		p.takeAs("I32", "qzeros", cols/group, rows/8),
		p.take("scales", cols/group, rows),
	}
	p.Fail(stored[2].checkIsFloat())
	open := func(m matrix) (reader, error) {
		codes, zeros, scales := m[0].data, m[1].data, m[2]
		inLine := func(data []byte, line, row int) byte { return nibble(data, line*rows+row&^7+awqNibbles[row%8]) }
		s := &int4{
			code: func(row, col int) byte { return inLine(codes, col, row) },
			tiles: func(eight [8]int) tile {
				if row := eight[0] &^ 7; eight != [8]int{row, row + 1, row + 2, row + 3, row + 4, row + 5, row + 6, row + 7} {
					return nil
				}
				return func(words *[8]uint32, col int) {
					for i := range words {
						words[i] = word(codes, ((col+i)*rows+eight[0])/8)
					}
				}
			},
			zero:  func(row, group int) byte { return inLine(zeros, group, row) },
			scale: func(row, group int) float32 { return scales.floatAt(group*rows + row) },
		}
		if scales.dtype == "F16" { // some checkpoints keep their scales in the model's own type
			s.whole = &weft.AWQData{Rows: rows, Cols: cols, Group: group, QWeight: codes, QZeros: zeros, Scales: scales.data}
		}
		return s.reader(cols, group)
	}
	return source{tensors: stored, form: int4Form("AWQ", cols, group), open: open}
}
