package witness

import "slices"

var (
	_ = register(Witness{Name: "attention-decode", Family: FamilyAttention, cases: attentionDecodeCases, benches: attentionDecodeBenches})
	_ = register(Witness{Name: "attention-prefill", Family: FamilyAttention, cases: attentionPrefillCases, benches: attentionPrefillBenches})
	_ = register(Witness{Name: "attention-fp8", Family: FamilyAttention, cases: attentionFP8Cases})
)

// tokens returns a one-row span at each position.
func tokens(positions ...int) (spans []span) {
	for _, p := range positions {
		spans = append(spans, span{p, 1})
	}
	return spans
}

// raggedTokens returns one-row spans at positions below limit, in no order.
func raggedTokens(count, limit int) (spans []span) {
	for i := range count {
		spans = append(spans, span{i * i * 37 % limit, 1})
	}
	return spans
}

// attentionVariations runs the head sizes, groups, options and hard values on the spans.
func attentionVariations(spans ...span) []testCase {
	base := scene{heads: 4, kvHeads: 2, dim: 64, spans: spans}
	var cases []testCase
	vary := func(tier tier, change func(*scene)) {
		s := base
		change(&s)
		cases = append(cases, s.at(tier))
	}
	for _, dim := range []int{6, 7, 8, 80, 128, 200, 256} {
		vary(quickIf(dim == 7 || dim == 128 || dim == 256), func(s *scene) { s.heads, s.kvHeads, s.dim, s.rope = 3, 1, dim, halves })
	}
	for _, heads := range [][2]int{{3, 3}, {6, 2}, {8, 2}, {7, 1}, {8, 1}, {18, 2}, {16, 1}} {
		vary(quickIf(heads[0] == 18), func(s *scene) { s.heads, s.kvHeads = heads[0], heads[1] })
	}
	for _, window := range []int{1, 17, 64, 100} {
		vary(quickIf(window == 17), func(s *scene) { s.window = window })
	}
	vary(quick, func(s *scene) { s.rope, s.qkNorm = interleaved, true })
	vary(small, func(s *scene) { s.dim, s.rope, s.qkNorm, s.scale = 80, partial, true, 0.07 })
	vary(small, func(s *scene) { s.values, s.scale = largeProducts, 1.0/(8*300*300) })
	vary(small, func(s *scene) { s.values = largeValues })
	vary(small, func(s *scene) { s.values = largeAll })
	vary(small, func(s *scene) { s.values, s.window = lowScores, 40 })
	vary(small, func(s *scene) { s.heads, s.values = 16, loudKeys })
	return cases
}

// attentionOptionCases runs each option of the hybrids, gpt-oss, Gemma 4, Phi and Mistral 3 alone, and then all together at each padded head size.
func attentionOptionCases(spans ...span) (cases []testCase) {
	base := scene{heads: 6, kvHeads: 2, dim: 40, spans: spans, rope: halves}
	for _, change := range []func(*scene){
		func(s *scene) { s.vNorm = true },
		func(s *scene) { s.long = true },
		func(s *scene) { s.growthPeriod = 7 },
		func(s *scene) { s.sinks = true },
		func(s *scene) { s.gated = true },
		func(s *scene) { s.kIsV = true },
		func(s *scene) { s.stored = true },
		func(s *scene) { s.stored, s.window = true, 1 },
	} {
		s := base
		change(&s)
		cases = append(cases, s.at(small))
	}
	for i, dim := range []int{7, 128, 256, 301, 512} {
		s := scene{heads: 2, kvHeads: 1, dim: dim, spans: spans, rope: interleaved, window: 30, qkNorm: true, vNorm: true}
		s.long, s.growthPeriod, s.sinks, s.gated, s.kIsV, s.stored = true, 20, true, true, i%2 == 0, i%2 == 1
		cases = append(cases, s.at(quickIf(dim == 7 || dim == 512)))
	}
	return cases
}

