package witness

import "github.com/weft/weft"

var fp8, nvfp4 = of(weft.FP8_B128), of(weft.NVFP4_B256)

// scaledCases add to everyType what only the formats of quantised safetensors have: float32 scales, which may lie far
// outside the range of float16, and an order of inputs.
func scaledCases(rows int) (cases []testCase) {
	for _, f := range []format{fp8, nvfp4} {
		cases = append(cases, mul(f, rows, 256, 16).sized(1e7).at(small), mul(f, rows, 256, 16).sized(1e-12).at(small))
		cases = append(cases, realShapes(llama8B, f, rows)...)
	}
	first, second := awq(32).inOrder(1), awq(32).inOrder(2)
	return append(cases,
		mul(first, rows, 160, 24).with(withBias|withResidual|inPlace).at(small),
		mul(first, rows, 288, 24).and(first, 8).and(second, 16).and(q80, 3).with(withNorm|withBias).at(quick),
		mul(f32.inOrder(1), rows, 4099, 16).with(withNorm).on(mixedSizes).at(small),
		llama8B.down(awq(128).inOrder(1), rows).at(large))
}

// scaledGatedCases have a gate in the same order as its weight, in another, and in none.
func scaledGatedCases(rows int) []testCase {
	first, second := awq(32).inOrder(1), awq(32).inOrder(2)
	return []testCase{
		mul(first, rows, 96, 24).gated(first).with(withNorm).at(small),
		mul(first, rows, 96, 24).gated(second).with(withNorm | withGELU | withBias | withResidual | inPlace).at(small),
		mul(fp8, rows, 96, 24).gated(second).at(small),
		mul(nvfp4, rows, 288, 24).gated(fp8).with(withNorm).at(small),
	}
}
