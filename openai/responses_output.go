package openai

import (
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/weft/weft/internal/httpapi"
	"github.com/weft/weft/llm"
)

// bytesPerItem is what an outputItem takes beside its text.
const bytesPerItem = 256

// A responsesOutput turns an answer's chunks into items and, if it is streamed, events. Streamed or not it holds the items,
// since the last event is the whole response.
type responsesOutput struct {
	x       *httpapi.Exchange
	request *responsesRequest

	begun     bool
	items     []*outputItem
	current   *outputItem // the last of them, while it is in progress
	unclaimed transcript  // scored tokens whose text has not come yet
	events    int
	err       error // the first failure to hold or to send, after which neither is tried
}

func newResponsesOutput(x *httpapi.Exchange, request *responsesRequest) *responsesOutput {
	o := &responsesOutput{x: x, request: request}
	x.FailStream = o.fail
	return o
}

func (o *responsesOutput) hold(bytes int64) {
	if o.err == nil && bytes != 0 {
		o.err = o.x.Hold(bytes)
	}
}

func (o *responsesOutput) send(name string, event object) {
	if o.err == nil && o.request.streamed {
		event["type"], event["sequence_number"] = name, o.events
		o.events++
		o.err = o.x.SendEvent(name, event)
	}
}

// take adds a chunk and, after the last, sends the response.
func (o *responsesOutput) take(chunk llm.Chunk) error {
	if !o.begun {
		o.begun = true
		o.send("response.created", object{"response": o.response(statusInProgress)})
		o.send("response.in_progress", object{"response": o.response(statusInProgress)})
	}
	if o.request.Options.Logprobs {
		o.hold(o.unclaimed.add(llm.Chunk{Tokens: chunk.Tokens}))
	}
	pieces := chunk.ToolCalls
	for ; len(pieces) > 0 && pieces[0].Name == ""; pieces = pieces[1:] { // the rest of a call comes before any text
		o.extend(callItem, pieces[0].Arguments)
	}
	if o.request.summarize {
		o.extend(summaryItem, chunk.Reasoning)
	} else {
		o.extend(reasoningItem, chunk.Reasoning)
	}
	o.extend(messageItem, chunk.Text)
	for _, piece := range pieces {
		if piece.Name != "" {
			o.open(callItem, piece)
		}
		o.extend(callItem, piece.Arguments)
	}
	if chunk.Result != nil {
		o.finish(chunk.Result)
	}
	return o.err
}

func (o *responsesOutput) isIn(kind *itemKind) bool {
	return o.current != nil && o.current.kind == kind
}

// extend adds any text to an item of that kind.
func (o *responsesOutput) extend(kind *itemKind, text string) {
	if text == "" {
		return
	}
	if !o.isIn(kind) {
		o.open(kind, llm.ToolCallDelta{})
	}
	o.write(text)
}

func (o *responsesOutput) finish(result *llm.Result) {
	status := statusCompleted
	if result.FinishReason == llm.FinishLength {
		status = statusIncomplete
	}
	isAnswer := func(item *outputItem) bool { return item.kind == messageItem || item.kind == callItem }
	if status == statusCompleted && !slices.ContainsFunc(o.items, isAnswer) {
		o.open(messageItem, llm.ToolCallDelta{}) // an agent that finds neither asks again
	}
	if o.isIn(messageItem) && o.unclaimed.bytes > 0 {
		o.write("")
	}
	o.close(status)

	response, u := o.response(status), result.Usage
	response["usage"] = object{
		"input_tokens": u.PromptTokens, "output_tokens": u.CompletionTokens, "total_tokens": u.PromptTokens + u.CompletionTokens,
		"input_tokens_details":  object{"cached_tokens": u.CachedTokens, "cache_write_tokens": 0},
		"output_tokens_details": object{"reasoning_tokens": u.ReasoningTokens},
	}
	if status == statusCompleted {
		response["completed_at"] = time.Now().Unix()
	} else {
		response["incomplete_details"] = object{"reason": "max_output_tokens"}
	}
	if o.request.streamed {
		o.send("response."+status, object{"response": response})
	} else if o.err == nil {
		o.err = o.x.SendJSON(http.StatusOK, response)
	}
}

// fail ends a stream in both of OpenAI's ways. The official clients raise the first event, and Codex reads only the second.
func (o *responsesOutput) fail(e *httpapi.Error) error {
	o.err = nil
	event := errorBody(e)
	event["code"], event["message"], event["param"] = e.Code, e.Message, orNull(e.Param)
	o.send("error", event)

	if o.current != nil {
		o.current.status = statusIncomplete
	}
	response := o.response("failed")
	response["error"] = object{"code": "server_error", "message": e.Message} // clients know only a few codes here
	o.send("response.failed", object{"response": response})
	return o.err
}

// response returns the response as it stands, with null for all that is only known at the end.
func (o *responsesOutput) response(status string) object {
	response := object{
		"id": "resp_" + o.x.ID, "object": "response", "created_at": o.x.Started.Unix(), "model": o.x.Name, "status": status,
		"output":       httpapi.ListOf(slices.Values(o.items), func(item *outputItem) any { return o.itemObject(item) }),
		"completed_at": nil, "error": nil, "incomplete_details": nil, "usage": nil,
		"store": false, "background": false, "service_tier": "default",
		"previous_response_id": nil, "max_tool_calls": nil, "prompt_cache_key": nil, "safety_identifier": nil,
	}
	maps.Copy(response, o.request.settings)
	return response
}
