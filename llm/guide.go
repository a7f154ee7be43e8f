package llm

import (
	"errors"
	"slices"

	"github.com/weft/weft/llm/internal/chat"
	"github.com/weft/weft/llm/internal/engine"
	"github.com/weft/weft/llm/internal/grammar"
	"github.com/weft/weft/tokenizer"
)

// ends returns the tokens that end an answer, without any that the model cannot write.
func (m *Model) ends() []int32 {
	return slices.DeleteFunc(slices.Clone(m.stopIDs), func(id int32) bool { return id < 0 || int(id) >= m.info.Vocabulary })
}

func (m *Model) newGrammarCache() *grammar.Cache {
	return grammar.NewCache(m.text.tokenizer, m.info.Vocabulary, m.ends())
}

// rules returns what every answer of a request must keep to.
func (m *Model) rules(opt *GenerateOptions, grammars func() *grammar.Cache) (rules chat.Rules, err error) {
	choice := opt.ToolChoice
	rules = chat.Rules{
		NoCalls: choice.None, MustCall: choice.Required, Only: choice.Name, Single: choice.Single,
		Budget: opt.Reasoning.Budget, Inline: opt.Reasoning.Inline,
	}
	holdsCalls := slices.ContainsFunc(opt.Tools, func(tool Tool) bool { return tool.Strict || choice.Single })
	switch {
	case !opt.isConstrained() && !holdsCalls:
	case opt.IgnoreEOS:
		err = invalid("an answer with a constraint or a forced or strict call has to end, so the end of a turn cannot be ignored")
	case m.text.tokenizer == nil:
		err = refused(tokenizer.ErrNotFound)
	case len(m.ends()) == 0:
		err = refused(errors.New("the model has no token that ends an answer"))
	case opt.Constraint.isSet():
		rules.Answer, err = opt.Constraint.compile(grammars())
	}
	return rules, err
}

// guideFor returns what makes a guide for each answer to a prompt, or nil if they need none. reply is nil unless it is a chat.
func guideFor(reply *chat.Reply, rules *chat.Rules) func() engine.Guide {
	switch answer := rules.Answer; {
	case reply != nil && reply.Guided():
		return func() engine.Guide { return reply.NewGuide() }
	case reply == nil && answer != nil:
		return func() engine.Guide { return answer.Start(false) }
	}
	return nil
}

// mustEnd reports whether a guided answer with those tokens could do nothing but end. The engine's own guide may not have been
// given the last of them, so they are played to a new one.
func mustEnd(r *engine.Request, tokens []int32, vocabulary int) bool {
	guide := r.NewGuide()
	for _, id := range tokens {
		if guide.Take(id) != nil {
			return false
		}
	}
	mask := make([]uint32, engine.MaskWords(vocabulary))
	if restricted, err := guide.Allow(mask); err != nil || !restricted {
		return false
	}
	for _, id := range r.StopIDs {
		if id >= 0 && int(id) < vocabulary {
			mask[id/32] &^= 1 << (id % 32)
		}
	}
	return slices.Max(mask) == 0
}
