package openai

import (
	"iter"

	"github.com/weft/weft/internal/httpapi"
	"github.com/weft/weft/llm"
)

// chatStyle is how a request wants the assistant's message spelt.
type chatStyle struct {
	reasoningKeys []string // each of which carries the thoughts
	legacyCalls   bool     // the one call is a function_call
}

// chatDialect streams in OpenAI's order: the role alone, the reasoning, the text, the calls, then the finish reason alone.
// A chunk holds one kind of thing, since the official clients take a change of kind for the end of the last.
type chatDialect struct {
	chatStyle
	logprobs, hasTools bool
	idle               map[int]object // for each choice, a delta of its latest kind that adds nothing
}

func (d *chatDialect) whole(p portion) object {
	message := d.thoughts(p.reasoning)
	message["role"], message["content"], message["refusal"] = "assistant", p.text, nil
	if len(p.calls) > 0 && p.text == "" {
		message["content"] = nil
	}
	var calls []any
	for _, call := range p.calls {
		function := object{"name": call.Name, "arguments": call.Arguments}
		if d.legacyCalls {
			message["function_call"] = function
			break
		}
		calls = append(calls, object{"id": call.ID, "type": "function", "function": function})
		message["tool_calls"] = calls
	}
	return object{"index": p.choice, "message": message, "logprobs": d.scores(p.tokens), "finish_reason": d.finishReason(p.finish)}
}

// thoughts returns the members that carry some reasoning, if there is any to show.
func (s chatStyle) thoughts(reasoning string) object {
	members := object{}
	if reasoning != "" {
		for _, key := range s.reasoningKeys {
			members[key] = reasoning
		}
	}
	return members
}

func (s chatStyle) finishReason(reason any) any {
	if s.legacyCalls && reason == llm.FinishToolCalls {
		return "function_call"
	}
	return reason
}

func chatChunk(choice int, delta object, finish any) object {
	return object{"index": choice, "delta": delta, "logprobs": nil, "finish_reason": finish}
}

func (d *chatDialect) opening(choice int) object {
	if d.hasTools { // the content stays null if only calls follow
		d.idle[choice] = object{}
		return chatChunk(choice, object{"role": "assistant", "content": nil}, nil)
	}
	d.idle[choice] = object{"content": ""}
	return chatChunk(choice, object{"role": "assistant", "content": ""}, nil)
}

func (d *chatDialect) chunks(p portion) (chunks []object) {
	send := func(delta object) { chunks = append(chunks, chatChunk(p.choice, delta, nil)) }
	if thoughts := d.thoughts(p.reasoning); len(thoughts) > 0 {
		send(thoughts)
	}
	if p.text != "" {
		send(object{"content": p.text})
		d.idle[p.choice] = object{"content": ""}
	}
	for _, piece := range p.callPieces {
		send(d.callDelta(piece))
		d.idle[p.choice] = d.callDelta(llm.ToolCallDelta{Index: piece.Index})
	}
	if d.logprobs && p.hasTokens {
		if chunks == nil {
			send(d.idle[p.choice])
		}
		chunks[0]["logprobs"] = d.scores(p.tokens)
	}
	if p.finish != nil {
		chunks = append(chunks, chatChunk(p.choice, object{}, d.finishReason(p.finish)))
	}
	return chunks
}

// callDelta gives the id and the name once, since clients join every string that they are sent.
func (s chatStyle) callDelta(piece llm.ToolCallDelta) object {
	function := object{"arguments": piece.Arguments}
	call := object{"index": piece.Index, "function": function}
	if piece.Name != "" {
		call["id"], call["type"], function["name"] = piece.ID, "function", piece.Name
	}
	if s.legacyCalls {
		return object{"function_call": function}
	}
	return object{"tool_calls": []any{call}}
}

type chatToken struct {
	Bytes   []int       `json:"bytes"`
	Logprob float64     `json:"logprob"`
	Token   string      `json:"token"`
	Top     []chatToken `json:"top_logprobs,omitzero"`
}

func newChatToken(token llm.Token) chatToken {
	return chatToken{Bytes: byteValues(token.Text), Logprob: logprob(token), Token: tokenText(token)}
}

func (d *chatDialect) scores(tokens iter.Seq[llm.Token]) any {
	if !d.logprobs {
		return nil
	}
	return object{"content": chatTokens(tokens), "refusal": nil}
}

func chatTokens(tokens iter.Seq[llm.Token]) httpapi.List {
	return httpapi.ListOf(tokens, func(token llm.Token) any {
		entry := newChatToken(token)
		entry.Top = make([]chatToken, len(token.Top))
		for i, alternative := range token.Top {
			entry.Top[i] = newChatToken(alternative)
		}
		return entry
	})
}