// The attention of those models, and of Qwen3 with experts.
var (
	qwen3MoE     = scene{heads: 32, kvHeads: 4, dim: 128, rope: halves, qkNorm: true}
	qwen35MoE    = scene{heads: 16, kvHeads: 2, dim: 256, rope: quarter, qkNorm: true, gated: true}
	qwen35Dense  = scene{heads: 24, kvHeads: 4, dim: 256, rope: quarter, qkNorm: true, gated: true}
	gptOSS       = scene{heads: 64, kvHeads: 8, dim: 64, rope: halves, sinks: true}
	gemma4Local  = scene{heads: 16, kvHeads: 8, dim: 256, rope: halves, qkNorm: true, vNorm: true, window: 1024}
	gemma4Global = scene{heads: 16, kvHeads: 2, dim: 512, rope: mostlyStill, qkNorm: true, vNorm: true, kIsV: true}
	gemma4Shared = scene{heads: 8, kvHeads: 1, dim: 512, rope: mostlyStill, qkNorm: true, stored: true}
	phi4Mini     = scene{heads: 24, kvHeads: 8, dim: 128, rope: partial, long: true}
	mistral3     = scene{heads: 32, kvHeads: 8, dim: 128, rope: interleaved, growthPeriod: 1024}
)

func (s scene) on(spans ...span) scene {
	s.spans = spans
	return s
}

func (s scene) inFP8() scene {
	s.fp8 = true
	return s
}

// fp8Cases runs the spans with an FP8 cache: at each padded head size, with the hard values, and in real models' shapes.
func fp8Cases(spans ...span) (cases []testCase) {
	base := scene{heads: 2, kvHeads: 1, dim: 64, spans: spans, fp8: true}
	for _, dim := range []int{7, 128, 200, 512} {
		s := base
		s.dim, s.rope, s.qkNorm, s.window, s.stored, s.copiedPages = dim, halves, true, 40, dim == 200, true
		cases = append(cases, s.at(quickIf(dim == 128)))
	}
	for _, values := range []pattern{largeValues, largeAll, tinyValues, keyOutliers} {
		s := base
		s.heads, s.kvHeads, s.values = 4, 2, values
		cases = append(cases, s.at(small))
	}
	for _, s := range []scene{llama8B.attention(), qwen35MoE, gptOSS, gemma4Global} {
		cases = append(cases, s.inFP8().on(append([]span{{2100, spans[0].rows}}, spans...)...).at(large))
	}
	return cases
}

// manyRowCases has so many rows that an emulated sm_80 card runs attend_many, at each padded head size.
func manyRowCases(s scene) (cases []testCase) {
	for _, dim := range []int{64, 128, 256, 512} {
		rows := 1 + 2*512/max(dim, 128)
		s.heads, s.kvHeads, s.dim, s.rope, s.sinks, s.gated = 5, 1, dim, halves, true, true
		cases = append(cases, s.on(tokens(70, 0, 17, 1, 2, 3, 4, 5, 6)[:rows]...).at(small))
	}
	return cases
}

// modelAttentionCases runs each of those on the spans.
func modelAttentionCases(spans ...span) (cases []testCase) {
	for _, s := range []scene{qwen3MoE, qwen35MoE, qwen35Dense, gptOSS, gemma4Local, gemma4Global, gemma4Shared, phi4Mini, mistral3} {
		cases = append(cases, s.on(spans...).at(large))
	}
	return cases
}

// stalePageCases has spans of so many rows, whose windows start at the last position of a page, at the first, at the
// second and in the middle. The pages before those hold NaN.
func stalePageCases(rows, window int) (cases []testCase) {
	var spans []span
	for _, firstSeen := range []int{127, 128, 129, 104} {
		spans = append(spans, span{start: firstSeen + window - 1, rows: rows})
	}
	for _, dim := range []int{64, 128, 256} {
		s := scene{heads: 2, kvHeads: 1, dim: dim, spans: spans, window: window, stalePages: true}
		cases = append(cases, s.at(quickIf(dim == 64)))
	}
	return cases
}

