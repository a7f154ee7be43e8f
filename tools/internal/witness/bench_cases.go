package witness

import (
	"fmt"
	"slices"

	"github.com/weft/weft"
)

func (p product) bench(prefix string) benchmark {
	return benchmark{fmt.Sprintf("%srows=%d", prefix, p.rows), p.workload}
}

func (p product) workload(t *trial) workload {
	parts := p.parts
	if p.hasGate() {
		parts = append(slices.Clone(parts), part{p.gate, parts[0].n})
	}
	var work workload
	var matrices []matrix
	for _, part := range parts {
		m := t.matrix(part.format, part.n, p.k)
		matrices = append(matrices, m)
		work.bytes, work.flops = work.bytes+m.bytes(), work.flops+2*int64(p.rows)*int64(p.k)*int64(part.n)
	}
	if work.copies = t.copies(work.bytes); p.rows > 64 && !t.target.RealGPU() {
		work.copies = 1 // so many rows keep a CPU busy far longer than reading the weight does
	}
	weights := make([][]*weft.Weight, work.copies)
	for i := range weights {
		for _, m := range matrices {
			// A CPU weight may use the caller's bytes, and copies that shared them would stay in cache.
			if i > 0 && t.target.Info.Backend != "cuda" {
				m.data = slices.Clone(m.data)
			}
			weights[i] = append(weights[i], t.upload(m))
		}
	}

	x, projections := t.noise(weft.F32, p.rows, p.k), make([]weft.Projection, len(p.parts))
	for i, part := range p.parts {
		projections[i].Out = t.tensor(weft.F32, p.rows, part.n)
	}
	var opt weft.MatMulOptions
	if p.has(withNorm) {
		opt.Norm = weft.Norm{Weight: t.plain(1, p.k, t.normWeight(p.k)), Eps: normEps}
	}
	if p.has(withResidual) {
		opt.Residual = projections[0].Out
	}
	work.call = func(o *weft.Ops, copy int) error {
		for i := range projections {
			projections[i].Weight = weights[copy][i]
		}
		if p.hasGate() {
			opt.Gate = weights[copy][1]
		}
		return multiply(o, x, projections, opt)
	}
	return work
}

// layerBenches times the products of a layer. Q4_K stands for the mixture in a Q4_K_M file.
func layerBenches(m llama, f format, rowCounts ...int) (benches []benchmark) {
	for _, rows := range rowCounts {
		add := func(name string, p product) {
			benches = append(benches, p.bench(fmt.Sprintf("%s/%v/%s/", m.name, f, name)))
		}
		add("qkv", m.qkv(f, rows))
		add("out", m.out(f, rows))
		add("gate-up", m.gateUp(f, rows))
		add("down", mul(f, rows, m.ffn, m.hidden).with(withResidual))
		if finer(f) != f {
			add("down-"+finer(f).String(), m.down(f, rows))
		}
		if rows == 1 || rows == 64 && f == q4K {
			add("logits", m.logits(f, rows))
		}
	}
	return benches
}

func decodeBenches() []benchmark {
	benches := slices.Concat(
		layerBenches(llama8B, q4K, 1, 2, 4, 8, 16, 32, 64), layerBenches(llama8B, q80, 1, 8), layerBenches(llama8B, bf16, 1, 8),
		layerBenches(llama1B, q4K, 1, 8), layerBenches(llama1B, bf16, 1))
	for _, dtype := range weightTypes {
		benches = append(benches, mul(of(dtype), 1, 4096, 14336).bench(fmt.Sprintf("14336x4096/%v/", dtype)))
	}
	return benches
}

func prefillBenches() []benchmark {
	return slices.Concat(layerBenches(llama8B, q4K, 128, 512, 4096), layerBenches(llama8B, bf16, 512, 4096), layerBenches(llama1B, q4K, 512))
}

func awqBenches() (benches []benchmark) {
	for _, rows := range []int{1, 2, 4, 8, 16, 64, 512} {
		benches = append(benches, mul(awq(128), rows, 4096, 14336).bench("14336x4096/AWQ128/"))
	}
	return append(benches, mul(awq(32), 1, 4096, 14336).bench("14336x4096/AWQ32/"))
}

