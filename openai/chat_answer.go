package openai

import (
	"iter"

	"github.com/weft/weft/internal/httpapi"
	"github.com/weft/weft/llm"
)

// chatDialect streams in OpenAI's order: the role alone, the text, then the finish reason alone.
type chatDialect struct{ logprobs bool }

func (d chatDialect) whole(p portion) object {
	return object{
		"index":         p.choice,
		"message":       object{"role": "assistant", "content": p.text, "refusal": nil},
		"logprobs":      d.scores(p.tokens),
		"finish_reason": p.finish,
	}
}

func chatChunk(choice int, delta object, logprobs, finish any) object {
	return object{"index": choice, "delta": delta, "logprobs": logprobs, "finish_reason": finish}
}

func (chatDialect) opening(choice int) object {
	return chatChunk(choice, object{"role": "assistant", "content": ""}, nil, nil)
}

func (d chatDialect) chunks(p portion) (chunks []object) {
	if p.text != "" || d.logprobs && p.hasTokens {
		chunks = append(chunks, chatChunk(p.choice, object{"content": p.text}, d.scores(p.tokens), nil))
	}
	if p.finish != nil {
		chunks = append(chunks, chatChunk(p.choice, object{}, nil, p.finish))
	}
	return chunks
}

type chatToken struct {
	Bytes   []int       `json:"bytes"` // a []byte would be written in base64
	Logprob float64     `json:"logprob"`
	Token   string      `json:"token"`
	Top     []chatToken `json:"top_logprobs,omitzero"`
}

func newChatToken(token llm.Token) chatToken {
	bytes := make([]int, len(token.Text))
	for i := range bytes {
		bytes[i] = int(token.Text[i])
	}
	return chatToken{Bytes: bytes, Logprob: logprob(token), Token: tokenText(token)}
}

func (d chatDialect) scores(tokens iter.Seq[llm.Token]) any {
	if !d.logprobs {
		return nil
	}
	content := httpapi.ListOf(tokens, func(token llm.Token) any {
		entry := newChatToken(token)
		entry.Top = make([]chatToken, len(token.Top))
		for i, alternative := range token.Top {
			entry.Top[i] = newChatToken(alternative)
		}
		return entry
	})
	return object{"content": content, "refusal": nil}
}
