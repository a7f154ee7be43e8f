package checkpoint

import (
	"fmt"
	"slices"
	"strings"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/float16"
	"github.com/weft/weft/internal/jsonfile"
)

func everyModule(parts) bool { return true }

// readFP8 reads the settings of the method fp8.
func readFP8(text []byte) (quantization, error) {
	var file struct {
		Format string `json:"fmt"`
		Block  []int  `json:"weight_block_size"`
		Scheme any    `json:"activation_scheme"`
	}
	if err := jsonfile.Decode(text, &file); err != nil {
		return quantization{}, err
	}
	if file.Format != "" && !strings.HasSuffix(strings.TrimSuffix(file.Format, "fn"), "e4m3") {
		return quantization{}, unsupported(fmt.Sprintf("FP8 of the kind %.40q", file.Format))
	}
	q := quantization{method: scaledFloats, spans: file.Block}
	if file.Scheme == "dynamic" || file.Scheme == "static" {
		q.fp8Inputs = everyModule
	}
	return q, nil
}

// readFBGEMM reads those of fbgemm_fp8, which has no form that keeps wider activations.
func readFBGEMM(text []byte) (quantization, error) {
	q, err := readFP8(text)
	q.fp8Inputs = everyModule
	return q, err
}

// fp8 takes a weight of e4m3 floats, and its scales. Whatever they are called, they multiply.
func (p parts) fp8(size shape) source {
	weight := p.take("weight", size.with(size.rows, size.cols)...)
	scales, g := p.takeScales(p.firstOf("weight_scale", "weight_scale_inv", "scale_inv", "scale"), size)
	p.allowZeros("weight_zero_point")
	cols := size.cols
	open := func(m matrix) (reader, error) {
		codes, scales := m[0].data, m[1]
		return reader{
			value: func(row, col int) float32 {
				return scales.scaleAt(g.index(row, col)) * float16.FromE4M3(codes[row*cols+col])
			},
			blocks: func(out []byte, row int, segments []segment) {
				firstScale := g.first(row)
				for _, s := range segments {
					rest := putScale(out[s.block:], scales.scaleAt(firstScale+s.First/g.cellCols))
					copy(rest[s.at:], codes[row*cols+s.First:][:s.Count])
				}
			},
		}, nil
	}
	s := source{tensors: matrix{weight, scales}, form: scaledForm(weft.FP8_B128, "FP8", cols, g), open: open}
	s.scaled = scaling{unit: 1, cellCols: g.cellCols}
	if declares := p.checkpoint.quantization.fp8Inputs; declares != nil && s.dtype == weft.FP8_B128 {
		s.fp8Inputs = declares(p)
	}
	return s
}

// allowFP8Products passes on to the weights what all of their sources declare.
func (l *Loader) allowFP8Products(sources []source, weights []*weft.Weight) {
	if l.elsewhere || slices.ContainsFunc(sources, func(s source) bool { return !s.fp8Inputs }) {
		return
	}
	l.usage.FP8Products += len(weights)
	if l.uploading() && !l.checkpoint.NoFP8Products {
		for _, w := range weights {
			l.Fail(w.AllowFP8Products())
		}
	}
}
