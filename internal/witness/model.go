package witness

import (
	"context"
	"fmt"
	"math"
	"slices"
	"sync"
	"testing/fstest"

	"github.com/weft/weft"
	"github.com/weft/weft/cpuref"
	"github.com/weft/weft/gguf"
	"github.com/weft/weft/internal/modeltest"
	"github.com/weft/weft/llm"
)

var _ = register(Witness{Name: "llama", Family: FamilyModel, cases: modelCases})

func modelCases() (cases []testCase) {
	add := func(tier tier, m llama, layers, tokens int, prompts ...int) {
		name := fmt.Sprintf("%s/layers=%d,requests=%d,prompt=%d,tokens=%d", m.name, layers, len(prompts), prompts[0], tokens)
		cases = append(cases, testCase{name, tier, func(t *trial) { checkModel(t, t.llamaFile(m, layers), m.vocab, tokens, prompts) }})
	}
	add(quick, tiny, 2, 4, 11)
	add(small, tiny, 3, 8, 60, 5, 23)
	wider := llama{"wider", 512, 1280, 4, 1, 128, 1001}
	add(large, wider, 4, 40, 300)
	add(large, wider, 2, 12, slices.Repeat([]int{9, 2, 4}, 7)...)
	return cases
}

// llamaFile returns a random Llama as a GGUF file, in the mixture of types of Q4_K_M.
func (t *trial) llamaFile(m llama, layers int) []byte {
	file := modeltest.GGUF{Metadata: map[string]any{
		"general.architecture": "llama", "llama.block_count": layers, "llama.context_length": 512,
		"llama.embedding_length": m.hidden, "llama.feed_forward_length": m.ffn, "llama.attention.key_length": m.headDim,
		"llama.attention.head_count": m.heads, "llama.attention.head_count_kv": m.kvHeads,
	}}
	add := func(name string, dtype gguf.Type, data []byte, shape ...int) {
		file.Tensors = append(file.Tensors, gguf.Tensor{Name: name + ".weight", Type: dtype, Shape: shape, Data: data})
	}
	norm := func(name string) { add(name, gguf.F32, modeltest.Float32s(t.normWeight(m.hidden)...), m.hidden) }
	weight := func(name string, dtype weft.DType, rows, cols int) {
		stored := map[weft.DType]gguf.Type{weft.Q4_K: gguf.Q4_K, weft.Q6_K: gguf.Q6_K}[dtype]
		add(name, stored, t.stored(dtype, rows*cols, 1/math.Sqrt(float64(cols))), rows, cols)
	}
	add("token_embd", gguf.Q4_K, t.stored(weft.Q4_K, m.vocab*m.hidden, 1), m.vocab, m.hidden)
	for i := range layers {
		block, q, kv := fmt.Sprintf("blk.%d.", i), m.heads*m.headDim, m.kvHeads*m.headDim
		sometimesFiner := [...]weft.DType{weft.Q6_K, weft.Q4_K}[i%2]
		norm(block + "attn_norm")
		weight(block+"attn_q", weft.Q4_K, q, m.hidden)
		weight(block+"attn_k", weft.Q4_K, kv, m.hidden)
		weight(block+"attn_v", sometimesFiner, kv, m.hidden)
		weight(block+"attn_output", weft.Q4_K, m.hidden, q)
		norm(block + "ffn_norm")
		weight(block+"ffn_gate", weft.Q4_K, m.ffn, m.hidden)
		weight(block+"ffn_up", weft.Q4_K, m.ffn, m.hidden)
		weight(block+"ffn_down", sometimesFiner, m.hidden, m.ffn)
	}
	norm("output_norm")
	weight("output", weft.Q6_K, m.vocab, m.hidden)
	return file.Bytes()
}

func (t *trial) openModel(target *Target, file []byte) (model *llm.Model) {
	const name = "random.gguf"
	opt := llm.Options{
		Backend: target.options.Backend, GPU: target.options.GPU, Threads: target.options.Threads,
		NoTokenizer: true, CacheBytes: 8 << 20, MaxBatch: 32,
	}
	t.must(target.switched(func() (err error) {
		model, err = llm.OpenFS(context.Background(), fstest.MapFS{name: {Data: file}}, name, opt)
		return err
	}))
	t.own(model, nil)
	return model
}

func (t *trial) logitsOf(model *llm.Model, tokens []int32) (all []float32) {
	for row, err := range model.Logits(context.Background(), tokens, 0) {
		t.must(err)
		all = append(all, row...)
	}
	return all
}

// checkModel generates greedily from all the prompts at once. The "ref" backend then reads each
// text, and must find every token to be its own best or within rounding of it. The logits of the
// first text are compared as well.
func checkModel(t *trial, file []byte, vocab, tokens int, prompts []int) {
	model, reference := t.openModel(t.target, file), t.openModel(&Target{options: weft.Options{Backend: "ref"}}, file)
	texts, rows := make([][]int32, len(prompts)), 0
	results, errs := make([]llm.Result, len(prompts)), make([]error, len(prompts))
	var all sync.WaitGroup
	for i, n := range prompts {
		texts[i], rows = t.indices(n, vocab), rows+n+tokens
		opt := llm.GenerateOptions{MaxTokens: tokens, IgnoreEOS: true, NoPrefixCache: true}
		all.Go(func() { results[i], errs[i] = model.GenerateTokens(context.Background(), texts[i], opt).Collect() })
	}
	all.Wait()

	t.setCoarse(t.target.mayUseCuBLAS(rows))
	for i, text := range texts {
		t.must(errs[i])
		t.require(len(results[i].Tokens) == tokens, "request %d gave %d tokens; want %d", i, len(results[i].Tokens), tokens)
		for _, token := range results[i].Tokens {
			text = append(text, token.ID)
		}
		want := t.logitsOf(reference, text)
		for at := prompts[i]; at < len(text); at++ {
			// The logits have a spread of 1, so the floor is also the usual error of one of them.
			row := run(want, at-1, vocab)
			best := cpuref.Argmax(row)
			t.require(best >= 0 && float64(row[best]-row[text[at]]) <= rowSlack*t.floor,
				"request %d, position %d: picked %d, whose logit on ref is %g; ref picks %d", i, at, text[at], row[text[at]], best)
		}
		if i == 0 {
			t.compare("logits", t.logitsOf(model, text), want, vocab)
		}
	}
}
