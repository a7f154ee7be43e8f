package openai

import (
	"iter"
	"net/http"

	"github.com/weft/weft/internal/httpapi"
	"github.com/weft/weft/llm"
	"github.com/weft/weft/tokenizer"
)

// An answer that is not streamed is held until it is whole, and so are the log-probabilities of an echoed prompt. These
// are the bytes that they take.
const (
	textPerToken  = 8 // twice the usual
	bytesPerScore = 12
)

// A transcript is an answer and its log-probabilities, in a fifth of the memory that llm.Tokens would take.
type transcript struct {
	httpapi.Answer
	ids      []int32 // each token, and then its alternatives
	logprobs []float64
	tops     []uint8 // how many alternatives each token has
	bytes    int64   // that all of it takes
}

// add takes a chunk, and returns the bytes that it adds.
func (t *transcript) add(chunk llm.Chunk) int64 {
	bytes := t.Add(chunk)
	for _, token := range chunk.Tokens {
		t.addScore(token)
		t.tops = append(t.tops, uint8(len(token.Top)))
		for _, alternative := range token.Top {
			t.addScore(alternative)
		}
		bytes += int64(1 + bytesPerScore*(1+len(token.Top)))
	}
	t.bytes += bytes
	return bytes
}

func (t *transcript) addScore(token llm.Token) {
	t.ids = append(t.ids, token.ID)
	t.logprobs = append(t.logprobs, token.Logprob)
}

// tokens yields those that add was given. Each Top is valid until the next token.
func (t *transcript) tokens(vocabulary *tokenizer.Tokenizer) iter.Seq[llm.Token] {
	return func(yield func(llm.Token) bool) {
		at := -1
		next := func() llm.Token {
			at++
			token := llm.Token{ID: t.ids[at], Logprob: t.logprobs[at]}
			if vocabulary != nil {
				token.Text = string(vocabulary.Bytes(token.ID))
			}
			return token
		}
		var top []llm.Token
		for _, alternatives := range t.tops {
			token := next()
			top = top[:0]
			for range alternatives {
				top = append(top, next())
			}
			if token.Top = top; !yield(token) {
				return
			}
		}
	}
}

// fitTranscripts refuses a request whose transcripts could pass httpapi.MaxHeldBytes. If it has no max_tokens, it is given one.
func (r *request) fitTranscripts(context int) error {
	o, room := &r.Options, httpapi.MaxHeldBytes
	scoresPerToken := 0
	if o.Logprobs {
		scoresPerToken = 1 + o.TopLogprobs
	}
	if r.PromptLogprobs {
		for _, prompt := range r.Prompts {
			room -= min(len(prompt.Tokens)+len(prompt.Text), context) * scoresPerToken * bytesPerScore
		}
	}
	mostTokens := room / r.answers() / (textPerToken + scoresPerToken*bytesPerScore)
	switch {
	case mostTokens < 1:
		return httpapi.Refusal(http.StatusBadRequest, "answer_too_large", "prompt",
			"the log-probabilities of 'prompt' could take more than %d MiB: send fewer prompts, or ask for fewer alternatives", httpapi.MaxHeldBytes>>20)
	case r.stream || r.NoAnswer || mostTokens >= context:
	case o.MaxTokens == 0:
		o.MaxTokens = mostTokens
	case o.MaxTokens > mostTokens:
		return httpapi.Refusal(http.StatusBadRequest, "answer_too_large", "max_tokens",
			"with this many choices and log-probabilities, 'max_tokens' may be at most %d unless the answer is streamed", mostTokens)
	}
	return nil
}
