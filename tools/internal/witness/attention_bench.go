package witness

import (
	"fmt"
	"slices"

	"github.com/weft/weft"
)

func attentionBench(m llama, sequences, rows, positions int) benchmark {
	return m.attention().bench(m.name, sequences, rows, positions)
}

// bench times sequences that each add rows, to end with so many positions.
func (s scene) bench(model string, sequences, rows, positions int) benchmark {
	s = s.on(slices.Repeat([]span{{positions - rows, rows}}, sequences)...)
	return s.timed(fmt.Sprintf("%s/sequences=%d,rows=%d,positions=%d", model, sequences, rows, positions))
}

// servingBench times one-row spans that end with from `least` to `most` positions, in no order.
func (s scene) servingBench(model string, sequences, least, most int) benchmark {
	for i := range sequences {
		s.spans = append(s.spans, span{least - 1 + i*389%(most-least+1), 1})
	}
	return s.timed(fmt.Sprintf("%s/sequences=%d,rows=1,positions=%d-%d", model, sequences, least, most))
}

func (s scene) timed(name string) benchmark {
	if s.fp8 {
		name += ",fp8"
	}
	return benchmark{name, func(t *trial) workload {
		headBytes := 2 * s.dim
		if s.fp8 {
			headBytes = s.dim + 2
		}
		var work workload
		for _, sp := range s.spans {
			work.bytes += int64(sp.start+sp.rows) * int64(s.kvHeads) * 2 * int64(headBytes)
			work.flops += 4 * int64(sp.rows) * int64(2*sp.start+sp.rows+1) / 2 * int64(s.qCols())
		}
		work.copies = min(t.copies(work.bytes), 64)
		spans, pages := s.layout(t)
		caches := s.filledCaches(t, work.copies, pages)
		out, batch := t.tensor(weft.F32, s.rows(), s.qCols()), t.batch(spans...)
		q, k, v := t.noise(weft.F32, s.rows(), s.givenCols()), t.noise(weft.F32, s.rows(), s.kvCols()), t.noise(weft.F32, s.rows(), s.kvCols())
		opt, _ := s.options(t)
		work.call = func(o *weft.Ops, copy int) error { return o.Attention(out, q, k, v, caches[copy], batch, opt) }
		return work
	}}
}

// filledCaches returns caches that have the same noise in every page.
func (s scene) filledCaches(t *trial, count, pages int) (caches []*weft.Cache) {
	atOnce := min(pages, 256)
	noise, unused := t.noise(weft.F32, atOnce*weft.PageSize, s.kvCols()), t.tensor(weft.F32, atOnce*weft.PageSize, s.kvCols())
	for range count {
		caches = append(caches, t.cache(s.shape(pages)))
	}
	for first := 0; first < pages; first += atOnce {
		span := weft.Span{Rows: atOnce * weft.PageSize}
		for i := range atOnce {
			span.Pages = append(span.Pages, int32(min(first, pages-atOnce)+i))
		}
		batch := t.batch(span)
		for _, cache := range caches {
			t.must(t.dev.Attention(unused, noise, noise, noise, cache, batch, weft.AttentionOptions{Window: 1}))
		}
	}
	return caches
}

// servingBenches has the steps of a busy server, with both formats of the cache.
func servingBenches() (benches []benchmark) {
	for _, s := range []scene{llama8B.attention(), llama8B.attention().inFP8()} {
		benches = append(benches, s.bench("8B", 32, 1, 64), s.bench("8B", 128, 1, 64), s.bench("8B", 256, 1, 64),
			s.servingBench("8B", 512, 128, 256), s.servingBench("8B", 1024, 128, 256),
			s.servingBench("8B", 200, 1000, 2000), s.servingBench("8B", 700, 1000, 2000))
	}
	return append(benches, llama8B.attention().inFP8().bench("8B", 1, 1, 128), llama8B.attention().inFP8().bench("8B", 1, 1, 16384),
		qwen3MoE.servingBench("Qwen3-30B", 256, 128, 256), qwen35MoE.servingBench("Qwen3.5-35B", 256, 128, 256),
		qwen35Dense.bench("Qwen3.5-27B", 32, 1, 64), gptOSS.servingBench("gpt-oss-20B", 256, 128, 256),
		gemma4Local.bench("Gemma4-26B-local", 32, 1, 64))
}

func attentionDecodeBenches() (benches []benchmark) {
	for _, positions := range []int{128, 1024, 4096, 16384, 32768} {
		benches = append(benches, attentionBench(llama8B, 1, 1, positions))
	}
	benches = append(benches, attentionBench(llama8B, 8, 1, 192), attentionBench(llama8B, 64, 1, 192), attentionBench(llama8B, 32, 1, 2048),
		attentionBench(llama1B, 1, 1, 128), attentionBench(llama1B, 1, 1, 4096),
		attentionBench(gemma12B, 1, 1, 128), attentionBench(gemma12B, 1, 1, 4096),
		qwen3MoE.bench("Qwen3-30B", 1, 1, 128), qwen35MoE.bench("Qwen3.5-35B", 1, 1, 128), gptOSS.bench("gpt-oss-20B", 1, 1, 128),
		gemma4Local.bench("Gemma4-26B-local", 1, 1, 128), gemma4Global.bench("Gemma4-26B-global", 1, 1, 128),
		gemma4Global.bench("Gemma4-26B-global", 1, 1, 32768), gemma4Global.bench("Gemma4-26B-global", 32, 1, 2048))
	return append(benches, servingBenches()...)
}

func attentionPrefillBenches() []benchmark {
	fp8 := llama8B.attention().inFP8()
	return []benchmark{
		attentionBench(llama8B, 1, 512, 512), attentionBench(llama8B, 1, 4096, 4096), attentionBench(llama8B, 1, 2048, 16384),
		attentionBench(llama1B, 1, 4096, 4096), attentionBench(gemma12B, 1, 4096, 4096),
		qwen35MoE.bench("Qwen3.5-35B", 1, 4096, 4096), gemma4Global.bench("Gemma4-26B-global", 1, 4096, 4096),
		attentionBench(llama8B, 16, 128, 128), attentionBench(llama8B, 4, 1000, 1000),
		fp8.bench("8B", 1, 4096, 4096), fp8.bench("8B", 16, 128, 128), fp8.bench("8B", 4, 1000, 1000),
	}
}
