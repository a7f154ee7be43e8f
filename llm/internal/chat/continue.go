package chat

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"

	"github.com/weft/weft/llm/internal/chat/jinja"
)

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