func attentionDecodeCases() (cases []testCase) {
	for _, position := range []int{0, 1, 15, 16, 63, 64, 127, 254, 255, 256, 511, 1100} {
		cases = append(cases, scene{heads: 4, kvHeads: 1, dim: 64, spans: tokens(position)}.at(quickIf(position == 0 || position == 511)))
	}
	cases = append(cases, attentionVariations(tokens(290)...)...)
	cases = append(cases, stalePageCases(1, 20)...)
	cases = append(cases, attentionOptionCases(tokens(49, 0, 1)...)...)
	cases = append(cases, scene{heads: 6, kvHeads: 1, dim: 64, spans: tokens(256), sinks: true, gated: true, stored: true}.at(small))
	cases = append(cases, modelAttentionCases(tokens(100)...)...)
	cases = append(cases, modelAttentionCases(tokens(9000, 0, 700)...)...)
	cases = append(cases, manyRowCases(scene{})...)
	ragged := raggedTokens(64, 700)
	return append(cases,
		scene{heads: 8, kvHeads: 2, dim: 128, spans: tokens(0, 600, 64, 37), rope: halves}.at(quick),
		scene{heads: 4, kvHeads: 1, dim: 64, spans: tokens(900, 5, 300), window: 290}.at(small),
		scene{heads: 4, kvHeads: 2, dim: 64, spans: tokens(150, 128, 200), rope: halves, sharedPages: 2}.at(small),
		scene{heads: 2, kvHeads: 1, dim: 64, spans: tokens(slices.Repeat([]int{3, 20, 0}, 6)...)}.at(small),
		scene{heads: 4, kvHeads: 2, dim: 80, spans: tokens(63, 100, 5), copiedPages: true}.at(quick),
		// More rows than a grid is high.
		scene{heads: 2, kvHeads: 1, dim: 64, spans: tokens(300, 5, 600), rope: halves}.at(small).withSmallLimits(),
		// The window is long enough to be split.
		scene{heads: 2, kvHeads: 1, dim: 64, spans: tokens(727), window: 600, stalePages: true}.at(small),
		scene{heads: 2, kvHeads: 1, dim: 64, spans: tokens(64, 191), window: 1, stalePages: true}.at(small),
		// One position more than equal splits of whole rounds would hold, if their number is a power of two.
		scene{heads: 1, kvHeads: 1, dim: 64, spans: tokens(8192)}.at(small),
		// Its results outnumber a block's threads.
		scene{heads: 8, kvHeads: 1, dim: 256, spans: tokens(290)}.at(small),
		scene{heads: 8, kvHeads: 1, dim: 256, spans: tokens(20), rope: quarter, sinks: true, gated: true}.at(small),
		// Heads of several slices: in splits, and in two blocks of queries of which one stores the row.
		scene{heads: 2, kvHeads: 1, dim: 512, spans: tokens(270), rope: mostlyStill, sinks: true, gated: true}.at(small),
		scene{heads: 18, kvHeads: 2, dim: 500, spans: tokens(1), rope: halves, stored: true}.at(small),
		scene{heads: 1, kvHeads: 1, dim: 512, spans: tokens(83), window: 20, stalePages: true}.at(small),
		// On an H100 this has more ranges than a merge takes at once.
		scene{heads: 8, kvHeads: 1, dim: 64, spans: tokens(4200)}.at(small),

		llama8B.attention(tokens(32767)...).at(large), llama1B.attention(tokens(4100)...).at(large),
		llama8B.attention(ragged...).at(large), qwen35Dense.on(ragged...).at(large),
		scene{heads: 8, kvHeads: 4, dim: 256, spans: tokens(5000, 900), window: 1024, rope: halves, qkNorm: true}.at(large),
		scene{heads: 8, kvHeads: 4, dim: 256, spans: tokens(5119, 1500), window: 1024, stalePages: true}.at(large),
		scene{heads: 28, kvHeads: 4, dim: 128, spans: tokens(3000, 1, 700), rope: halves}.at(large),
		scene{heads: 2, kvHeads: 1, dim: 64, spans: tokens(140_000), rope: halves}.at(large),
		scene{heads: 1, kvHeads: 1, dim: 8, spans: tokens(make([]int, 66_000)...)}.at(huge),
		scene{heads: 8, kvHeads: 8, dim: 128, spans: tokens(300), highPage: 1 << 15, copiedPages: true}.at(huge),
		scene{heads: 1, kvHeads: 1, dim: 64, spans: tokens(200), highPage: 1 << 19}.at(far))
}

// bidirectionalCases runs each padded head size, and windows that end inside a piece, in the next one and past the span.
func bidirectionalCases() (cases []testCase) {
	for _, s := range []scene{
		{dim: 64, spans: []span{{0, 3}, {0, 1}, {20, 200}, {0, 64}}},
		{dim: 64, spans: []span{{0, 300}, {5, 1}}, window: 70},
		{dim: 40, spans: []span{{0, 40}, {0, 9}}, window: 1},
		{dim: 128, spans: []span{{0, 131}, {70, 9}}, window: 17},
		{dim: 256, spans: []span{{0, 70}, {0, 2}}, window: 40},
		{dim: 512, spans: []span{{0, 2}, {0, 131}}, window: 20},
	} {
		s.heads, s.kvHeads, s.rope, s.bidirectional = max(1, 128/s.dim), 1, halves, true
		cases = append(cases, s.at(quickIf(s.dim == 256)))
	}
	embeddingGemma := scene{heads: 3, kvHeads: 1, dim: 256, rope: halves, qkNorm: true, window: 257, bidirectional: true}
	return append(cases, embeddingGemma.on(span{0, 2048}, span{0, 1}, span{0, 300}).at(large))
}

