package witness

import (
	"encoding/binary"
	"math"
	"slices"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/op"
	"github.com/weft/weft/tools/modeltest"
)

// The other witnesses of whole models turn FP8 products off. This one follows what the checkpoint declares.
var _ = register(Witness{Name: "fp8-model", Family: FamilyModel, cases: fp8ModelCases})

var inFP8 = inSafetensors(of(weft.FP8_B128))

// The first text of each has more rows than a GPU multiplies in 16 bits.
var fp8Runs = []modelRun{
	{small, randomModel{llamaFamily, narrow128, 2, inFP8}, requests{prompts: []int{40}, tokens: 2}},
	{large, randomModel{llamaFamily, wider128, 2, inFP8}, longPrompt},
	{large, randomModel{qwen2Family, wider64, 2, inFP8}, requests{prompts: slices.Repeat([]int{40, 2, 4}, 16), tokens: 6}},
}

func fp8ModelCases() (cases []testCase) {
	for _, r := range fp8Runs {
		cases = append(cases, testCase{r.String(), r.tier, func(t *trial) { checkFP8Model(t, r) }})
	}
	return cases
}

// checkFP8Model also sees that the switch changes the logits on a device that has FP8 products, and on no other.
func checkFP8Model(t *trial, r modelRun) {
	off := t.encodeModel(r.model, t.drawModel(r.model))
	on := off
	on.fp8Products = true
	checkModel(t, on, r.load)

	text, model := t.indices(r.load.prompts[0], r.model.shape.vocab), t.openModel(t.target, on)
	changed := !slices.Equal(t.logitsOf(model, text), t.logitsOf(t.openModel(t.target, off), text))
	has, uses := t.target.Info.FP8Products, model.Info().UsesFP8Products
	t.require(changed == has && uses == has, "the device has FP8 products: %v; the model uses them: %v; the logits change: %v", has, uses, changed)
}

// scaledRows returns a matrix as a checkpoint keeps it: codes with no NaN among them, and a positive scale for each row.
func (m matrix) scaledRows() (codes, scales []byte) {
	const scaleBytes, magnitude = 4, 0x7f
	_, blockBytes := op.FP8_B128.Block()
	for row := range slices.Chunk(m.data, len(m.data)/m.rows) {
		scale := math.Float32frombits(binary.LittleEndian.Uint32(row))
		scales = append(scales, modeltest.Float32s(max(scale, -scale))...)
		for block := range slices.Chunk(row, blockBytes) {
			codes = append(codes, block[scaleBytes:]...)
		}
	}
	for i, code := range codes {
		if code&magnitude == magnitude {
			codes[i]--
		}
	}
	return codes, scales
}
