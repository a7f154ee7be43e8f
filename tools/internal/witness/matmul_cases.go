package witness

import (
	"fmt"
	"slices"

	"github.com/weft/weft"
)

var (
	_ = register(Witness{Name: "decode", Family: FamilyDecode, cases: decodeCases, benches: decodeBenches})
	_ = register(Witness{Name: "decode-gated", Family: FamilyDecode, cases: decodeGatedCases})
	_ = register(Witness{Name: "prefill", Family: FamilyPrefill, cases: prefillCases, benches: prefillBenches})
	_ = register(Witness{Name: "prefill-gated", Family: FamilyPrefill, cases: prefillGatedCases})
	_ = register(Witness{Name: "awq", Family: FamilyAWQ, cases: awqCases, benches: awqBenches})
	_ = register(Witness{Name: "awq-gated", Family: FamilyAWQ, cases: awqGatedCases})
)

var f32, f16, bf16, q80, q4K, q6K = of(weft.F32), of(weft.F16), of(weft.BF16), of(weft.Q8_0), of(weft.Q4_K), of(weft.Q6_K)

// awkward returns a row length near k that the type allows, and that fills no tile if the type allows that.
func awkward(dtype weft.DType, k int) int {
	switch blockValues(dtype) {
	case 1:
		return k + 1
	case 32:
		return k + 32
	}
	return k
}

// everyType runs each weight type once on whole tiles and once on ragged ones.
func everyType(wholeRows, raggedRows int) (cases []testCase) {
	for _, dtype := range weightTypes {
		cases = append(cases,
			mul(of(dtype), wholeRows, 512, 32).at(small),
			mul(of(dtype), raggedRows, awkward(dtype, 768), 37).with(withNorm|withBias).at(quick))
	}
	return cases
}

// variations runs the fusions, mixtures and hard values at one number of rows.
func variations(rows int, first tier) []testCase {
	cases := []testCase{
		mul(q4K, rows, 256, 48).with(withNorm).at(small),
		mul(q4K, rows, 256, 48).with(withBias).at(small),
		mul(q6K, rows, 512, 48).with(withResidual).at(small),
		mul(q80, rows, 512, 147).with(withNorm | withBias | withResidual | inPlace).at(first),
		mul(q80, rows, 576, 51).with(withResidual | inPlace).at(first),
		mul(bf16, rows, 172, 64).with(withNorm | withBias | withResidual | inPlace).at(small),
		mul(q4K, rows, 512, 64).and(q4K, 16).and(q6K, 16).with(withNorm).at(first),
		mul(bf16, rows, 256, 33).and(q80, 17).and(f16, 7).with(withBias).at(first),
		mul(q80, rows, 256, 40).and(q4K, 24).and(bf16, 6).and(f32, 5).with(withNorm | withBias).at(small),
		mul(q6K, rows, 512, 51).with(withNorm | withResidual | withCap).at(small), mul(bf16, rows, 64, 24).with(withCap).at(small),
		mul(q4K, rows, 256, 24).and(of(weft.IQ3_XXS), 17).and(of(weft.MXFP4), 9).at(small),
		mul(f32, rows, 61, 19).and(f32, 40).with(withNorm | withBias).at(small),
		// Weights outside the range of float16, on either side.
		mul(f32, rows, 64, 16).sized(1e7).at(small), mul(f32, rows, 64, 16).sized(1e-12).at(small),
		mul(f32, rows, 1, 1).at(small), mul(f16, rows, 7, 3).at(first), mul(f16, rows, 6, 6).with(withNorm | withBias | withResidual).at(small),
		mul(f16, rows, 1024, 16).on(spike).at(small), mul(q80, rows, 32, 1).at(small),
	}
	for _, f := range []format{f16, bf16, q80, q4K, q6K} {
		cases = append(cases, mul(f, rows, 512, 32).on(mixedSizes).at(small), mul(f, rows, 512, 32).on(outliers).at(small))
	}
	return append(cases,
		mul(q4K, rows, 512, 32).on(positive).at(small),
		mul(of(weft.Q4_1), rows, 512, 32).on(positive).at(small),
		mul(q4K, rows, 512, 32).with(withNorm).on(mixedSizes).at(small),
		mul(q80, rows, 512, 32).with(withNorm).on(outliers).at(small))
}

