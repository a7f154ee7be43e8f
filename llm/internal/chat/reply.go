package chat

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/weft/weft/llm/internal/grammar"
	"github.com/weft/weft/llm/internal/grammar/schema"
)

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
type Reply struct {
	*Prompt
	rules Rules

	// The markers, as a parser reads them.
	specials  map[int32]string  // those that are special tokens
	spelling  map[string]string // the same, by their text
	callOpens []string
	callHeads []string
	textEnds  []string // other than those that open calls
	gap       string   // the white space that may stand before a part of the answer without being text

	members map[string]func() *schema.Members // of each tool, by its name; called only where values have no types

	guided     bool
	holdsCalls bool // to a grammar, from their first marker on
	budget     int  // of tokens of reasoning, or unlimited
	paths      []path
	ends       *grammar.Grammar // allows only the tokens that end the turn
	bans       sync.Map         // of banned's results
}

// Reply compiles what the rules need, through the cache. It calls grammars only if it needs one, since the first call is dear.
func (p *Prompt) Reply(rules Rules, grammars func() *grammar.Cache) (*Reply, error) {
	rules, err := p.checkRules(rules)
	if err != nil {
		return nil, err
	}
	r := &Reply{Prompt: p, rules: rules, gap: whiteSpace, budget: unlimited, members: map[string]func() *schema.Members{}}
	r.findMarkers()
	for _, tool := range p.tools {
		r.members[tool.Name] = sync.OnceValue(func() *schema.Members { return schema.NewMembers(tool.Parameters) })
	}
	switch {
	case p.thought == nil:
	case p.cutShort:
		r.budget = 0
	case rules.Budget > 0 && r.mayThink():
		r.budget = rules.Budget
	}

	isStrict := slices.ContainsFunc(p.tools, func(tool Tool) bool { return tool.Strict })
	limitsCalls := p.calls != nil && (isStrict || rules.Single || rules.NoCalls)
	r.guided = r.constrained() || r.budget != unlimited || limitsCalls
	// Where a grammar chooses how the answer opens, calls must be among its paths, or the model could make none.
	holdsOpening := r.constrained() || r.guided && r.headed()
	r.holdsCalls = p.calls != nil && !rules.NoCalls && (holdsOpening || limitsCalls)
	if r.holdsCalls || holdsOpening {
		if err := r.compile(grammars()); err != nil {
			return nil, err
		}
	}
	// The first look through a vocabulary is dear, and a guide runs while other sequences wait.
	if r.guided {
		r.banned(r.NewGuide().parser)
	}
	if r.budget != unlimited {
		r.vocabulary.byteTokens()
	}
	return r, nil
}

// checkRules checks the rules, and spells out what each implies.
func (p *Prompt) checkRules(rules Rules) (Rules, error) {
	if rules.Only != "" {
		if !slices.ContainsFunc(p.tools, func(tool Tool) bool { return tool.Name == rules.Only }) {
			return rules, fmt.Errorf("the tool to call, %.40q, is not among the tools", rules.Only)
		}
		rules.MustCall, rules.Single = true, true
	}
	switch {
	case rules.MustCall && rules.NoCalls:
		return rules, errors.New("a tool call is both required and forbidden")
	case rules.MustCall && p.calls == nil:
		return rules, errors.New("a tool call is required, but there are no tools")
	case rules.MustCall && p.start == inText:
		return rules, errors.New("a tool call cannot be required of a message whose text is continued")
	case rules.MustCall:
		rules.Answer = nil
	}
	return rules, nil
}

func (r *Reply) findMarkers() {
	var markers []string
	if r.thought != nil {
		markers = r.thought.markers()
	}
	if r.calls != nil {
		markers = append(markers, r.calls.markers()...)
	}
	r.specials, r.spelling = map[int32]string{}, map[string]string{}
	for _, marker := range markers {
		if id, ok := r.vocabulary.ID(marker); ok && r.vocabulary.isSpecial(id) {
			r.specials[id], r.spelling[marker] = specialFlag+marker, specialFlag+marker
		}
	}

	switch f := r.thought; {
	case f == nil:
	case f.headed:
		r.textEnds = r.spellAll(harmonyEnd, harmonyCall, harmonyStart, harmonyChannel)
	case f.anywhere:
		r.textEnds = r.spellAll(f.open[0], f.close)
	case f.answerClose != "":
		r.textEnds = r.spellAll(f.answerClose)
	}
	if r.calls != nil {
		r.callOpens = r.spellAll(r.calls.open...)
		for _, head := range r.calls.heads {
			for _, tool := range r.tools {
				r.callHeads = append(r.callHeads, head+tool.Name+`"`)
			}
		}
	}
}

func (r *Reply) isCallHead(marker string) bool {
	return r.calls != nil && slices.ContainsFunc(r.calls.heads, func(head string) bool { return strings.HasPrefix(marker, head) })
}

// spell returns a marker as a parser reads it.
func (r *Reply) spell(marker string) string {
	if flagged, ok := r.spelling[marker]; ok {
		return flagged
	}
	return marker
}

func (r *Reply) spellAll(markers ...string) []string {
	spelt := make([]string, len(markers))
	for i, marker := range markers {
		spelt[i] = r.spell(marker)
	}
	return spelt
}

// Guided reports whether the answers need a Guide.
func (r *Reply) Guided() bool { return r.guided }

// constrained reports whether the answer may not be free text.
func (r *Reply) constrained() bool { return r.rules.Answer != nil || r.rules.MustCall }

// headed reports whether the answer is a series of messages, as in harmony.go.
func (p *Prompt) headed() bool { return p.thought != nil && p.thought.headed }

// mayThink reports whether a guide makes room for a thought. A parser reads one even where it does not.
func (p *Prompt) mayThink() bool { return p.thought != nil && (!p.noThought || p.start == inThought) }
