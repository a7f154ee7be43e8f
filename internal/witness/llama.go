package witness

// llama is the shape of a model.
type llama struct {
	name                                        string
	hidden, ffn, heads, kvHeads, headDim, vocab int
}

var (
	llama8B = llama{"8B", 4096, 14336, 32, 8, 128, 128256}
	llama1B = llama{"1B", 2048, 8192, 32, 8, 64, 128256}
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
	return scene{heads: m.heads, kvHeads: m.kvHeads, dim: m.headDim, spans: spans, rope: interleaved}
}