// realShapes runs the products of a layer, other than the gated one.
func realShapes(m llama, f format, rowCounts ...int) (cases []testCase) {
	for _, rows := range rowCounts {
		cases = append(cases, m.qkv(f, rows).at(large), m.down(f, rows).at(large))
	}
	return cases
}

func decodeCases() []testCase {
	cases := everyType(1, 3)
	for rows := 2; rows <= 8; rows++ {
		cases = append(cases, mul(q4K, rows, 768, 83).at(quickIf(rows == 8)), mul(bf16, rows, 200, 83).at(small))
	}
	cases = append(cases, variations(1, quick)...)
	cases = slices.Concat(cases, variations(7, small), scaledCases(1), oneRowCases())
	cases = append(cases,
		// Long rows, to where eight of them no longer fit in shared memory.
		mul(q4K, 1, 14336, 40).with(withNorm).at(small), mul(q6K, 4, 14336, 24).at(small),
		mul(q4K, 8, 14336, 24).with(withNorm).at(small), mul(bf16, 8, 28672, 17).at(small), mul(q80, 1, 131104, 16).at(small),
		// Several rows, with more chunks of x than a block has warps, and several slabs of a tile for each warp.
		mul(q4K, 7, 4096, 96).with(withNorm).at(small).onOneSM(), mul(bf16, 3, 3001, 40).on(mixedSizes).at(small).onOneSM(),
		// More tiles than a grid has warps.
		mul(q4K, 2, 256, 4099).with(withResidual|inPlace).at(quick),
		mul(q80, 1, 32, 32001).at(small), mul(f16, 1, 40, 51865).with(withBias).at(small),

		mul(q6K, 1, 4096, 32001).with(withNorm).at(large), mul(q80, 5, 1280, 51865).at(large),
		llama1B.logits(q4K, 8).at(large), mul(q80, 1, 32, 1_100_003).at(large),
		mul(bf16, 1, 8192, 262_200).at(huge))
	for _, f := range []format{q4K, q80, bf16} {
		cases = append(cases, realShapes(llama8B, f, 1, 8)...)
	}
	return append(cases, realShapes(llama1B, q4K, 1, 4)...)
}

// oneRowCases reach what only matmul_one_row has. On one SM its warps go from tile to tile, with more slabs to a tile
// than there are warps, or fewer.
func oneRowCases() (cases []testCase) {
	for _, f := range []format{q4K, of(weft.Q5_K), q6K, fp8} {
		cases = append(cases,
			mul(f, 1, 1280, 200).with(withNorm|withBias|withResidual|inPlace).at(small).onOneSM(),
			mul(f, 1, 768, 16).on(spike).at(small), mul(f, 1, 512, 32).with(withNorm).on(positive).at(small),
			// Scales that are subnormal as float16, and weights beyond its range.
			mul(f, 1, 256, 16).sized(1e-3).at(small), mul(f, 1, 256, 16).sized(1e5).at(small))
	}
	return append(cases,
		mul(q6K, 1, 8960, 40).with(withResidual).at(quick).onOneSM(), mul(q4K, 1, 17152, 16).at(small),
		mul(fp8, 1, 2400, 20).with(withNorm).at(small),
		mul(q4K, 1, 256, 31*16).at(small).onOneSM(),                        // a tile too many for a rehearsal
		mul(q4K, 1, 256, 1030).with(withBias).at(small).onOneSM(),          // more tiles than a block has warps
		mul(q4K, 1, 65280, 16).at(small), mul(q4K, 1, 65536, 16).at(small), // the longest row that it takes, and the next
		mul(q6K, 1, 256, 40).and(fp8, 7).and(q4K, 17).and(fp8, 33).with(withNorm|withBias).at(small))
}