func attentionPrefillCases() (cases []testCase) {
	for _, sp := range []span{{0, 2}, {0, 17}, {0, 63}, {0, 64}, {0, 65}, {0, 128}, {0, 129}, {0, 270}, {63, 2}, {64, 64}, {100, 140}, {600, 5}} {
		cases = append(cases, scene{heads: 2, kvHeads: 1, dim: 64, spans: []span{sp}}.at(quickIf(sp.start == 100)))
	}
	cases = append(cases, attentionVariations(span{75, 70})...)
	cases = append(cases, stalePageCases(3, 20)...)
	cases = append(cases, attentionOptionCases(span{33, 19}, span{4, 1}, span{0, 3})...)
	cases = append(cases, modelAttentionCases(span{1500, 515}, span{200, 1}, span{0, 300})...)
	cases = append(cases, bidirectionalCases()...)
	mixed := []span{{300, 1}, {0, 70}, {0, 1}, {90, 3}, {64, 1}, {10, 131}}
	return append(cases,
		scene{heads: 4, kvHeads: 1, dim: 128, spans: mixed, rope: halves}.at(quick),
		scene{heads: 2, kvHeads: 2, dim: 64, spans: mixed, window: 50, qkNorm: true}.at(small),
		scene{heads: 1, kvHeads: 1, dim: 128, spans: []span{{200, 260}}, window: 130}.at(small),
		// A block takes half a piece of such heads.
		scene{heads: 1, kvHeads: 1, dim: 512, spans: []span{{83, 131}}, window: 20, rope: mostlyStill, stalePages: true}.at(small),
		// The second piece of the longer span has a later window than its first, but no more stale pages.
		scene{heads: 1, kvHeads: 1, dim: 64, spans: []span{{197, 140}, {300, 1}}, window: 70, stalePages: true}.at(small),
		scene{heads: 2, kvHeads: 1, dim: 64, spans: []span{{70, 9}, {64, 30}, {99, 1}}, rope: halves, sharedPages: 1}.at(small),
		scene{heads: 2, kvHeads: 1, dim: 64, spans: slices.Repeat([]span{{1, 2}, {0, 3}}, 10)}.at(small),

		llama8B.attention(span{0, 4096}).at(large), llama8B.attention(span{3001, 515}, span{2000, 1}, span{0, 300}).at(large),
		llama1B.attention(span{0, 2000}).at(large),
		scene{heads: 8, kvHeads: 4, dim: 256, spans: []span{{700, 1500}}, window: 1024, rope: halves, qkNorm: true}.at(large),
		scene{heads: 8, kvHeads: 4, dim: 256, spans: []span{{3071, 512}}, window: 1024, stalePages: true}.at(large),
		scene{heads: 28, kvHeads: 4, dim: 128, spans: []span{{0, 777}}, rope: halves}.at(large),
		scene{heads: 2, kvHeads: 1, dim: 16, spans: []span{{0, 70_000}}, window: 20, rope: halves}.at(large),
		scene{heads: 8, kvHeads: 8, dim: 128, spans: []span{{100, 150}}, highPage: 1 << 15}.at(huge),
		farAttention())
}

func attentionFP8Cases() []testCase {
	ragged := raggedTokens(64, 700)
	others := []testCase{
		// On a small card attend_many takes these, and must fade what came before a loud key.
		scene{heads: 16, kvHeads: 1, dim: 64, spans: tokens(150, 0, 1, 2, 3), values: loudKeys}.inFP8().at(small),
		scene{heads: 2, kvHeads: 1, dim: 128, spans: tokens(727), window: 600, stalePages: true}.inFP8().at(small),
		scene{heads: 1, kvHeads: 1, dim: 128, spans: []span{{197, 140}}, window: 70, stalePages: true}.inFP8().at(small),

		llama8B.attention(ragged...).inFP8().at(large), gemma4Global.on(ragged...).inFP8().at(large),
		llama8B.attention(span{0, 1000}).inFP8().at(large),
		scene{heads: 1, kvHeads: 1, dim: 64, spans: tokens(200), highPage: 1 << 19}.inFP8().at(far),
	}
	return slices.Concat(fp8Cases(tokens(150, 0)...), fp8Cases(span{60, 35}, span{0, 2}), manyRowCases(scene{fp8: true}), others)
}
