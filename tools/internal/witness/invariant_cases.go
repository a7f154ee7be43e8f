package witness

import (
	"fmt"

	"github.com/weft/weft"
)

var (
	_ = register(Witness{Name: "matmul-invariant", Family: FamilyInvariance, cases: invariantProducts})
	_ = register(Witness{Name: "gated-invariant", Family: FamilyInvariance, cases: invariantGatedProducts})
	_ = register(Witness{Name: "experts-invariant", Family: FamilyInvariance, cases: invariantMixtures})
	_ = register(Witness{Name: "rows-invariant", Family: FamilyInvariance, cases: invariantRows})
	_ = register(Witness{Name: "sample-invariant", Family: FamilyInvariance, cases: invariantSamples})
	_ = register(Witness{Name: "adjust-invariant", Family: FamilyInvariance, cases: invariantAdjustments})
	_ = register(Witness{Name: "logprobs-invariant", Family: FamilyInvariance, cases: invariantLogprobs})
)

// A case's rows are the largest company of each. These lie just past one of companies.
const (
	pastFew  = 9
	fewRows  = 19
	someRows = 70
	manyRows = 310
	mostRows = 4200
)

func (p product) regrouped(tier tier) testCase { return p.at(tier).regrouped(p.rows) }
func (m mixture) regrouped(tier tier) testCase { return m.at(tier).regrouped(m.rows) }

func relayed(p product, tier tier) testCase {
	return p.at(tier).switched("three-sms", envSMs, 3).regrouped(p.rows)
}

// Long rows and few outputs are where a GPU would split the columns by the number of rows.
func invariantProducts() []testCase {
	cases := []testCase{
		mul(q4K, fewRows, 1024, 24).with(withNorm).regrouped(quick),
		mul(q6K, someRows, 1024, 20).with(withResidual | inPlace).regrouped(small),
		mul(q80, manyRows, 544, 16).with(withBias | withResidual).regrouped(small),
		mul(bf16, someRows, 523, 19).with(withNorm | withBias | withCap).regrouped(small),
		mul(f32, fewRows, 61, 19).with(withNorm).regrouped(small),
		mul(awq(64).inOrder(1), fewRows, 512, 24).with(withNorm).regrouped(small),
		mul(f16, fewRows, 512, 16).on(mixedSizes).regrouped(small),
		mul(q4K, fewRows, 512, 32).and(q6K, 16).and(bf16, 8).with(withNorm | withBias).regrouped(small),
		mul(q80, 150, 96, 35).with(withNorm | withResidual).at(small).withSmallLimits().regrouped(150),
		mul(fp8Products, someRows, 640, 24).on(eightBit).regrouped(small), mul(fp8Products, 620, 4096, 6144).on(eightBit).regrouped(large),
		// With more jobs than SMs, matmul_piped cuts some of them between two blocks. Which comes first is left to chance.
		relayed(mul(q4K, 10, 2816, 640).with(withResidual), small), relayed(mul(q80, fewRows, 800, 1780), small),

		llama8B.qkv(q4K, mostRows).regrouped(huge), llama8B.down(q4K, mostRows).regrouped(huge),
		llama1B.logits(q4K, manyRows).regrouped(large),
	}
	for _, f := range []format{q4K, q80, bf16, fp8, nvfp4, of(weft.MXFP4), awq(128)} {
		cases = append(cases, llama1B.qkv(f, 620).regrouped(large), llama8B.out(f, manyRows).regrouped(large))
	}
	return append(cases, strandsProducts()...)
}

// strandsProducts reach the edges of matmul_strands, which takes the smaller companies on a Hopper card.
func strandsProducts() (cases []testCase) {
	for _, dtype := range weightTypes {
		cases = append(cases, mul(of(dtype), pastFew, 768, 20).regrouped(small))
	}
	return append(cases,
		mul(f16, pastFew, 2300, 19).with(withNorm|withBias|withResidual|withCap).on(mixedSizes).regrouped(small), // two turns
		mul(q80, pastFew, 16416, 8).with(withNorm).regrouped(small),                                              // two segments
		mul(bf16, pastFew, 300, 19).with(withNorm).regrouped(small),                                              // no Range
		mul(q80, pastFew, 288, 40).and(f32, 5).and(bf16, 20).and(f16, 33).with(withNorm|withBias).regrouped(small),
		// Waves of blocks, each of several rounds, and with more outputs than finishers.
		mul(q80, pastFew, 288, 1060).with(withBias|withResidual).at(small).onOneSM().regrouped(pastFew),
		mul(q4K, pastFew, 28672, 8192).with(withResidual).regrouped(large))
}