func prefillCases() []testCase {
	cases := everyType(16, 19)
	for _, rows := range []int{9, 15, 17, 32, 33, 63, 64, 65, 127, 128, 129, 200} {
		cases = append(cases, mul(q4K, rows, 512, 83).at(quickIf(rows == 33 || rows == 129)), mul(bf16, rows, 200, 51).at(small))
	}
	for _, dtype := range weightTypes {
		cases = append(cases, mul(of(dtype), 131, awkward(dtype, 256), 21).at(small))
	}
	cases = slices.Concat(cases, variations(11, small), scaledCases(19))
	cases = slices.Concat(cases, variations(130, quick), expandedCases(), passCases(), pipedCases(), farProducts())
	cases = append(cases,
		// Few tiles and long rows, so that K is split.
		mul(q4K, 12, 14336, 24).with(withNorm|withResidual|inPlace).at(quick), mul(q6K, 40, 4352, 33).with(withBias).at(small),
		mul(f16, 9, 16640, 8).with(withNorm).at(small), // a row that the largest block narrows in two turns
		mul(q80, 24, 256, 1100).at(small), mul(q80, 9, 32, 32001).at(small), mul(f16, 9, 40, 51865).at(small),

		mul(q6K, 150, 4096, 32001).with(withNorm).at(large), mul(bf16, 40, 1280, 51865).at(large), mul(bf16, 150, 1283, 51865).at(large),
		llama1B.logits(q4K, 64).at(large), llama1B.qkv(q4K, 2100).at(large),
		mul(q80, 70_000, 64, 24).with(withNorm).at(large), mul(q80, 9, 32, 1_100_003).at(large),
		mul(bf16, 9, 8192, 262_200).at(huge), mul(q4K, 128, 16384, 131_100).at(huge))
	cases = append(cases, realShapes(llama8B, q4K, 16, 32, 64, 512)...)
	cases = append(cases, realShapes(llama8B, q80, 48)...)
	return append(cases, realShapes(llama8B, bf16, 32, 300)...)
}

// expandedCases have the rows from which weights are expanded to 16 bits for cuBLASLt, on a card without wgmma.
func expandedCases() (cases []testCase) {
	const rows = 257
	for _, dtype := range weightTypes {
		cases = append(cases, mul(of(dtype), rows, awkward(dtype, 256), 24).at(quickIf(dtype == weft.Q4_K)))
	}
	cases = append(cases,
		mul(q4K, rows, 768, 40).with(withResidual).at(small),
		mul(q80, rows, 96, 19).with(withNorm|withBias|withResidual|inPlace).at(small),
		mul(q4K, rows, 256, 24).and(q6K, 7).and(q80, 16).at(small),
		mul(q80, rows, 96, 8).and(q80, 24).and(bf16, 8).at(small),
		mul(q80, rows, 96, 9).and(f32, 24).at(small),
		mul(q80, 1025, 32, 8).and(q80, 24).at(small),
		mul(q80, 260, 32, 24).and(f16, 9).and(bf16, 16).at(small).withSmallLimits(),
		mul(q80, 260, 32, 272).at(small).withSmallLimits(), // too big to expand
		llama8B.qkv(q4K, 512).at(large), llama8B.down(q4K, 512).at(large))
	for i, c := range cases {
		cases[i] = c.withoutWgmma()
	}
	return cases
}

