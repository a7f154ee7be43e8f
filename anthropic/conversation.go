package anthropic

import (
	"iter"
	"strings"

	"github.com/weft/weft/internal/httpapi"
	"github.com/weft/weft/llm"
)

// billingPrefix starts a system block that Claude Code sends for Anthropic's accounts. It changes with every request, so
// in the prompt it would keep all that follows it out of the prefix cache.
const billingPrefix = "x-anthropic-billing-header:"

// A conversation gathers messages into turns. Consecutive messages of one role are one turn.
type conversation struct {
	messages []llm.Message // of the turns that have ended
	parts    int           // messages and tool results so far
	hasUser  bool

	// The turn that is open.
	role           string
	text, thoughts paragraphs
	calls          []llm.ToolCall
	results        []llm.Message
}

// paragraphs are texts that are joined by blank lines.
type paragraphs []string

func (p *paragraphs) add(text string) {
	if text != "" {
		*p = append(*p, text)
	}
}

func (p paragraphs) String() string { return strings.Join(p, "\n\n") }

// parseConversation takes system and messages, and reports whether the last is the start of the answer.
func parseConversation(f fields) (messages []llm.Message, continued bool) {
	c := conversation{role: "system"}
	for _, text := range texts(f, "system") {
		if !strings.HasPrefix(text, billingPrefix) {
			c.text.add(text)
		}
	}
	f.Need("messages")
	for _, message := range f.Objects("messages", httpapi.MaxMessages+1) {
		c.count(f)
		c.parseMessage(f, message)
	}
	if !c.hasUser {
		f.Reject("invalid_value", "messages", "must hold at least one message of the user")
	}
	if len(c.calls) > 0 {
		f.Reject("invalid_value", "messages", "ends with a tool_use, which needs a tool_result in a next message")
	}
	if c.role == "assistant" && len(c.text) == 0 { // there is nothing to continue
		return c.messages, false
	}
	continued = c.role == "assistant"
	c.endTurn()
	return c.messages, continued
}

// count bounds the messages that the model is given, since each takes far more memory than its JSON.
func (c *conversation) count(request fields) {
	if c.parts++; c.parts > httpapi.MaxMessages {
		request.Reject("context_length_exceeded", "messages", "has more than %d messages and tool results, so the prompt is too long",
			httpapi.MaxMessages)
	}
}

func (c *conversation) parseMessage(request, f fields) {
	f.Need("role")
	f.Need("content")
	role := f.OneOf("role", "user", "assistant", "system")
	// Few chat templates take a system message after the first turn. Moving it to the top would change the prompt's start,
	// and so lose the prefix cache.
	if role == "system" && c.role != "system" {
		role = "user"
	}
	if role != c.role {
		c.endTurn()
		c.role = role
	}
	switch role {
	case "system":
		for _, text := range texts(f, "content") {
			c.text.add(text)
		}
	case "user":
		c.hasUser = true
		c.parseUser(request, f)
	case "assistant":
		c.parseAssistant(f)
	}
	f.Lack("clear_at", `"never"`)
	f.Done()
}

// endTurn puts a turn's results before its text, since they must follow their calls.
func (c *conversation) endTurn() {
	c.messages = append(c.messages, c.results...)
	if mayBeEmpty := c.role != "system" && len(c.results) == 0; mayBeEmpty || len(c.text) > 0 {
		c.messages = append(c.messages, llm.Message{
			Role: c.role, Content: c.text.String(), Reasoning: c.thoughts.String(), ToolCalls: llm.NewToolCalls(c.calls...),
		})
	}
	c.text, c.thoughts, c.calls, c.results = nil, nil, nil, nil
}

func (c *conversation) parseUser(request, f fields) {
	c.text.add(plain(f, "content"))
	for kind, block := range blocks(f, "content") {
		switch kind {
		case "text":
			c.text.add(textOf(block))
		case "tool_result":
			c.count(request)
			c.results = append(c.results, parseResult(block))
		default:
			unsupportedType(block, kind, "text and tool_result")
		}
	}
}

// parseAssistant joins text blocks with nothing between them, since they are parts of what a model wrote.
func (c *conversation) parseAssistant(f fields) {
	var text strings.Builder
	text.WriteString(plain(f, "content"))
	for kind, block := range blocks(f, "content") {
		switch kind {
		case "text":
			text.WriteString(textOf(block))
		case "thinking":
			c.thoughts.add(thoughtOf(block.Text("thinking"), block.Text("signature")))
		case "redacted_thinking":
			block.Skip("data") // only Anthropic can read it
		case "tool_use":
			if c.calls = append(c.calls, parseCall(block)); len(c.calls) > httpapi.MaxTools {
				f.Reject("invalid_value", "content", "brings its turn to more than %d calls", httpapi.MaxTools)
			}
		default:
			unsupportedType(block, kind, "text, thinking, redacted_thinking and tool_use")
		}
	}
	c.text.add(text.String())
}

func parseCall(f fields) llm.ToolCall {
	f.Need("id")
	f.Need("name")
	f.Need("input")
	call := llm.ToolCall{ID: f.Text("id"), Name: f.Text("name"), Arguments: string(f.Raw("input"))}
	if !strings.HasPrefix(call.Arguments, "{") {
		f.Reject("invalid_type", "input", "must be an object")
	}
	f.CountCall("input", call.Arguments)
	f.Skip("caller")
	return call
}

// parseResult marks a failure in the text, since chat templates have no other place for it.
func parseResult(f fields) llm.Message {
	f.Need("tool_use_id")
	var text paragraphs
	text.add(plain(f, "content"))
	for kind, block := range blocks(f, "content") {
		switch kind {
		case "text":
			text.add(textOf(block))
		case "tool_reference": // a search for tools found it; the model has been shown them all
			text.add(block.Text("tool_name"))
		default:
			unsupportedType(block, kind, "text")
		}
	}
	result := llm.Message{Role: "tool", ToolCallID: f.Text("tool_use_id"), Content: text.String()}
	if isError, status := f.Flag("is_error"), f.OneOf("status", "completed", "failed"); isError || status == "failed" {
		result.Content = "Error: " + result.Content
	}
	return result
}

// plain takes content that is a string, and leaves a list for blocks.
func plain(f fields, name string) (text string) {
	if !f.Starts(name, '[') {
		f.Take(name, "a string or a list of content blocks", &text)
	}
	return text
}

// blocks yields each block of a list with its type, and then deals with the members that the loop has left in it.
func blocks(f fields, name string) iter.Seq2[string, fields] {
	return func(yield func(string, fields) bool) {
		for _, block := range f.Objects(name, httpapi.MaxParts) {
			block.Need("type")
			if !yield(block.Text("type"), block) {
				return
			}
			block.Skip("cache_control")
			block.Done()
		}
	}
}

// texts returns content that is a string or text blocks.
func texts(f fields, name string) []string {
	all := []string{plain(f, name)}
	for kind, block := range blocks(f, name) {
		if kind != "text" {
			unsupportedType(block, kind, "text")
		}
		all = append(all, textOf(block))
	}
	return all
}

func textOf(block fields) string {
	block.Need("text")
	block.Skip("citations", "parsed_output") // clients send an answer back with what they have added to it
	return block.Text("text")
}
