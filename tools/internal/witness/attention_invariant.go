package witness

import (
	"fmt"

	"github.com/weft/weft"
)

var _ = register(Witness{Name: "attention-invariant", Family: FamilyInvariance, cases: invariantAttention})

// inCompanies makes an invariant case of a scene, whose longer spans must start at multiples of the page size.
func (s scene) inCompanies(tier tier) testCase {
	s.regrouped = true
	return s.at(tier).invariant()
}

// A GPU shares out a long row's splits among as many blocks as the other rows leave room for. So each scene of one-row spans
// has a row of several splits, and enough rows for another kernel than it has alone, or on a small card for one block.
func invariantAttention() []testCase {
	among := func(rows int, positions ...int) []span {
		for i := len(positions); i < rows; i++ {
			positions = append(positions, i%5)
		}
		return tokens(positions...)
	}
	ragged := raggedTokens(150, 1100)
	ragged[0].start, ragged[2].start = 9000, 2500
	prompts := []span{{0, 1030}, {300, 1}, {1024, 450}, {0, 130}}

	var cases []testCase
	for _, s := range []scene{{heads: 2, kvHeads: 1, dim: 64, rope: halves, sinks: true}, {heads: 1, kvHeads: 1, dim: 128, fp8: true}} {
		windowed := s
		windowed.window = 50
		cases = append(cases, s.on(among(18, 1100)...).inCompanies(quickIf(!s.fp8)), s.on(span{64, 130}, span{9, 1}).inCompanies(small),
			windowed.on(span{0, 200}).inCompanies(small))
	}
	cases = append(cases, scene{heads: 5, kvHeads: 1, dim: 512, spans: among(5, 600), window: 280, gated: true}.inCompanies(small))
	for _, s := range []scene{llama8B.attention(), llama8B.attention().inFP8(), gptOSS, qwen35MoE.inFP8(), gemma4Local, gemma4Global} {
		cases = append(cases, s.on(ragged...).inCompanies(large), s.on(prompts...).inCompanies(large))
	}
	return cases
}

// regroup repeats a step on some of its spans alone, and on each longer span in pieces. call attends with the rows
// from lo to hi, and want is what the whole step gave.
func (s scene) regroup(t *trial, spans []weft.Span, want []float32, call func(out *weft.Tensor, lo, hi int, batch *weft.Batch) error) {
	again := func(lo int, spans ...weft.Span) {
		hi := lo
		for _, sp := range spans {
			hi += sp.Rows
		}
		out, got := t.tensor(weft.F32, hi-lo, s.qCols()), make([]float32, (hi-lo)*s.qCols())
		t.must(call(out, lo, hi, t.batch(spans...)))
		t.must(out.ReadFloats(got))
		t.sameRows(fmt.Sprintf("out, in a call of rows %d to %d alone", lo, hi-1), got, want[lo*s.qCols():hi*s.qCols()], s.qCols())
	}
	for _, count := range companies {
		if count < len(spans) {
			again(0, spans[:count]...)
		}
	}
	firstRow := 0
	for i, sp := range spans {
		if i > 0 && (sp.Rows > 1 || i < 3) {
			again(firstRow, sp)
		}
		for _, each := range []int{weft.PageSize, 3 * weft.PageSize} {
			for done := 0; sp.Rows > each && done < sp.Rows; done += each {
				again(firstRow+done, weft.Span{Start: sp.Start + done, Rows: min(each, sp.Rows-done), Pages: sp.Pages})
			}
		}
		firstRow += sp.Rows
	}
}