// passCases take their rows in several passes.
func passCases() []testCase {
	return []testCase{
		mul(q80, 150, 96, 35).with(withNorm | withBias | withResidual).at(quick).withSmallLimits(),
		mul(f16, 140, 512, 24).with(withResidual | inPlace).on(mixedSizes).at(small).withSmallLimits(),
		mul(bf16, 129, 64, 24).with(withResidual).at(small).withSmallLimits(),
		mul(q80, 260, 32, 24).and(f16, 9).and(bf16, 16).at(small).withSmallLimits(),
		workingSpace(2048, 256, small), workingSpace(8192, 4096, large),
	}
}

// workingSpace requires that ever more rows take no more of a GPU's memory. The first product makes room for a pass. A
// real card rounds that up by so much that only the large case can fail there.
func workingSpace(rows, k int, tier tier) testCase {
	const n, firstRows = 16, 512
	return testCase{fmt.Sprintf("working-space/rows=%d,k=%d", rows, k), tier, func(t *trial) {
		t.setCoarse(mul(bf16, rows, k, n).coarse(t.target))
		values, m := t.activations(rows, k, ""), t.matrix(bf16, n, k)
		x, out, weight := t.input(rows, k, values), t.output(rows, n), t.upload(m)
		t.once = true
		t.must(t.dev.MatMul(t.slice(out.Tensor, 0, firstRows), t.slice(x, 0, firstRows), weight, weft.MatMulOptions{}))
		before := t.stats(t.dev).MemoryInUse
		t.run(func(o *weft.Ops) error { return o.MatMul(out.Tensor, x, weight, weft.MatMulOptions{}) })
		t.compare("out", out.floats(), t.times(values, m), n)
		grown := t.stats(t.dev).MemoryInUse - before
		t.require(t.target.Info.Backend != "cuda" || grown == 0, "%d rows took %d bytes more than %d", rows, grown, firstRows)
	}}.withSmallLimits()
}

// pipedCases reach what only matmul_piped has. On one SM it takes its largest row blocks, and goes from job to job and
// round its rings. Outputs in fours let it do the ending itself.
func pipedCases() (cases []testCase) {
	for _, rows := range []int{19, 40, 100, 250} {
		cases = append(cases,
			mul(q6K, rows, 1280, 140).with(withNorm|withBias|withResidual).on(mixedSizes).at(quickIf(rows == 250)).onOneSM(),
			mul(q80, rows, 288, 260).and(f32, 12).and(of(weft.Q4_0), 132).with(withBias).at(small).onOneSM())
	}
	return append(cases,
		unevenRows(weft.Q4_K, 5), unevenRows(weft.Q4_K, 14), unevenRows(weft.Q6_K, 5), unevenRows(weft.Q6_K, 14),
		mul(q4K, 1300, 256, 132).with(withResidual|inPlace).at(small).onOneSM(), // a second band, which is not full
		mul(bf16, 250, 300, 140).with(withResidual).at(small).onOneSM(),
		mul(f32, 70, 192, 20).and(bf16, 36).at(small), // half a stride of the first
		llama8B.qkv(q4K, 128).at(large), llama8B.out(q4K, 256).at(large), llama8B.down(q6K, 256).at(large))
}

func gatedCases(rows int, first tier) []testCase {
	return []testCase{
		mul(q4K, rows, 512, 64).gated(q4K).with(withNorm).at(first),
		mul(q4K, rows, 256, 83).gated(q6K).with(withGELU).at(first),
		mul(q80, rows, 576, 40).gated(q80).with(withNorm | withBias | withResidual | inPlace).at(small),
		mul(bf16, rows, 200, 83).gated(bf16).with(withNorm | withGELU).at(small),
		mul(q80, rows, 96, 35).gated(bf16).with(withResidual).at(small),
		mul(q4K, rows, 256, 24).gated(q80).at(small),
		mul(of(weft.MXFP4), rows, 256, 24).gated(of(weft.IQ2_S)).at(small),
		mul(f32, rows, 64, 172).gated(f32).with(withNorm).at(small),
		mul(f16, rows, 256, 96).gated(f16).on(mixedSizes).at(small),
		mul(q4K, rows, 256, 96).gated(q4K).with(withGELU).on(outliers).at(small),
	}
}