// streamBench times an op that reads one F32 matrix and writes one, and passes over as many in all.
// A step's few rows stay in cache as they do in a model; many rows take turns.
func streamBench(rows, cols, passes int, prepare func(*trial) func(o *weft.Ops, out, x *weft.Tensor) error) benchmark {
	return benchmark{shape{rows: rows, cols: cols}.String(), func(t *trial) workload {
		work := workload{bytes: int64(passes) * 4 * int64(rows) * int64(cols), copies: 1}
		if rows > 64 {
			work.copies = t.copies(work.bytes)
		}
		op, x, out := prepare(t), t.noise(weft.F32, work.copies*rows, cols), t.tensor(weft.F32, work.copies*rows, cols)
		work.call = func(o *weft.Ops, copy int) error {
			return op(o, t.slice(out, copy*rows, (copy+1)*rows), t.slice(x, copy*rows, (copy+1)*rows))
		}
		return work
	}}
}

func addBench(rows, cols int) benchmark {
	return streamBench(rows, cols, 3, func(*trial) func(*weft.Ops, *weft.Tensor, *weft.Tensor) error {
		return func(o *weft.Ops, out, x *weft.Tensor) error { return o.Add(out, out, x) }
	})
}

func addBenches() []benchmark { return []benchmark{addBench(1, 4096), addBench(4096, 4096)} }

func normBench(rows, cols int) benchmark {
	return streamBench(rows, cols, 2, func(t *trial) func(*weft.Ops, *weft.Tensor, *weft.Tensor) error {
		norm := weft.Norm{Weight: t.plain(1, cols, t.normWeight(cols)), Eps: normEps}
		return func(o *weft.Ops, out, x *weft.Tensor) error { return o.RMSNorm(out, x, norm, weft.NormOptions{}) }
	})
}

func normBenches() []benchmark { return []benchmark{normBench(1, 4096), normBench(4096, 4096)} }

func embedBenches() (benches []benchmark) {
	for _, rows := range []int{1, 4096} {
		benches = append(benches, benchmark{fmt.Sprintf("8B/Q4_K/rows=%d", rows), func(t *trial) workload {
			m := llama8B
			table, out := t.upload(t.matrix(q4K, m.vocab, m.hidden)), t.tensor(weft.F32, rows, m.hidden)
			ids := t.ints(rows, 1, t.indices(rows, m.vocab))
			return workload{bytes: 4 * int64(rows*m.hidden), call: func(o *weft.Ops, _ int) error { return o.Embed(out, ids, table, weft.EmbedOptions{}) }}
		}})
	}
	return benches
}

// pickBench leaves the logits in cache, where the product before it does.
func pickBench(name string, rows int, draw *weft.Draw) benchmark {
	return benchmark{fmt.Sprintf("%srows=%d,cols=%d", name, rows, llama8B.vocab), func(t *trial) workload {
		cols := llama8B.vocab
		ids, logits := t.tensor(weft.I32, rows, 1), t.plain(rows, cols, t.normal(rows*cols, 3))
		work := workload{bytes: 4 * int64(rows*cols), call: func(o *weft.Ops, _ int) error { return o.Argmax(ids, logits) }}
		if draw != nil {
			sampler := t.sampler(slices.Repeat([]weft.Draw{*draw}, rows))
			work.call = func(o *weft.Ops, _ int) error { return o.Sample(ids, logits, sampler) }
		}
		return work
	}}
}

func argmaxBenches() []benchmark { return []benchmark{pickBench("", 1, nil), pickBench("", 64, nil)} }

func sampleBenches() []benchmark {
	topP := &weft.Draw{Temperature: 0.8, TopP: 0.95, Uniform: 0.6}
	return []benchmark{
		pickBench("greedy/", 1, &weft.Draw{}), pickBench("greedy/", 256, &weft.Draw{}),
		pickBench("temperature/", 1, &weft.Draw{Temperature: 0.8, Uniform: 0.6}),
		pickBench("top-p/", 1, topP), pickBench("top-p/", 64, topP),
		pickBench("top-k,top-p,min-p/", 1, &weft.Draw{Temperature: 0.8, TopK: 40, TopP: 0.95, MinP: 0.05, Uniform: 0.6}),
	}
}
