package witness

// llama is the shape of a model.
type llama struct {
	name                                        string
	hidden, ffn, heads, kvHeads, headDim, vocab int
	qkNorm                                      bool
}

var (
	llama8B  = llama{name: "8B", hidden: 4096, ffn: 14336, heads: 32, kvHeads: 8, headDim: 128, vocab: 128256}
	llama1B  = llama{name: "1B", hidden: 2048, ffn: 8192, heads: 32, kvHeads: 8, headDim: 64, vocab: 128256}
	gemma12B = llama{name: "Gemma-12B", hidden: 3840, ffn: 15360, heads: 16, kvHeads: 8, headDim: 256, vocab: 262144, qkNorm: true}
)

// finer returns the format of V, the down projection and the logits, which Q4_K_M files often keep in Q6_K.
func finer(f format) format {
	if f == q4K {
		return q6K
	}
	return f
}

func (m llama) qkv(f format, rows int) product {
	kv := m.kvHeads * m.headDim
	return mul(f, rows, m.hidden, m.heads*m.headDim).and(f, kv).and(finer(f), kv).with(withNorm)
}

func (m llama) out(f format, rows int) product {
	return mul(f, rows, m.heads*m.headDim, m.hidden).with(withResidual | inPlace)
}

func (m llama) gateUp(f format, rows int) product {
	return mul(f, rows, m.hidden, m.ffn).gated(f).with(withNorm)
}

func (m llama) down(f format, rows int) product {
	return mul(finer(f), rows, m.ffn, m.hidden).with(withResidual | inPlace)
}

func (m llama) logits(f format, rows int) product {
	return mul(finer(f), rows, m.hidden, m.vocab).with(withNorm)
}

func (m llama) attention(spans ...span) scene {
	return scene{heads: m.heads, kvHeads: m.kvHeads, dim: m.headDim, spans: spans, rope: interleaved, qkNorm: m.qkNorm}
}
