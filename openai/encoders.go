package openai

import (
	"encoding/json"
	"math"
)

// maxTexts bounds the inputs, or the documents, of a request. It is OpenAI's limit.
const maxTexts = 2048

// lackingInEncoders lists what vLLM's clients can ask of either an embedder or a reranker.
var lackingInEncoders = []lack{
	{"add_special_tokens", []string{`true`}},
	{"truncation_side", []string{`"right"`}},
	{"use_activation", []string{`true`}},
	{"activation", []string{`true`}},
}

// parseEncoding reads the members that embeddings and reranking share. It returns whether a long text may be cut, and to
// how many tokens: 0 stands for the model's limit.
func parseEncoding(f fields) (truncate bool, maxTokens int) {
	if f.Starts("truncate", '"') { // as Cohere and NVIDIA spell it
		truncate = f.OneOf("truncate", "END", "NONE") == "END"
	} else {
		truncate = f.Flag("truncate")
	}
	const name, absent, modelsLimit = "truncate_prompt_tokens", math.MinInt32, -1
	switch n := f.Integer(name, absent, modelsLimit, math.MaxInt32); n {
	case absent:
	case 0:
		f.Reject("invalid_value", name, "must be above 0, or -1 for the model's limit")
	default:
		truncate, maxTokens = true, max(n, 0)
	}
	refuseLacking(f, lackingInEncoders)
	f.Skip("user", "priority", "request_id", "cache_salt", "keep_alive") // for another server's bookkeeping
	return truncate, maxTokens
}

// parseString does not read null as an empty text, unlike encoding/json.
func parseString(raw []byte) (text string, ok bool) {
	ok = raw[0] == '"' && json.Unmarshal(raw, &text) == nil
	return text, ok
}

func encoderUsage(tokens int) object { return object{"prompt_tokens": tokens, "total_tokens": tokens} }
