package openai

import (
	"bytes"
	"strconv"

	"github.com/weft/weft/internal/httpapi"
	"github.com/weft/weft/internal/jsonfile"
	"github.com/weft/weft/llm"
)

// defaultCompletionTokens is OpenAI's default for this route alone.
const defaultCompletionTokens = 16

func completions(x *httpapi.Exchange) error { return generate(x, parseText) }

func parseText(x *httpapi.Exchange, f fields) *request {
	r := parseRequest(x, f, defaultCompletionTokens)
	r.Prompts = parsePrompts(f)
	if r.answers() == 0 || r.answers() > maxChoices {
		f.Reject("invalid_value", "prompt", "and 'n' ask for %d choices, which must be from 1 to %d", r.answers(), maxChoices)
	}
	if top := f.Integer("logprobs", -1, 0, maxTopLogprobs); top >= 0 {
		r.Options.Logprobs, r.Options.TopLogprobs = true, top
	}
	r.Options.Constraint, r.params[constraintPart] = parseConstraint(f)
	r.Options.Constraint.Describe = false // there is no system message
	echo := f.Flag("echo")
	r.PromptLogprobs = echo && r.Options.Logprobs

	r.dialect = &textDialect{request: r, vocabulary: x.Model.Tokenizer(), echo: echo, offsets: map[int]int{}}
	r.idPrefix, r.wholeKind, r.chunkKind = "cmpl-", "text_completion", "text_completion"
	return r
}

func parsePrompts(f fields) (prompts []llm.Prompt) {
	f.Need("prompt")
	raw := f.Raw("prompt")
	if raw == nil {
		return nil
	}
	if texts, ok := f.Texts("prompt", raw, maxChoices); ok {
		for _, text := range texts {
			prompts = append(prompts, llm.Prompt{Text: text})
		}
		return prompts
	}
	if ids, ok := parseIDs(raw); ok {
		return []llm.Prompt{{Tokens: ids}}
	}
	ok := raw[0] == '['
	for _, item := range f.Elements("prompt", raw, maxChoices) {
		var ids []int32
		if ids, ok = parseIDs(item); !ok {
			break
		}
		prompts = append(prompts, llm.Prompt{Tokens: ids})
	}
	if !ok {
		f.Reject("invalid_type", "prompt", "must be a string, a list of token ids, or a list of either")
	}
	return prompts
}

// parseIDs allocates once, unlike encoding/json, and does not read null as token 0.
func parseIDs(raw []byte) (ids []int32, ok bool) {
	if raw[0] != '[' || bytes.ContainsAny(raw[1:], `["{`) {
		return nil, false
	}
	ids = make([]int32, 0, 1+bytes.Count(raw, []byte(",")))
	for item := range jsonfile.Items(raw) {
		id, err := strconv.ParseInt(string(item), 10, 32)
		if err != nil {
			return nil, false
		}
		ids = append(ids, int32(id))
	}
	return ids, true
}
