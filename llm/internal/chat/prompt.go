package chat

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/weft/weft/llm/internal/chat/jinja"
)

// A Tool is a function that the model may call.
type Tool struct {
	Name, Description string
	Parameters        json.RawMessage // a JSON Schema; empty if there are none
	Strict            bool
}

// A Call is one use of a tool. Its arguments are a JSON object.
type Call struct{ ID, Name, Arguments string }

// Thinking says whether a model that can reason does so.
type Thinking int

// The settings of Thinking.
const (
	ThinkAsTrained Thinking = iota
	ThinkOn
	ThinkOff
)

// A Prompt is a rendered conversation. It knows the form that the answer takes, and where in that form the answer starts:
// in a thought that the template opened, say. It is safe for concurrent use.
type Prompt struct {
	Text string
	IDs  []int32

	vocabulary *vocabulary
	tools      []Tool
	calls      *callFormat    // nil without tools
	thought    *thoughtFormat // nil if the answer can hold none

	start     place
	continues bool
	started   string // the text of the message that is continued, without its thought
	noThought bool   // the prompt tells the model not to reason, or has ended its thought
	cutShort  bool   // reasoning is off, and the prompt has no way to say so
}

// Prompt renders and encodes a conversation.
func (t *Template) Prompt(messages []Message, opts Options) (*Prompt, error) {
	if len(messages) == 0 {
		return nil, fmt.Errorf("%w: it has no messages", ErrRejected)
	}
	if _, ok := opts.Vars["messages"]; ok {
		return nil, fmt.Errorf(`%w: "messages" cannot be set as a variable`, ErrRejected)
	}
	if err := checkTools(opts.Tools); err != nil {
		return nil, err
	}
	if t.forTools != nil && len(opts.Tools) > 0 {
		second, err := t.forTools()
		if err != nil {
			return nil, fmt.Errorf("tool_use: %w", err)
		}
		return second.Prompt(messages, opts)
	}

	p := &Prompt{vocabulary: t.vocabulary, tools: opts.Tools, thought: t.thought, continues: opts.Continue}
	if len(opts.Tools) > 0 {
		p.calls = t.toolStyle().format
	}
	write := t.openTurn
	if opts.Continue {
		write = t.continueTurn
	}
	text, err := write(p, messages, opts)
	if err != nil {
		return nil, err
	}
	p.Text = text.String()
	if p.thought != nil && p.start != inThought && !p.canHoldThought() {
		p.thought = nil
	}
	if t.thought == nil && p.start == atOpening {
		// Phi-4-mini-reasoning gives no sign of its tags. They are read if they come, but no guide makes room for them.
		p.thought, p.noThought = thinkTags, true
	}
	if p.start == inText && p.started == "" && !p.headed() {
		p.start = atOpening // an empty message may yet be calls
	}
	if p.IDs, err = t.encode(text, opts.Limit); err != nil {
		return nil, err
	}
	return p, nil
}

func (p *Prompt) canHoldThought() bool {
	switch {
	case p.thought == graniteThought && !strings.Contains(p.Text, graniteAsks):
		return false
	case p.thought.headed && p.calls != nil && p.calls != harmonyFormat:
		return false // the template is not the model's own
	}
	return p.thought.anywhere || p.start != inText
}

// render runs the template on a conversation.
func (t *Template) render(messages []Message, opts Options) (jinja.Text, error) {
	vars := map[string]any{}
	if opts.Thinking != ThinkAsTrained || opts.Effort != "" {
		vars = thinkingVars(opts.Thinking != ThinkOff)
	}
	if opts.Effort != "" {
		vars["reasoning_effort"] = opts.Effort
	}
	maps.Copy(vars, opts.Vars)
	if opts.Now.IsZero() {
		opts.Now = time.Now()
	}
	if !usesTools(messages, opts.Tools) {
		turns := jinja.List{Len: len(messages), Item: func(i int) any { return t.fields(t.newTurn(messages[i]), nil) }}
		return t.run(turns, vars, opts.Now)
	}
	exchanges, err := pairResults(messages)
	if err != nil {
		return jinja.Text{}, err
	}
	return t.renderTools(t.toolStyle(), exchanges, opts.Tools, vars, opts.Now)
}

