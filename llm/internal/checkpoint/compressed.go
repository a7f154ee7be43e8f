package checkpoint

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/weft/weft/internal/jsonfile"
)

// compressedGroup is some modules that compressed-tensors quantises alike.
type compressedGroup struct {
	Targets []string           `json:"targets"`
	Format  string             `json:"format"`
	Weights *compressedWeights `json:"weights"`
	Inputs  struct {
		Type string `json:"type"`
		Bits int    `json:"num_bits"`
	} `json:"input_activations"`
}

// compressedWeights is how compressed-tensors quantises the weights of one group of modules.
type compressedWeights struct {
	Type      string          `json:"type"`
	Bits      int             `json:"num_bits"`
	Strategy  string          `json:"strategy"`
	Group     int             `json:"group_size"`
	Block     json.RawMessage `json:"block_structure"` // such as [128, 128], or in older files "128x128"
	Symmetric *bool           `json:"symmetric"`
	ActOrder  any             `json:"actorder"`
}

// compressedTransforms are rotations. Those of a weight alone are already in it.
type compressedTransforms struct {
	Groups map[string]struct {
		Apply []struct {
			Location string `json:"location"`
		} `json:"apply"`
	} `json:"config_groups"`
}

func readCompressedTensors(text []byte) (quantization, error) {
	var file struct {
		Format   string                     `json:"format"`
		Groups   map[string]compressedGroup `json:"config_groups"`
		Ignore   []string                   `json:"ignore"`
		Sparsity struct {
			Format string `json:"format"`
		} `json:"sparsity_config"`
		ExpertSparsity settings             `json:"moe_sparsity_config"`
		Transforms     compressedTransforms `json:"transform_config"`
	}
	q := quantization{method: compressedTensors}
	if err := jsonfile.Decode(text, &file); err != nil {
		return q, err
	}
	switch layout := cmp.Or(file.Sparsity.Format, "dense"); {
	case layout != "dense":
		return q, unsupported(fmt.Sprintf("compressed-tensors with sparsity, in the format %.40q,", layout))
	case len(file.ExpertSparsity) > 0:
		return q, unsupported("compressed-tensors with sparse experts (moe_sparsity_config)")
	case file.Transforms.areOnline():
		return q, unsupported("compressed-tensors with online transforms")
	}
	q.asymmetric = true
	for _, name := range slices.Sorted(maps.Keys(file.Groups)) {
		group := file.Groups[name]
		w := group.Weights
		if w == nil { // only its activations are quantised
			continue
		}
		if err := w.check(cmp.Or(group.Format, file.Format)); err != nil {
			return q, err
		}
		q.spans = append(append(q.spans, w.Group), w.block()...)
		q.asymmetric = q.asymmetric && (w.Type == "float" || !w.isSymmetric())
		q.actOrder = q.actOrder || w.ActOrder == true || w.ActOrder == "group" || w.ActOrder == "dynamic"
	}
	var err error
	q.fp8Inputs, err = compressedFP8Inputs(file.Groups, file.Ignore)
	return q, err
}

// compressedFP8Inputs returns a quantization's fp8Inputs.
func compressedFP8Inputs(groups map[string]compressedGroup, ignore []string) (func(parts) bool, error) {
	hasFP8, isIgnored, declared := map[string]bool{}, map[string]bool{}, false
	for _, name := range slices.Sorted(maps.Keys(groups)) {
		inputs := groups[name].Inputs
		for _, entry := range groups[name].Targets {
			hasFP8[entry] = inputs.Type == "float" && cmp.Or(inputs.Bits, 8) == 8
			declared = declared || hasFP8[entry]
		}
	}
	if !declared {
		return nil, nil
	}
	for _, entry := range ignore {
		isIgnored[entry] = true
	}
	chosen, chosenErr := newTargets(hasFP8)
	ignored, ignoredErr := newTargets(isIgnored)
	return func(p parts) bool { return chosen.answerFor(p) && !ignored.answerFor(p) }, cmp.Or(chosenErr, ignoredErr)
}

