package openai

import (
	"bytes"
	"strconv"

	"github.com/weft/weft/internal/jsonfile"
	"github.com/weft/weft/llm"
	"github.com/weft/weft/tokenizer"
)

// defaultCompletionTokens is OpenAI's default for this route alone.
const defaultCompletionTokens = 16

func (h *Handler) completions(x *exchange) error {
	return h.generate(x, func(f fields) *request { return parseText(f, h.model.Tokenizer()) })
}

func parseText(f fields, vocabulary *tokenizer.Tokenizer) *request {
	r := parseRequest(f, defaultCompletionTokens)
	r.Prompts = parsePrompts(f)
	if r.answers() == 0 || r.answers() > maxChoices {
		f.reject("invalid_value", "prompt", "and 'n' ask for %d choices, which must be from 1 to %d", r.answers(), maxChoices)
	}
	if top := f.integer("logprobs", -1, 0, maxTopLogprobs); top >= 0 {
		r.Options.Logprobs, r.Options.TopLogprobs = true, top
	}
	echo := f.flag("echo")
	r.PromptLogprobs = echo && r.Options.Logprobs

	r.dialect = &textDialect{request: r, vocabulary: vocabulary, echo: echo, offsets: map[int]int{}}
	r.idPrefix, r.wholeKind, r.chunkKind = "cmpl-", "text_completion", "text_completion"
	return r
}

func parsePrompts(f fields) (prompts []llm.Prompt) {
	f.need("prompt")
	raw := f.raw("prompt")
	if raw == nil {
		return nil
	}
	if texts, ok := f.texts("prompt", raw, maxChoices); ok {
		for _, text := range texts {
			prompts = append(prompts, llm.Prompt{Text: text})
		}
		return prompts
	}
	if ids, ok := parseIDs(raw); ok {
		return []llm.Prompt{{Tokens: ids}}
	}
	ok := raw[0] == '['
	for _, item := range f.elements("prompt", raw, maxChoices) {
		var ids []int32
		if ids, ok = parseIDs(item); !ok {
			break
		}
		prompts = append(prompts, llm.Prompt{Tokens: ids})
	}
	if !ok {
		f.reject("invalid_type", "prompt", "must be a string, a list of token ids, or a list of either")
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