func decodeGatedCases() []testCase {
	cases := slices.Concat(gatedCases(1, quick), gatedCases(6, small), scaledGatedCases(3))
	cases = append(cases,
		mul(q6K, 1, 4352, 40).gated(q6K).with(withNorm|withBias|withResidual).at(small).onOneSM(),
		mul(fp8, 1, 384, 150).gated(fp8).with(withGELU).at(small).onOneSM(), mul(fp8, 1, 256, 24).gated(q4K).at(small))
	cases = append(cases, mul(q4K, 2, 256, 2500).gated(q4K).at(small), mul(q4K, 8, 14336, 24).gated(q4K).at(small))
	for _, f := range []format{q4K, q80, bf16} {
		cases = append(cases, llama8B.gateUp(f, 1).at(large))
	}
	return append(cases, llama8B.gateUp(q4K, 8).at(large), llama1B.gateUp(q4K, 1).at(large))
}

func prefillGatedCases() []testCase {
	cases := slices.Concat(gatedCases(13, quick), gatedCases(130, quick), scaledGatedCases(13))
	return append(cases,
		mul(q4K, 30, 4096, 40).gated(q4K).with(withNorm).at(small), mul(q80, 64, 288, 50).gated(q80).at(small),
		mul(q4K, 257, 256, 40).gated(q6K).with(withNorm|withBias|withResidual).at(quick).withoutWgmma(),
		mul(q80, 260, 64, 19).gated(q80).with(withResidual).at(small).withSmallLimits().withoutWgmma(),
		mul(q80, 19, 288, 140).gated(q80).with(withNorm|withBias).at(small).onOneSM(),
		mul(q4K, 250, 512, 140).gated(q4K).with(withNorm|withBias|withGELU).at(small).onOneSM(),
		llama8B.gateUp(q4K, 512).at(large).withoutWgmma(),
		llama8B.gateUp(q4K, 32).at(large), llama8B.gateUp(q4K, 64).at(large), llama8B.gateUp(q4K, 512).at(large),
		llama1B.gateUp(bf16, 300).at(large))
}

func awqCases() (cases []testCase) {
	for _, group := range []int{32, 64, 128} {
		for _, rows := range []int{1, 5, 16, 40, 130} {
			cases = append(cases, mul(awq(group), rows, 5*group, 40).with(withNorm|withBias).at(quickIf(group == 64)))
		}
		cases = append(cases, mul(awq(group), 2, 1024, 160).with(withResidual|inPlace).at(small), mul(awq(group), 257, 256, 24).at(small).withoutWgmma())
	}
	for _, rows := range []int{3, 20} {
		cases = append(cases,
			mul(awq(96), rows, 288, 24).at(small), mul(awq(512), rows, 512, 8).at(small),
			mul(awq(128), rows, 256, 64).and(awq(128), 16).and(q6K, 16).at(small),
			mul(awq(128), rows, 512, 32).on(mixedSizes).at(small), mul(awq(32), rows, 512, 32).on(outliers).at(small),
			mul(awq(64), rows, 512, 32).on(positive).at(small))
	}
	return append(cases, realShapes(llama8B, awq(128), 1, 16, 256)...)
}

func awqGatedCases() (cases []testCase) {
	for _, rows := range []int{1, 24, 130} {
		cases = append(cases,
			mul(awq(128), rows, 384, 72).gated(awq(128)).with(withNorm).at(quickIf(rows == 1)),
			mul(awq(32), rows, 256, 72).gated(q4K).with(withGELU).at(small))
	}
	return append(cases, mul(awq(128), 257, 256, 24).gated(awq(128)).at(small).withoutWgmma(),
		llama8B.gateUp(awq(128), 1).at(large), llama8B.gateUp(awq(64), 16).at(large))
}
