package chat

import (
	"fmt"
	"maps"
	"strings"
	"time"
	"unicode"

	"github.com/weft/weft/llm/internal/chat/jinja"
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
	noThought bool   // none is expected: the prompt says not to reason, has ended its thought, or shows no sign of any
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
	if opts.Thinking == ThinkOff {
		text = t.stopThinking(p, text)
	}
	return text, nil
}

// stopThinking turns reasoning off in the best way that the template allows.
func (t *Template) stopThinking(p *Prompt, text jinja.Text) jinja.Text {
	switch f := t.thought; {
	case t.hasSwitch():
		p.noThought = true
	case p.start == inThought:
		p.start, p.thought = atOpening, nil
		text = jinja.Concat(text, jinja.Trusted(f.closing()))
	case f.headed && len(p.tools) == 0:
		p.start, p.noThought = inText, true
		text = jinja.Concat(text, jinja.Trusted(strings.Join(f.answerOpen, "")))
	default:
		p.noThought, p.cutShort = true, true
	}
	return text
}

// endsWith reports whether the template ended a text with a marker, white space apart.
func endsWith(text jinja.Text, marker string) bool {
	marker = strings.TrimSpace(marker)
	before, ok := strings.CutSuffix(strings.TrimRightFunc(text.String(), unicode.IsSpace), marker)
	return ok && text.Owns(len(before), len(before)+len(marker))
}