func (t compressedTransforms) areOnline() bool {
	for _, group := range t.Groups {
		for _, transform := range group.Apply {
			if transform.Location != "weight_input" && transform.Location != "weight_output" {
				return true
			}
		}
	}
	return false
}

func (w *compressedWeights) isSymmetric() bool { return w.Symmetric == nil || *w.Symmetric }

func (w *compressedWeights) block() []int {
	sizes := make([]int, 2)
	if json.Unmarshal(w.Block, &sizes) != nil {
		_, _ = fmt.Sscanf(string(w.Block), `"%dx%d"`, &sizes[0], &sizes[1]) // what is left 0 declares nothing
	}
	return sizes
}

func (w *compressedWeights) check(format string) error {
	kind, bits := cmp.Or(w.Type, "int"), cmp.Or(w.Bits, 8)
	formatIs := func(names ...string) bool { return format == "mixed-precision" || slices.Contains(names, format) }
	switch {
	case kind == "float" && bits == 8 && w.isSymmetric() && w.Group <= 0 && formatIs("float-quantized", "naive-quantized"):
		return nil
	case kind == "float" && bits == 4 && w.isSymmetric() && w.Group == nvfp4Group && formatIs("nvfp4-pack-quantized"):
		return nil
	case kind == "int" && bits == 4 && w.Strategy != "block" && formatIs("pack-quantized"):
		return checkInt4("compressed-tensors", bits, cmp.Or(w.Group, -1))
	}
	return unsupported(fmt.Sprintf("compressed-tensors with %.20s%d weights, the strategy %.40q and the format %.40q", kind, bits, w.Strategy, format))
}

// packedInt4 takes weight_packed, whose words each hold eight columns of a row, and the tensors beside it.
// Its codes and zeros are signed, and packed as 8 more than they are.
func (p parts) packedInt4(size shape) source {
	const middle = 8
	if p.checkpoint.quantization.method != compressedTensors {
		p.Fail(p.unexplained("weight_packed"))
	}
	cols, rowWords := size.cols, ceilDiv(size.cols, 8)
	stored := matrix{p.takeAs("I32", "weight_packed", size.with(size.rows, rowWords)...)}
	scales, g := p.takeScales("weight_scale", size)
	stored = append(stored, scales)
	if p.has("weight_shape") {
		p.takeAnyShape("weight_shape")
	}
	zeros, hasZeros := p.peek("weight_zero_point")
	switch {
	case hasZeros && zeros.dtype == "I8": // as older files have them
		stored = append(stored, p.take("weight_zero_point", scales.shape...))
	case hasZeros || p.checkpoint.quantization.asymmetric: // a word holds one group of eight rows
		stored = append(stored, p.takeAs("I32", "weight_zero_point", size.with(ceilDiv(size.rows, 8), g.across)...))
	}
	indicesAt := len(stored)
	if p.has("weight_g_idx") {
		stored = append(stored, p.takeAs("I32", "weight_g_idx", cols))
	}
	open := func(m matrix) (reader, error) {
		codes, scales := m[0].data, m[1]
		s := &int4{
			code:  func(row, col int) byte { return nibble(codes, row*rowWords*8+col) },
			tiles: tilesOfRows(codes, rowWords, 1),
			zero:  func(int, int) byte { return middle },
			scale: func(row, group int) float32 { return scales.scaleAt(g.first(row) + group) },
		}
		switch {
		case hasZeros && zeros.dtype == "I8":
			s.zero = func(row, group int) byte { return (m[2].data[g.first(row)+group] + middle) & 15 }
		case hasZeros:
			s.zero = func(row, group int) byte {
				line := row/size.rows*ceilDiv(size.rows, 8) + row%size.rows/8
				return nibble(m[2].data, (line*g.across+group)*8+row%size.rows%8)
			}
		}
		return s.reader(cols, g.cellCols, m[indicesAt:]...)
	}
	return source{tensors: stored, form: int4Form("INT4", cols, g.cellCols), open: open}
}
