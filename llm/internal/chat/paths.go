package chat

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"

	"github.com/weft/weft/llm/internal/grammar"
	"github.com/weft/weft/llm/internal/grammar/schema"
)

// A path is one way in which an answer can go on from its opening, and the grammar that holds it to that.
type path struct {
	to      place
	grammar *grammar.Grammar
}

// compile works out the reply's paths.
func (r *Reply) compile(cache *grammar.Cache) (err error) {
	v, answer := r.vocabulary, r.rules.Answer
	gapName, gap := r.chooseGap()
	add := func(to place, key string, build func() (*grammar.Expr, error)) {
		if err != nil {
			return
		}
		var compiled *grammar.Grammar
		compiled, err = cache.Get("chat "+gapName+" "+key, func() (*grammar.Expr, error) {
			expr, err := build()
			if err != nil {
				return nil, err
			}
			return grammar.Seq(gap, expr), nil
		})
		r.paths = append(r.paths, path{to, compiled})
	}

	var lead []string
	if r.mayThink() {
		add(inThought, fmt.Sprintf("thought %q", r.thought.open), func() (*grammar.Expr, error) {
			return v.seq(v.texts(r.thought.open), lineEnd()), nil
		})
	}
	if r.thought != nil && r.start != inText {
		lead = r.thought.answerOpen
	}
	if r.holdsCalls {
		add(inCalls, r.callsKey(), r.callsExpr)
	}
	switch {
	case answer != nil && gapName == "" && lead == nil:
		r.paths = append(r.paths, path{inText, answer})
	case answer != nil:
		add(inText, fmt.Sprintf("answer %q %s", lead, answer.Key()), func() (*grammar.Expr, error) {
			return v.seq(v.texts(lead), answer.Expr()), nil
		})
	case r.headed() && !r.constrained():
		add(inText, "header", func() (*grammar.Expr, error) {
			return v.seq(harmonyChannel, grammar.Or(grammar.Text("final"), grammar.Text("commentary")), harmonyMessage), nil
		})
	}
	if err == nil && r.constrained() && r.thought != nil {
		r.ends, err = cache.Get("chat end", func() (*grammar.Expr, error) { return grammar.Seq(), nil })
	}
	if err == nil && answer != nil && r.started != "" {
		if err := answer.Start(false).TakeText(r.started); err != nil {
			return fmt.Errorf("the message that is to be continued does not begin as the constraint requires: %w", err)
		}
	}
	return err
}

// chooseGap returns what may stand before any path, and a name for it.
func (r *Reply) chooseGap() (string, *grammar.Expr) {
	answer := r.rules.Answer
	if answer != nil {
		r.gap = ""
	}
	switch {
	case r.start == inText && answer != nil:
	case r.headed():
		return "start", grammar.Optional(r.vocabulary.seq(harmonyStart, "assistant"))
	case !r.mayThink() && !r.cutShort:
	// Models put line ends after a thought. Those are not the answer's, unless it could start with one.
	case answer == nil || answer.Start(false).TakeText("\n") != nil:
		r.gap += "\n"
		return "lines", grammar.Repeat(grammar.Text("\n"), 0, 2)
	}
	return "", grammar.Seq()
}

// callable returns the tools that may be called, each with the schema to which its arguments are held.
func (r *Reply) callable() []Tool {
	var tools []Tool
	for _, tool := range r.tools {
		if r.rules.Only != "" && tool.Name != r.rules.Only {
			continue
		}
		if !tool.Strict && !r.rules.MustCall {
			tool.Parameters = json.RawMessage(`{"type": "object"}`)
		}
		tools = append(tools, tool)
	}
	return tools
}

func (r *Reply) callsKey() string {
	sum := sha256.New()
	for _, tool := range r.callable() {
		_, _ = fmt.Fprintf(sum, "%s %d %s", tool.Name, len(tool.Parameters), tool.Parameters) // a hash takes every write
	}
	return fmt.Sprintf("calls %s %t %x", r.calls.name, r.rules.Single, sum.Sum(nil))
}

func (r *Reply) callsExpr() (*grammar.Expr, error) {
	g := callGrammar{vocabulary: r.vocabulary, single: r.rules.Single}
	var syntax schema.Syntax
	if r.calls.syntax != nil {
		syntax = r.calls.syntax(r.vocabulary)
	}
	var allowance schema.Allowance
	for _, tool := range r.callable() {
		arguments, err := allowance.CompileObject(tool.Parameters, syntax)
		if err != nil {
			return nil, fmt.Errorf("tool %q: %w", tool.Name, err)
		}
		g.tools = append(g.tools, heldTool{tool.Name, arguments})
	}
	return r.calls.grammar(g), nil
}
