// Package chat turns a conversation into the prompt that a model was trained
// on, by the model's own chat template, and takes the answer apart into
// reasoning, text and tool calls.
package chat

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"strings"
	"sync"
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
	// Limit is the most ids in a prompt; 0 is no limit. The error for a
	// longer prompt wraps [tokenizer.ErrTooLong]. The prompt is what counts, not
	// the messages, of which a template may leave out any amount.
	Limit int
}

// A Template is a model's chat format. It is safe for concurrent use.
type Template struct {
	source     string
	compiled   *jinja.Template
	vocabulary *vocabulary
	defaults   map[string]any
	start      []int32  // BOS, if the model starts every input with it
	markers    []string // the tokens that give a prompt its structure

	knowsDeveloper bool
	thought        *thoughtFormat // nil if nothing suggests that the model reasons
	hasSwitch      func() bool    // whether variables turn its reasoning on and off
	toolStyle      func() *toolStyle
	forTools       func() (*Template, error) // nil unless the model has a second template, for tools
}

// New compiles a Jinja chat template for a model's tokenizer.
func New(source string, tok *tokenizer.Tokenizer) (*Template, error) {
	compiled, err := compile(source)
	if err != nil {
		return nil, fmt.Errorf("chat template: %w", err)
	}
	v := newVocabulary(tok)
	t := &Template{
		source: source, compiled: compiled, vocabulary: v,
		defaults:       map[string]any{"add_generation_prompt": true, "tools": nil, "documents": nil},
		markers:        v.markersOf(source),
		knowsDeveloper: quotes(source, "developer"),
		thought:        findThoughtFormat(source, v),
	}
	t.hasSwitch, t.toolStyle = sync.OnceValue(t.probeSwitch), sync.OnceValue(t.probeTools)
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

// quotes reports whether a template has a word as a string.
func quotes(source, word string) bool {
	return strings.Contains(source, "'"+word+"'") || strings.Contains(source, `"`+word+`"`)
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

// run renders the template on some turns, with vars over its defaults.
func (t *Template) run(turns jinja.List, vars map[string]any, now time.Time) (jinja.Text, error) {
	all := maps.Clone(t.defaults)
	maps.Copy(all, vars)
	all["messages"] = turns
	text, err := t.compiled.Render(all, now)
	if errors.Is(err, jinja.ErrTooLong) {
		err = fmt.Errorf("%w: %w", tokenizer.ErrTooLong, err)
	}
	if err != nil && !errors.Is(err, ErrRejected) {
		err = fmt.Errorf("chat template: %w", err)
	}
	return text, err
}
