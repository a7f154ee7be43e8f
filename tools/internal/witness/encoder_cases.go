package witness

import (
	"fmt"
	"slices"

	"github.com/weft/weft"
)

var (
	_ = register(Witness{Name: "encoder-feed-forward", Family: FamilyEncoder, cases: encoderFeedForwardCases, benches: encoderFeedForwardBenches})
	_ = register(Witness{Name: "encoder-attention", Family: FamilyEncoder, cases: encoderAttentionCases, benches: encoderAttentionBenches})
)

func encoderFeedForward(k, width int, texts ...int) encoderBlock {
	return encoderBlock{texts: texts, k: k, width: width, activation: weft.GELU, formats: []format{f32}}
}

func encoderAttention(heads, dim int, texts ...int) encoderBlock {
	return encoderBlock{texts: texts, k: heads * dim, width: heads * dim, heads: heads, formats: []format{f32}}
}

func (b encoderBlock) in(formats ...format) encoderBlock      { b.formats = formats; return b }
func (b encoderBlock) on(values pattern) encoderBlock         { b.values = values; return b }
func (b encoderBlock) through(a weft.Activation) encoderBlock { b.activation = a; return b }
func (b encoderBlock) reaching(reach int) encoderBlock        { b.reach = reach; return b }
func (b encoderBlock) within(k int) encoderBlock              { b.k = k; return b }
func (b encoderBlock) withoutBiases() encoderBlock            { b.bare = true; return b }

// mixedLengths returns so many texts of 16 to 512 rows, in no order.
func mixedLengths(count int) (texts []int) {
	for i := range count {
		texts = append(texts, 16+i*7919%497)
	}
	return texts
}

func encoderFeedForwardCases() []testCase {
	cases := []testCase{
		encoderFeedForward(4, 1, 1).at(small),
		encoderFeedForward(72, 203, 130, 7).in(f16, bf16).at(quick),
		encoderFeedForward(64, 64, 20).on(mixedSizes).at(small),
		encoderFeedForward(128, 128, 3).withoutBiases().at(small),
		encoderFeedForward(136, 40, 9).on(outliers).at(small),
		// More columns than a warp holds in registers.
		encoderFeedForward(1160, 16, 5).at(small),
		// The caller's working space is large enough, and not aligned.
		encoderFeedForward(40, 255, 250, 3).at(small),
		// A block takes jobs in turn, and goes round its ring.
		encoderFeedForward(200, 270, 260).at(small).onOneSM(),
		// One block has a job more than the other.
		encoderFeedForward(8, 8, 300).at(small).switched("two-sms", envSMs, 2),

		encoderFeedForward(312, 1200, 3000, 16).at(large),
		encoderFeedForward(768, 3072, 9000, 130).in(f16).at(large),
		encoderFeedForward(1024, 4096, 700).in(q4K, q6K).at(large),
		encoderFeedForward(24, 40, 70_000).at(large),
	}
	for _, a := range []weft.Activation{weft.GELUTanh, weft.GELU} {
		cases = append(cases, encoderFeedForward(32, 64, 40).through(a).on(loudInner).at(small))
	}
	formats := []format{awq(32), awq(64), awq(128)}
	for _, dtype := range weightTypes {
		formats = append(formats, of(dtype))
	}
	for i := 0; i < len(formats); i += 2 {
		cases = append(cases, encoderFeedForward(256, 256, 2).in(formats[i], formats[(i+1)%len(formats)]).at(small))
	}
	// Its rows end inside a slab.
	return append(cases, encoderFeedForward(96, 32, 3).in(q80, fp8).at(small))
}