func thinkingVars(on bool) map[string]any {
	return map[string]any{"enable_thinking": on, "thinking": on}
}

// openTurn writes a prompt that ends where the assistant's next turn begins.
func (t *Template) openTurn(p *Prompt, messages []Message, opts Options) (jinja.Text, error) {
	text, err := t.render(messages, opts)
	f := t.thought
	if err != nil || f == nil {
		return text, err
	}
	if f == gemmaThought && messages[len(messages)-1].Role == "tool" && opts.Vars["add_generation_prompt"] == nil {
		text = reopenGemmaTurn(text)
	}
	switch {
	case endsWith(text, f.opening()):
		p.start = inThought
	case endsWith(text, f.close) && !f.headed:
		p.noThought = true
		if !f.anywhere {
			p.thought = nil
		}
		return text, nil
	}
	switch {
	case opts.Thinking != ThinkOff:
	case t.hasSwitch():
		p.noThought = true
	case p.start == inThought:
		p.start, p.thought = atOpening, nil
		text = jinja.Concat(text, jinja.Trusted(f.closing()))
	case f.headed && len(opts.Tools) == 0:
		p.start, p.noThought = inText, true
		text = jinja.Concat(text, jinja.Trusted(strings.Join(f.answerOpen, "")))
	default:
		p.noThought, p.cutShort = true, true
	}
	return text, nil
}

// endsWith reports whether the template ended a text with a marker, white space apart.
func endsWith(text jinja.Text, marker string) bool {
	marker = strings.TrimSpace(marker)
	before, ok := strings.CutSuffix(strings.TrimRightFunc(text.String(), unicode.IsSpace), marker)
	return ok && text.Owns(len(before), len(before)+len(marker))
}

// continueTag marks the end of the last message in the output. It is transformers' own, which some templates look for.
const continueTag = "CONTINUE_FINAL_MESSAGE_TAG"

// continueTurn writes a prompt that ends inside the last message.
func (t *Template) continueTurn(p *Prompt, messages []Message, opts Options) (jinja.Text, error) {
	earlier, last := messages[:len(messages)-1], messages[len(messages)-1]
	if last.Role != "assistant" || len(last.Calls) > 0 {
		return jinja.Text{}, errors.New("only an assistant's message that has no tool calls can be continued")
	}
	p.started = last.Content
	if t.thought != nil {
		thought, answer, isOpen := splitInline(last.Content)
		if last.Content == "" && last.Reasoning != "" {
			thought, isOpen = last.Reasoning, true
		}
		if p.started = answer; isOpen {
			return t.continueThought(p, earlier, thought, opts)
		}
	}

	p.start, p.noThought = inText, true
	last.Content += continueTag + " "
	vars := map[string]any{"add_generation_prompt": false}
	maps.Copy(vars, opts.Vars)
	opts.Vars = vars
	text, err := t.render(append(slices.Clip(earlier), last), opts)
	if err != nil {
		return text, err
	}
	end := strings.LastIndex(text.String(), continueTag)
	if end < 0 {
		return text, fmt.Errorf("%w: it leaves out the message that is to be continued", ErrRejected)
	}
	if !strings.HasPrefix(text.String()[end:], continueTag+" ") { // the template trims its messages
		end = len(strings.TrimRightFunc(text.String()[:end], unicode.IsSpace))
	}
	return text.Prefix(end), nil
}

// continueThought writes the open thought itself, since templates close or drop every thought that they are given.
func (t *Template) continueThought(p *Prompt, earlier []Message, thought string, opts Options) (jinja.Text, error) {
	if len(earlier) == 0 {
		return jinja.Text{}, errors.New("a thought cannot be continued with no message before it")
	}
	opts.Thinking = ThinkOn
	text, err := t.openTurn(p, earlier, opts)
	if err != nil {
		return text, err
	}
	if p.noThought {
		return text, fmt.Errorf("%w: it turns reasoning off, so a thought cannot be continued", ErrRejected)
	}
	if p.start != inThought {
		p.start, text = inThought, jinja.Concat(text, jinja.Trusted(t.thought.opening()))
	}
	return jinja.Concat(text, jinja.Sealed(thought)), nil
}
