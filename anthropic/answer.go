package anthropic

import (
	"net/http"
	"slices"
	"strings"

	"github.com/weft/weft/internal/httpapi"
	"github.com/weft/weft/llm"
)

// piecesPerPing is how many of the model's pieces a stream may hold back in silence, as it does within a long argument.
const piecesPerPing = 32

// An answer sorts the model's pieces into content blocks. It builds the same message whether it streams or not, and a
// stream is told of each step:
//
//	message_start
//	content_block_start, content_block_delta ..., content_block_stop     for each block
//	message_delta, message_stop
type answer struct {
	x         *httpapi.Exchange
	stream    bool
	thoughts  display
	maxTokens int

	blocks []*block
	open   *block // the last of them, until it is closed
	calls  int
	// Text waits here while it is only white space, which is no block beside a call. Text and thoughts also wait once
	// calls have begun, since blocks cannot overlap.
	heldText, heldThought []byte

	silent int   // pieces since the last event
	err    error // of the first event that could not be sent
}

// take adds a piece, and ends the response with the last.
func (a *answer) take(piece llm.Piece) error {
	if err := a.x.Hold(size(piece.Chunk)); err != nil {
		return err
	}
	if a.stream && !a.x.Streaming() {
		soFar := llm.Usage{PromptTokens: piece.PromptTokens, CachedTokens: piece.CachedTokens}
		a.send("message_start", object{"message": a.message(soFar, nil)})
	}
	a.addThought(piece.Reasoning)
	a.addText(piece.Text)
	for _, delta := range piece.ToolCalls {
		a.addToCall(delta)
	}
	if piece.Result != nil {
		return a.finish(piece.Result)
	}
	if a.silent++; a.silent > piecesPerPing {
		a.send("ping", object{})
	}
	return a.err
}

// size is the memory that keeping a chunk takes.
func size(chunk llm.Chunk) int64 {
	bytes := len(chunk.Text) + len(chunk.Reasoning)
	for _, delta := range chunk.ToolCalls {
		bytes += len(delta.ID) + len(delta.Name) + len(delta.Arguments)
	}
	return int64(bytes)
}

func (a *answer) addThought(thought string) {
	if a.thoughts != noThoughts {
		a.heldThought = append(a.heldThought, thought...)
	}
	if a.calls == 0 {
		a.releaseThought()
	}
}

func (a *answer) releaseThought() {
	if len(a.heldThought) == 0 {
		return
	}
	if a.enter(thinkingBlock); a.thoughts == packedThoughts {
		a.open.packed = append(a.open.packed, a.heldThought...)
	} else {
		a.write(string(a.heldThought))
	}
	a.heldThought = nil
}

func (a *answer) addText(text string) {
	a.heldText = append(a.heldText, text...)
	if a.calls == 0 && (a.isIn(textBlock) || strings.TrimSpace(text) != "") {
		a.releaseText()
	}
}

func (a *answer) releaseText() {
	if len(a.heldText) > 0 {
		a.enter(textBlock)
		a.write(string(a.heldText))
		a.heldText = nil
	}
}

func (a *answer) addToCall(delta llm.ToolCallDelta) {
	if isNew := delta.Index >= a.calls || a.calls == 0; isNew {
		a.calls++
		a.begin(&block{kind: toolUseBlock, id: delta.ID, name: delta.Name})
	}
	a.write(a.open.input.add(delta.Arguments))
}

func (a *answer) isIn(kind blockType) bool { return a.open != nil && a.open.kind == kind }

func (a *answer) enter(kind blockType) {
	if !a.isIn(kind) {
		a.begin(&block{kind: kind})
	}
}

func (a *answer) begin(b *block) {
	a.closeBlock()
	a.blocks, a.open = append(a.blocks, b), b
	a.sendOfBlock("content_block_start", object{"content_block": b.object()})
}

// write adds to the open block.
func (a *answer) write(text string) {
	if b := a.open; text != "" {
		b.content = append(b.content, text...)
		a.sendOfBlock("content_block_delta", object{"delta": object{"type": b.kind.delta, b.kind.member: text}})
	}
}

func (a *answer) closeBlock() {
	if a.open == nil {
		return
	}
	switch b := a.open; b.kind {
	case thinkingBlock:
		b.signature = sign(b.packed)
		a.sendOfBlock("content_block_delta", object{"delta": object{"type": "signature_delta", "signature": b.signature}})
	case toolUseBlock:
		a.write(b.input.closing())
	}
	a.sendOfBlock("content_block_stop", object{})
	a.open = nil
}

func (a *answer) sendOfBlock(event string, data object) {
	data["index"] = len(a.blocks) - 1
	a.send(event, data)
}

// send does nothing unless the answer is streamed.
func (a *answer) send(event string, data object) {
	if a.stream && a.err == nil {
		data["type"] = event
		a.err, a.silent = a.x.SendEvent(event, data), 0
	}
}

func (a *answer) finish(result *llm.Result) error {
	a.releaseThought()
	if a.calls == 0 || strings.TrimSpace(string(a.heldText)) != "" {
		a.releaseText()
	}
	a.closeBlock()
	ending := a.ending(result)
	if !a.stream {
		return a.x.SendJSON(http.StatusOK, a.message(result.Usage, ending))
	}
	a.send("message_delta", object{"delta": ending, "usage": usage(result.Usage)})
	a.send("message_stop", object{})
	return a.err
}

// ending says why the answer stopped.
func (a *answer) ending(result *llm.Result) object {
	used := result.Usage
	reason := "end_turn"
	switch {
	case result.FinishReason == llm.FinishToolCalls && slices.ContainsFunc(a.blocks, func(b *block) bool { return b.input.lostAny() }):
		reason = "schema_enforcement_failed" // which tells the client not to run the calls
	case result.FinishReason == llm.FinishToolCalls:
		reason = "tool_use"
	case result.StopString != "":
		return object{"stop_reason": "stop_sequence", "stop_sequence": result.StopString}
	case result.FinishReason != llm.FinishLength:
	case used.CompletionTokens < a.maxTokens && used.PromptTokens+used.CompletionTokens >= a.x.Model.Info().Context:
		reason = "model_context_window_exceeded"
	default:
		reason = "max_tokens"
	}
	return object{"stop_reason": reason, "stop_sequence": nil}
}

// message is the answer as it stands. It has no ending yet at the start of a stream.
func (a *answer) message(used llm.Usage, ending object) object {
	content := make([]any, len(a.blocks))
	for i, b := range a.blocks {
		content[i] = b.object()
	}
	return object{
		"type": "message", "id": "msg_" + a.x.ID, "role": "assistant", "model": a.x.Name, "content": content,
		"stop_reason": ending["stop_reason"], "stop_sequence": ending["stop_sequence"], "usage": usage(used),
	}
}

// usage counts as Anthropic does: the three kinds of input add up to the prompt.
func usage(u llm.Usage) object {
	return object{
		"input_tokens":                u.PromptTokens - u.CachedTokens,
		"cache_read_input_tokens":     u.CachedTokens,
		"cache_creation_input_tokens": 0,
		"output_tokens":               u.CompletionTokens,
		"output_tokens_details":       object{"thinking_tokens": u.ReasoningTokens},
	}
}