func encoderAttentionCases() []testCase {
	return []testCase{
		encoderAttention(1, 4, 1).at(small),
		encoderAttention(2, 32, 3, 1, 64, 65, 2).at(quick),
		encoderAttention(1, 64, 300, 1, 129).in(f16).at(small),
		encoderAttention(3, 24, 5, 140).reaching(20).in(f32, f16, bf16).at(quick),
		encoderAttention(6, 26, 70, 9).withoutBiases().at(quick),
		encoderAttention(4, 3, 17, 2).reaching(1).on(outliers).at(small),
		encoderAttention(1, 128, 1, 200).reaching(128).at(quick),
		encoderAttention(2, 72, 66).at(small),
		encoderAttention(2, 66, 20).at(small),
		encoderAttention(4, 49, 3).at(small),
		encoderAttention(1, 32, 150).reaching(150).on(loudKeys).at(small),
		encoderAttention(1, 32, 20).reaching(3).on(lowScores).at(small),
		encoderAttention(2, 32, slices.Repeat([]int{2, 1, 7}, 8)...).in(q80, awq(32)).at(small),
		encoderAttention(2, 48, 130, 128).at(small).onOneSM(),
		// Some of a model's heads. They fill fewer planes than x, or end inside a plane or a slab that x goes on in.
		encoderAttention(1, 64, 70, 3).within(256).in(f16).at(small),
		encoderAttention(3, 26, 9, 2).within(312).reaching(4).at(quick),
		encoderAttention(1, 3, 5).within(12).on(outliers).at(small),
		encoderAttention(1, 32, 6).within(128).in(q80).at(small),
		encoderAttention(3, 32, 4).within(128).in(awq(32)).at(small),
		encoderAttention(1, 32, 3).within(64).in(fp8).at(small),

		encoderAttention(12, 32, mixedLengths(12)...).at(large),
		encoderAttention(12, 64, mixedLengths(20)...).reaching(128).at(large),
		encoderAttention(16, 64, 1100, 7).in(q80).at(large),
		encoderAttention(12, 26, mixedLengths(9)...).at(large),
		encoderAttention(3, 32, mixedLengths(12)...).within(384).reaching(128).at(large),
		encoderAttention(6, 64, mixedLengths(12)...).within(768).at(large),
		encoderAttention(1, 16, slices.Repeat([]int{2, 1}, 3000)...).at(large),
	}
}

// BERT-base has 12 heads of 64, and is 3,072 wide inside.
func encoderFeedForwardBenches() (benches []benchmark) {
	for _, texts := range []int{1, 124} {
		b := encoderFeedForward(768, 3072, mixedLengths(texts)...)
		benches = append(benches, benchmark{fmt.Sprint("bert-base/rows=", b.rows()), b.workload})
	}
	return benches
}

func encoderAttentionBenches() (benches []benchmark) {
	for _, texts := range []int{1, 124} {
		b := encoderAttention(12, 64, mixedLengths(texts)...)
		benches = append(benches, benchmark{fmt.Sprint("bert-base/rows=", b.rows()), b.workload})
	}
	return benches
}

func (b encoderBlock) workload(t *trial) workload {
	rows := b.rows()
	work := workload{bytes: 8 * int64(rows) * int64(b.k), copies: 1}
	linear := func(outputs, inputs int) weft.Linear {
		m := t.matrix(f32, outputs, inputs)
		work.bytes += m.bytes()
		work.flops += 2 * int64(rows) * int64(outputs) * int64(inputs)
		return weft.Linear{Weight: t.upload(m), Bias: t.noise(weft.F32, 1, outputs)}
	}
	x, texts := t.noise(weft.F32, rows, b.k), t.texts(b.texts, b.workCols())
	norm := weft.LayerNorm{Weight: t.plain(1, b.k, t.normWeight(b.k)), Eps: normEps}
	if b.heads == 0 {
		block := weft.EncoderFeedForward{Norm: norm, Up: linear(b.width, b.k), Down: linear(b.k, b.width), Activation: b.activation}
		work.call = func(o *weft.Ops, _ int) error { return o.EncoderFeedForward(x, texts.work, block) }
		return work
	}
	block := weft.EncoderAttention{Norm: norm, Q: linear(b.k, b.k), K: linear(b.k, b.k), V: linear(b.k, b.k), Out: linear(b.k, b.k), Heads: b.heads}
	for _, length := range b.texts {
		work.flops += 4 * int64(length) * int64(length) * int64(b.k)
	}
	work.call = func(o *weft.Ops, _ int) error { return o.EncoderAttention(x, texts.work, texts.batch, block) }
	return work
}
