package witness

import (
	"errors"
	"slices"

	"github.com/weft/weft"
)

// tiny is a model that the emulator can afford.
var tiny = llama{name: "tiny", hidden: 256, ffn: 256, heads: 4, kvHeads: 2, headDim: 64, vocab: 300}

// stack is a random decoder written straight over the ops: a long chain in which each op reads
// what the last one wrote, and overwrites what earlier ones read.
type stack struct {
	llama
	t      *trial
	table  *weft.Weight
	head   *weft.Weight
	layers []layer
	norm   weft.Norm
	rope   weft.Rope
	tables [][]int32 // of each sequence
}

type layer struct {
	q, k, v, out, up, gate, down *weft.Weight
	cache                        *weft.Cache
}

// newStack makes a model whose cache holds random history, so that a sequence can jump to any position.
func (t *trial) newStack(m llama, layers, sequences, positions int) *stack {
	weight := func(f format, rows, cols int) *weft.Weight { return t.upload(t.matrix(f, rows, cols)) }
	s := &stack{llama: m, t: t, table: weight(q4K, m.vocab, m.hidden), head: weight(q6K, m.vocab, m.hidden)}
	s.norm = weft.Norm{Weight: t.plain(1, m.hidden, t.normWeight(m.hidden)), Eps: normEps}
	s.rope, _ = t.rope(interleaved, m.headDim)
	history := m.attention(slices.Repeat([]span{{0, positions}}, sequences)...)
	spans, pages := history.layout(t)
	for _, sp := range spans {
		s.tables = append(s.tables, sp.Pages)
	}
	q, kv := history.qCols(), history.kvCols()
	earlier := t.noise(weft.F32, history.rows(), kv)
	for range layers {
		l := layer{
			q: weight(q4K, q, m.hidden), k: weight(q4K, kv, m.hidden), v: weight(q6K, kv, m.hidden), out: weight(q80, m.hidden, q),
			up: weight(q4K, m.ffn, m.hidden), gate: weight(q4K, m.ffn, m.hidden), down: weight(bf16, m.hidden, m.ffn),
			cache: t.cache(weft.CacheShape{Pages: pages, KVHeads: m.kvHeads, HeadDim: m.headDim}),
		}
		t.store(l.cache, earlier, earlier, weft.AttentionOptions{}, spans...)
		s.layers = append(s.layers, l)
	}
	return s
}

// step is the tensors of a forward pass in which each sequence adds as many rows.
type step struct {
	*stack
	rows                                   int // of each sequence
	batch                                  *weft.Batch
	sampler                                *weft.Sampler
	ids, x, q, k, v, mixed, hidden, logits *weft.Tensor
}

func (s *stack) step(rows int) *step {
	t, all := s.t, rows*len(s.tables)
	floats := func(cols int) *weft.Tensor { return t.tensor(weft.F32, all, cols) }
	q, kv := s.heads*s.headDim, s.kvHeads*s.headDim
	st := &step{
		stack: s, rows: rows, ids: t.tensor(weft.I32, all, 1), x: floats(s.hidden), q: floats(q), k: floats(kv), v: floats(kv),
		mixed: floats(q), hidden: floats(s.ffn), logits: floats(s.vocab), sampler: t.sampler(make([]weft.Draw, all)),
	}
	st.batch = t.batch(st.spans(len(s.tables[0])*weft.PageSize - rows)...)
	return st
}

// spans puts the first sequence at position, and each of the others somewhat behind it.
func (s *step) spans(position int) []weft.Span {
	spans := make([]weft.Span, len(s.tables))
	for i, pages := range s.tables {
		spans[i] = weft.Span{Start: position - position*i/len(spans), Rows: s.rows, Pages: pages}
	}
	return spans
}

// forward replaces ids with the next ones.
func (s *step) forward(o *weft.Ops) error {
	errs := []error{o.Embed(s.x, s.ids, s.table, weft.EmbedOptions{Scale: 16})}
	for _, l := range s.layers {
		errs = append(errs,
			o.Project(s.x, s.norm, weft.Projection{Out: s.q, Weight: l.q}, weft.Projection{Out: s.k, Weight: l.k}, weft.Projection{Out: s.v, Weight: l.v}),
			o.Attention(s.mixed, s.q, s.k, s.v, l.cache, s.batch, weft.AttentionOptions{Rope: s.rope}),
			o.MatMul(s.x, s.mixed, l.out, weft.MatMulOptions{Residual: s.x}),
			o.MatMul(s.hidden, s.x, l.up, weft.MatMulOptions{Norm: s.norm, Gate: l.gate}),
			o.MatMul(s.x, s.hidden, l.down, weft.MatMulOptions{Residual: s.x}))
	}
	return errors.Join(append(errs,
		o.RMSNorm(s.x, s.x, s.norm, weft.NormOptions{}),
		o.MatMul(s.logits, s.x, s.head, weft.MatMulOptions{}),
		o.Sample(s.ids, s.logits, s.sampler))...)
}

// randomDraws gives each row a new random number.
func (s *step) randomDraws() {
	draws := make([]weft.Draw, s.rows*len(s.tables))
	for i := range draws {
		draws[i] = weft.Draw{Temperature: 1, TopP: 0.9, Uniform: s.t.rand.Float32()}
	}
	s.t.must(s.sampler.Set(draws))
}

func (s *step) readIDs() []int32 {
	ids := make([]int32, s.rows*len(s.tables))
	s.t.must(s.ids.ReadInts(ids))
	return ids
}

// generate replays a step, each time on the ids of the last, and returns the final logits.
func (s *step) generate(from, steps int) []float32 {
	graph := s.t.record(s.forward)
	s.t.must(s.ids.WriteInts(s.t.indices(s.rows*len(s.tables), s.vocab)))
	for i := range steps {
		s.t.must(s.batch.Set(s.spans(from + i*s.rows)))
		s.randomDraws()
		s.t.must(graph.Replay())
	}
	return s.t.read(s.logits)
}
