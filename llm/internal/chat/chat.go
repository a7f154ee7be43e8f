// Package chat turns a conversation into the prompt that a model was trained
// on, by the model's own chat template.
package chat

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/weft/weft/internal/jsonfile"
	"github.com/weft/weft/llm/internal/chat/jinja"
	"github.com/weft/weft/tokenizer"
)

var (
	// ErrNoTemplate is the error for a model without a chat template.
	ErrNoTemplate = errors.New("the model has no chat template")
	// ErrRejected is wrapped by the error for a conversation that the template
	// does not take, such as one whose roles do not alternate.
	ErrRejected = jinja.ErrRaised
)

// A Message is one turn of a conversation.
type Message struct {
	Role    string
	Content string

	Reasoning string // an assistant's
	Calls     []Call // an assistant's
	CallID    string // a tool's: the call that it answers, or empty for the next one that has no result yet
}

// Options adjust how a conversation is rendered.
type Options struct {
	// Vars are more variables for the template, such as enable_thinking. A value
	// is anything that encoding/json can write; a json.RawMessage keeps its key
	// order. add_generation_prompt is true unless it is set here.
	Vars map[string]any
	// Tools are described to the model.
	Tools []Tool
	// Thinking turns reasoning on or off, and Effort is "low", "medium", "high" or empty. Vars overrule both.
	Thinking Thinking
	Effort   string
	// Continue ends the prompt inside the last message, which is the assistant's.
	Continue bool
	// Now is the time that the template sees. Zero is the present.
	Now time.Time
	// Limit is the most ids that Encode returns; 0 is no limit. The error for a
	// longer prompt wraps [tokenizer.ErrTooLong]. The prompt is what counts, not
	// the messages, of which a template may leave out any amount.
	Limit int
}

// A Template is a model's chat format. It is safe for concurrent use.
type Template struct {
	compiled       *jinja.Template
	tokenizer      *tokenizer.Tokenizer
	defaults       map[string]any
	start          []int32 // BOS, if the model starts every input with it
	knowsDeveloper bool
	hasChannels    bool
}

// New compiles a Jinja chat template for a model's tokenizer.
func New(source string, tok *tokenizer.Tokenizer) (*Template, error) {
	compiled, err := compile(source)
	if err != nil {
		return nil, fmt.Errorf("chat template: %w", err)
	}
	t := &Template{
		compiled: compiled, tokenizer: tok,
		defaults:       map[string]any{"add_generation_prompt": true, "tools": nil, "documents": nil},
		knowsDeveloper: strings.Contains(source, `'developer'`) || strings.Contains(source, `"developer"`),
		hasChannels:    findChannelFormat(tok) != nil,
	}
	for name, token := range tok.NamedTokens() {
		t.defaults[name] = jinja.Trusted(token)
	}
	bos, _ := tok.BOS()
	around, err := tok.Encode("", tokenizer.EncodeOptions{AddSpecial: true})
	if len(around) > 0 && around[0] == bos {
		t.start = around[:1]
	}
	return t, err
}

// compile refuses what is plainly something else. Nearly any text is valid
// Jinja, and would be the prompt of every conversation.
func compile(source string) (*jinja.Template, error) {
	if err := jsonfile.Impostor([]byte(source)); err != nil {
		return nil, err
	}
	if json.Valid([]byte(source)) {
		return nil, errors.New("the text is JSON, such as a server's error or a tokenizer_config.json, not a Jinja template")
	}
	if !strings.Contains(source, "{{") && !strings.Contains(source, "{%") {
		return nil, fmt.Errorf("the text has no Jinja tag, so it is no chat template; it starts %.40q", source)
	}
	return jinja.Compile(source)
}

// Render returns the prompt as text, as transformers' apply_chat_template does.
func (t *Template) Render(messages []Message, opts Options) (string, error) {
	text, err := t.render(messages, opts)
	return text.String(), err
}

// Encode returns the prompt's token ids. Only the template's own text can make
// a special token: that of messages and Vars stays text. If the model starts
// its input with BOS, there is one, whether or not the template writes it.
func (t *Template) Encode(messages []Message, opts Options) ([]int32, error) {
	text, err := t.render(messages, opts)
	if err != nil {
		return nil, err
	}
	literal := make([]tokenizer.Span, 0, len(messages))
	for start, end := range text.Data() {
		literal = append(literal, tokenizer.Span{Start: start, End: end})
	}
	ids, err := t.tokenizer.Encode(text.String(), tokenizer.EncodeOptions{ParseSpecial: true, Literal: literal, Limit: opts.Limit})
	if err != nil {
		return nil, err
	}
	if len(t.start) > 0 && (len(ids) == 0 || ids[0] != t.start[0]) {
		ids = slices.Concat(t.start, ids)
	}
	if opts.Limit > 0 && len(ids) > opts.Limit {
		return nil, fmt.Errorf("%w: with BOS it has more than %d tokens", tokenizer.ErrTooLong, opts.Limit)
	}
	return ids, nil
}

func (t *Template) render(messages []Message, opts Options) (jinja.Text, error) {
	if len(messages) == 0 {
		return jinja.Text{}, fmt.Errorf("%w: it has no messages", ErrRejected)
	}
	if _, ok := opts.Vars["messages"]; ok {
		return jinja.Text{}, fmt.Errorf(`%w: "messages" cannot be set as a variable`, ErrRejected)
	}
	vars := maps.Clone(t.defaults)
	maps.Copy(vars, opts.Vars)
	vars["messages"] = jinja.List{Len: len(messages), Item: func(i int) any {
		return []jinja.Field{{Name: "role", Value: t.role(messages[i].Role)}, {Name: "content", Value: t.content(messages[i])}}
	}}
	if opts.Now.IsZero() {
		opts.Now = time.Now()
	}
	text, err := t.compiled.Render(vars, opts.Now)
	if errors.Is(err, jinja.ErrTooLong) {
		err = fmt.Errorf("%w: %w", tokenizer.ErrTooLong, err)
	}
	if err != nil && !errors.Is(err, ErrRejected) {
		err = fmt.Errorf("chat template: %w", err)
	}
	return text, err
}

func (t *Template) content(m Message) string {
	if t.hasChannels && m.Role == "assistant" {
		return withoutThought(m.Content)
	}
	return m.Content
}

// role trusts the usual names, because templates build markers from them, as
// in '<|' + role + '|>'.
func (t *Template) role(name string) any {
	if name == "developer" && !t.knowsDeveloper {
		name = "system"
	}
	if slices.Contains([]string{"system", "developer", "user", "assistant", "tool"}, name) {
		return jinja.Trusted(name)
	}
	return name
}