func invariantGatedProducts() []testCase {
	return []testCase{
		mul(q4K, fewRows, 1024, 24).gated(q4K).with(withNorm).regrouped(quick),
		mul(q80, 140, 288, 40).gated(q80).with(withNorm | withBias | withResidual | inPlace).regrouped(small),
		mul(bf16, fewRows, 256, 19).gated(q6K).with(withGELU).regrouped(small),
		mul(q4K, pastFew, 2560, 20).gated(q80).with(withBias | withCap).at(small).onOneSM().regrouped(pastFew), // round the rings

		llama8B.gateUp(q4K, 620).regrouped(large), llama1B.gateUp(bf16, manyRows).regrouped(large),
		llama1B.gateUp(q4K, mostRows).regrouped(huge),
	}
}

func invariantMixtures() []testCase {
	cases := []testCase{
		mix(fewRows, 256, 4, 2, allOf(q80, 64)).with(withNorms | addedToX).regrouped(quick),
		mix(someRows, 64, 3, 2, allOf(q80, 32)).sharing(allOf(f16, 40)).with(withNorms | sharedRouter | addedToOther).regrouped(small),
		mix(fewRows, 41, 5, 3, allOf(bf16, 19)).sharing(allOf(f16, 24)).with(geluGated | scaledShares | sharedApart).regrouped(small),
		mix(fewRows, 544, 3, 2, allOf(f16, 32)).with(withBiases | clamped | sigmoidScores | biasedChoice).regrouped(small),
		mix(45, 64, 5, 2, allOf(q80, 32)).at(small).withSmallLimits().regrouped(45),
		// For matmul_strands: ragged tiles, a shared expert in a turn of its own, and several rounds.
		mix(pastFew, 44, 5, 3, feedForward{20, f32, f16, bf16}).sharing(allOf(bf16, 24)).with(withNorms | withBiases | sharedApart).regrouped(small),
		mix(pastFew, 32, 33, 32, allOf(f16, 16)).sharing(allOf(q80, 32)).with(sharedRouter | scaledShares).regrouped(small),
		mix(pastFew, 288, 4, 3, allOf(q80, 64)).sharing(allOf(f16, 520)).with(withNorms | withBiases | addedToX).at(small).onOneSM().regrouped(pastFew),
		publishedMixtures(mostRows)[0].regrouped(huge),
	}
	for _, m := range publishedMixtures(620) {
		cases = append(cases, m.regrouped(large))
	}
	return cases
}

// eachRegrouped makes a case of each shape.
func eachRegrouped(prefix string, shapes []shape, body func(*trial, shape)) (cases []testCase) {
	for _, s := range shapes {
		cases = append(cases, testCase{fmt.Sprint(prefix, s), s.tier, func(t *trial) { body(t, s) }}.regrouped(s.rows))
	}
	return cases
}

// With an odd number of columns, a row's alignment depends on its place.
func invariantRows() (cases []testCase) {
	shapes := []shape{{fewRows, 384, quick}, {fewRows, 301, small}, {someRows, 8, small}, {mostRows, 2816, large}}
	for _, each := range []struct {
		name string
		body func(*trial, shape)
	}{
		{"rmsnorm/", func(t *trial, s shape) { checkNorm(t, s, s.cols, secondIsOut, "") }},
		{"join/", func(t *trial, s shape) { expertsJoin.check(t, s, firstIsOut, "") }},
		{"gate/", func(t *trial, s shape) { checkGate(t, s, apart, weft.GELUTanh) }},
		{"rotate/", func(t *trial, s shape) { checkRotate(t, s, s.cols, partial) }},
	} {
		cases = append(cases, eachRegrouped(each.name, shapes, each.body)...)
	}
	return cases
}

// A GPU cuts long rows of logits into stretches.
var logitShapes = []shape{{10, 1025, quick}, {3, 20_000, small}, {manyRows, 128256, large}}

func invariantSamples() []testCase {
	return append(eachRegrouped("", logitShapes, func(t *trial, s shape) { checkSample(t, s, "") }),
		eachRegrouped("argmax/", logitShapes[:1], checkArgmax)...)
}

func invariantAdjustments() []testCase {
	shapes := []shape{{10, 1025, quick}, {someRows, 128256, large}}
	return eachRegrouped("", shapes, func(t *trial, s shape) { checkAdjust(t, s, adjustment{300, true, true}) })
}

func invariantLogprobs() []testCase {
	return eachRegrouped("", logitShapes, func(t *trial, s shape) { checkLogprobs(t, s, 5, "") })
}
