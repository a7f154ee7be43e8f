package openai

import (
	"iter"
	"slices"
	"unicode/utf8"

	"github.com/weft/weft/internal/httpapi"
	"github.com/weft/weft/llm"
	"github.com/weft/weft/tokenizer"
)

type textDialect struct {
	request    *request
	vocabulary *tokenizer.Tokenizer // nil if the model has none
	echo       bool
	offsets    map[int]int // for each choice, the characters before its next token
}

func (d *textDialect) opening(choice int) object {
	if d.request.answers() == 1 {
		return nil
	}
	return d.whole(portion{choice: choice, tokens: slices.Values([]llm.Token{})})
}

func (d *textDialect) chunks(p portion) []object {
	chunk := d.whole(p)
	if chunk["text"] == "" && p.finish == nil && !d.request.Options.Logprobs {
		return nil
	}
	return []object{chunk}
}

func (d *textDialect) whole(p portion) object {
	var runs []tokenRun
	if p.first {
		prompt := d.promptText(p.choice)
		d.offsets[p.choice] = utf8.RuneCountInString(prompt)
		if d.echo {
			p.text = prompt + p.text
			// The tokens may spell more than the text has: BOS, and SentencePiece's first space.
			added := max(countCharacters(p.prompt)-d.offsets[p.choice], 0)
			runs = append(runs, tokenRun{tokens: p.prompt, offset: -added, isPrompt: true})
		}
	}
	var logprobs any
	if d.request.Options.Logprobs {
		logprobs = textLogprobs(append(runs, tokenRun{tokens: p.tokens, offset: d.offsets[p.choice]}))
		d.offsets[p.choice] += countCharacters(p.tokens)
	}
	return object{"index": p.choice, "text": p.text, "logprobs": logprobs, "finish_reason": p.finish}
}

// promptText is empty for a list of ids, unless that is to be echoed.
func (d *textDialect) promptText(choice int) string {
	prompt := d.request.Prompts[choice/d.request.Choices]
	if prompt.Tokens != nil && d.echo && d.vocabulary != nil {
		return d.vocabulary.Decode(prompt.Tokens, tokenizer.DecodeOptions{})
	}
	return prompt.Text
}

// A tokenRun is tokens that follow each other in a text.
type tokenRun struct {
	tokens   iter.Seq[llm.Token]
	offset   int // of the first
	isPrompt bool
}

// A placedToken is one of a tokenRun.
type placedToken struct {
	llm.Token
	offset   int
	unscored bool // it is the first of a prompt
}

func place(runs []tokenRun) iter.Seq[placedToken] {
	return func(yield func(placedToken) bool) {
		for _, run := range runs {
			offset, unscored := run.offset, run.isPrompt
			for token := range run.tokens {
				if !yield(placedToken{Token: token, offset: max(offset, 0), unscored: unscored}) {
					return
				}
				offset, unscored = offset+characters(token), false
			}
		}
	}
}

func textLogprobs(runs []tokenRun) object {
	tokens := place(runs)
	ifScored := func(value func(llm.Token) any) httpapi.List {
		return httpapi.ListOf(tokens, func(token placedToken) any {
			if token.unscored {
				return nil
			}
			return value(token.Token)
		})
	}
	return object{
		"tokens":         httpapi.ListOf(tokens, func(token placedToken) any { return tokenText(token.Token) }),
		"text_offset":    httpapi.ListOf(tokens, func(token placedToken) any { return token.offset }),
		"token_logprobs": ifScored(func(token llm.Token) any { return logprob(token) }),
		"top_logprobs":   ifScored(alternatives),
	}
}

// alternatives always lists the token itself. Of those that are spelt alike, the first counts.
func alternatives(token llm.Token) any {
	top := map[string]float64{tokenText(token): logprob(token)}
	for _, other := range token.Top {
		if _, listed := top[tokenText(other)]; !listed {
			top[tokenText(other)] = logprob(other)
		}
	}
	return top
}

func countCharacters(tokens iter.Seq[llm.Token]) (count int) {
	for token := range tokens {
		count += characters(token)
	}
	return count
}

// characters counts those that begin in a token, so that one that is split over tokens counts once.
func characters(token llm.Token) (count int) {
	for _, b := range []byte(token.Text) {
		if utf8.RuneStart(b) {
			count++
		}
	}
	return count
}
