package checkpoint

import (
	"fmt"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/float16"
	"github.com/weft/weft/internal/op"
)

// nvfp4Group is the columns that share a factor.
const nvfp4Group = 16

var e2m1 = [16]float32{0, 0.5, 1, 1.5, 2, 3, 4, 6, 0, -0.5, -1, -1.5, -2, -3, -4, -6}

// nvfp4 takes a weight of e2m1 floats, two to a byte, with an e4m3 factor for each group and a scale for all of it.
// ModelOpt's scale multiplies, and that of compressed-tensors divides.
func (p parts) nvfp4(size shape) source {
	cols, divides := size.cols, p.has("weight_packed")
	codesPart, scalePart := "weight", "weight_scale_2"
	if divides {
		codesPart, scalePart = "weight_packed", "weight_global_scale"
	}
	if cols%nvfp4Group != 0 {
		p.Fail(fmt.Errorf("%s has %d inputs, but NVFP4 needs a multiple of %d", p.module.Safetensors, cols, nvfp4Group))
	}
	codes := p.take(codesPart, size.with(size.rows, cols/2)...)
	factors := p.takeAs("F8_E4M3", "weight_scale", size.with(size.rows, cols/nvfp4Group)...)
	scales, g := p.takeScales(scalePart, size)
	p.allowZeros("weight_zero_point")

	values, _ := op.NVFP4_B256.Block()
	open := func(m matrix) (reader, error) {
		codes, factors := m[0].data, m[1].data
		scaleAt := func(row, col int) float32 {
			scale := m[2].scaleAt(g.index(row, col))
			if divides {
				return 1 / scale
			}
			return scale
		}
		return reader{
			value: func(row, col int) float32 {
				at := row*cols + col
				return scaleAt(row, col) * (float16.FromE4M3(factors[at/nvfp4Group]) * e2m1[nibble(codes, at)])
			},
			blocks: func(out []byte, row int, segments []segment) {
				for _, s := range segments {
					from, to := row*cols+s.First, row*cols+s.end()
					rest := putScale(out[s.block:], scaleAt(row, s.First))
					copy(rest[s.at/nvfp4Group:], factors[from/nvfp4Group:to/nvfp4Group])
					copy(rest[values/nvfp4Group+s.at/2:], codes[from/2:to/2])
				}
			},
		}, nil
	}
	return source{
		tensors: matrix{codes, factors, scales}, form: scaledForm(weft.NVFP4_B256, "NVFP4", cols, g),
		scaled: scaling{unit: nvfp4Group, cellCols: g.cellCols}, open: open,
	}
}
