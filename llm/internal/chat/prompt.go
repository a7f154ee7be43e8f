package chat

import (
	"encoding/json"
	"errors"

	"github.com/weft/weft/llm/internal/grammar"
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
}

// Prompt renders and encodes a conversation.
func (t *Template) Prompt(messages []Message, opts Options) (*Prompt, error) {
	return nil, errors.New("PLACEHOLDER")
}

// Rules are what an answer must keep to.
type Rules struct {
	// Answer, if set, is the form of the text that follows the reasoning, unless the model calls a tool instead.
	Answer *grammar.Grammar
	// NoCalls, MustCall, Only (a tool's name) and Single are as in llm.ToolChoice.
	NoCalls, MustCall bool
	Only              string
	Single            bool
	// Budget is the most tokens of reasoning, or 0.
	Budget int
	// Inline leaves the reasoning in the text, between <think> and </think>.
	Inline bool
}

// A Reply reads and guides the answers to one prompt under some rules. It is safe for concurrent use.
type Reply struct{}

// Reply compiles what the rules need, through the cache. It calls grammars only if it needs one, since the first call is dear.
func (p *Prompt) Reply(rules Rules, grammars func() *grammar.Cache) (*Reply, error) {
	return nil, errors.New("PLACEHOLDER")
}

// A Delta is what a token adds to an answer. Its texts are valid UTF-8.
type Delta struct {
	Text, Reasoning string
	Calls           []CallDelta
	// InThought says that the token counts as one of reasoning.
	InThought bool
}

// A CallDelta is the next piece of a call. The first has the ID and the Name.
type CallDelta struct {
	Index               int
	ID, Name, Arguments string
}

// A Reader takes one answer apart as it comes.
type Reader struct{}

// NewReader starts reading an answer.
func (r *Reply) NewReader() *Reader { return &Reader{} }

// Next takes a token, other than the one that ends the turn.
func (r *Reader) Next(id int32) Delta { return Delta{} } // PLACEHOLDER

// Finish returns what was held back, and whether the answer ended inside a call. ended says that the model ended its turn.
func (r *Reader) Finish(ended bool) (last Delta, inCall bool) { return Delta{}, false } // PLACEHOLDER

// Guided reports whether the answers need a Guide.
func (r *Reply) Guided() bool { return false } // PLACEHOLDER

// A Guide keeps one answer to the rules. It is an engine.Guide.
type Guide struct{}

// NewGuide starts guiding an answer.
func (r *Reply) NewGuide() *Guide { return &Guide{} }

// Allow reports whether the next token is restricted, and if so writes the mask.
func (g *Guide) Allow(mask []uint32) (restricted bool, err error) { return false, nil } // PLACEHOLDER

// Take moves past a token.
func (g *Guide) Take(id int32) error { return nil } // PLACEHOLDER
