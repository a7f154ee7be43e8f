package openai

import (
	"fmt"

	"github.com/weft/weft/llm"
)

// An itemKind says how one kind of output item is spelt, in a response and in its events.
type itemKind struct {
	name, idPrefix string
	// An item but for a call has one part, in the list of that name. Events about the part give its index, which is 0.
	list, partType, partIndex string
	// The stems of the names of events: the part's are added and done, and the text's are delta and done.
	partEvents, textEvents string
	textMember             string // of the text's done event
}

var (
	messageItem = &itemKind{
		name: "message", idPrefix: "msg", list: "content", partType: "output_text", partIndex: "content_index",
		partEvents: "response.content_part", textEvents: "response.output_text", textMember: "text",
	}
	reasoningItem = &itemKind{
		name: "reasoning", idPrefix: "rs", list: "content", partType: "reasoning_text", partIndex: "content_index",
		partEvents: "response.content_part", textEvents: "response.reasoning_text", textMember: "text",
	}
	summaryItem = &itemKind{
		name: "reasoning", idPrefix: "rs", list: "summary", partType: "summary_text", partIndex: "summary_index",
		partEvents: "response.reasoning_summary_part", textEvents: "response.reasoning_summary_text", textMember: "text",
	}
	callItem = &itemKind{name: "function_call", idPrefix: "fc", textEvents: "response.function_call_arguments", textMember: "arguments"}
)

// The statuses of an item and of a response.
const (
	statusInProgress = "in_progress"
	statusCompleted  = "completed"
	statusIncomplete = "incomplete"
)

// An outputItem is a run of an answer that is all of one kind.
type outputItem struct {
	kind    *itemKind
	index   int
	status  string
	call    llm.ToolCallDelta // the first piece
	content transcript        // whose text is the item's text, thoughts or arguments
}

func (o *responsesOutput) itemID(item *outputItem) string {
	return fmt.Sprintf("%s_%s%d", item.kind.idPrefix, o.x.ID, item.index)
}

// itemObject gives an item that is in progress no part, since a later event adds it.
func (o *responsesOutput) itemObject(item *outputItem) object {
	members := object{"type": item.kind.name, "id": o.itemID(item), "status": item.status}
	switch item.kind {
	case callItem:
		members["call_id"], members["name"], members["arguments"] = item.call.ID, item.call.Name, item.content.Text()
		if names, ok := o.request.namespaced[item.call.Name]; ok {
			members["namespace"], members["name"] = names[0], names[1]
		}
		return members
	case messageItem:
		members["role"] = "assistant"
	default:
		members["summary"] = []any{}
		if o.request.seal && item.status != statusInProgress {
			members["encrypted_content"] = sealed(item.content.Text())
		}
	}
	members[item.kind.list] = []any{}
	if item.status != statusInProgress {
		members[item.kind.list] = []any{o.partObject(item)}
	}
	return members
}

func (o *responsesOutput) partObject(item *outputItem) object {
	part := object{"type": item.kind.partType, "text": item.content.Text()}
	if item.kind == messageItem {
		part["annotations"], part["logprobs"] = []any{}, o.scores(&item.content)
	}
	return part
}

func (o *responsesOutput) scores(t *transcript) any {
	return chatTokens(t.tokens(o.x.Model.Tokenizer()))
}

// open finishes the last item, and starts another.
func (o *responsesOutput) open(kind *itemKind, call llm.ToolCallDelta) {
	o.close(statusCompleted)
	item := &outputItem{kind: kind, index: len(o.items), status: statusInProgress, call: call}
	o.items, o.current = append(o.items, item), item
	o.hold(bytesPerItem + int64(len(call.ID)+len(call.Name)))
	o.send("response.output_item.added", object{"output_index": item.index, "item": o.itemObject(item)})
	if kind != callItem {
		o.sendAbout(item, kind.partEvents+".added", object{"part": o.partObject(item)})
	}
}

// write adds to the current item. A message also gets the tokens that no item has claimed.
func (o *responsesOutput) write(text string) {
	item, event := o.current, object{"delta": text}
	o.hold(item.content.add(llm.Chunk{Text: text}))
	if item.kind == messageItem {
		for token := range o.unclaimed.tokens(nil) {
			o.hold(item.content.add(llm.Chunk{Tokens: []llm.Token{token}}))
		}
		event["logprobs"] = o.scores(&o.unclaimed)
	}
	o.sendAbout(item, item.kind.textEvents+".delta", event)
	o.hold(-o.unclaimed.bytes)
	o.unclaimed = transcript{}
}

// close finishes the current item, if there is one.
func (o *responsesOutput) close(status string) {
	item := o.current
	if item == nil {
		return
	}
	item.status, o.current = status, nil
	done := object{item.kind.textMember: item.content.Text()}
	whole := o.itemObject(item)
	switch item.kind {
	case messageItem:
		done["logprobs"] = o.scores(&item.content)
	case callItem:
		done["name"] = whole["name"]
	}
	o.sendAbout(item, item.kind.textEvents+".done", done)
	if item.kind != callItem {
		o.sendAbout(item, item.kind.partEvents+".done", object{"part": o.partObject(item)})
	}
	o.send("response.output_item.done", object{"output_index": item.index, "item": whole})
}

// sendAbout sends an event about what is inside an item.
func (o *responsesOutput) sendAbout(item *outputItem, name string, event object) {
	event["item_id"], event["output_index"] = o.itemID(item), item.index
	if item.kind != callItem {
		event[item.kind.partIndex] = 0
	}
	o.send(name, event)
}
