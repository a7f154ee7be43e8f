package tokenizer

import (
	"fmt"
	"slices"
)

// A pairForm lays out two texts as one input.
type pairForm []pairPart

// A pairPart is one of the texts, or else special tokens.
type pairPart struct {
	text      string // "A", "B" or ""
	ids       []int32
	tokenType int32
}

func bertPair(start, end []int32) pairForm {
	return pairForm{{ids: start}, {text: "A"}, {ids: end}, {text: "B", tokenType: 1}, {ids: end, tokenType: 1}}
}

func robertaPair(start, end []int32) pairForm {
	return pairForm{{ids: start}, {text: "A"}, {ids: end}, {ids: end}, {text: "B"}, {ids: end}}
}

// templatePair returns the form of a TemplateProcessing, or nil if it has none
// that can be used. Most models never see a pair, so that is no error.
func templatePair(s *step) (form pairForm) {
	var texts []string
	for _, item := range s.Pair {
		if item.Sequence != nil {
			form = append(form, pairPart{text: item.Sequence.ID, tokenType: item.Sequence.Type})
			texts = append(texts, item.Sequence.ID)
		} else if item.SpecialToken != nil {
			form = append(form, pairPart{ids: s.SpecialTokens[item.SpecialToken.ID].IDs, tokenType: item.SpecialToken.Type})
		}
		if len(form) > maxSteps {
			return nil
		}
	}
	if slices.Sort(texts); !slices.Equal(texts, []string{"A", "B"}) {
		return nil
	}
	return form
}

func (f pairForm) specials() (ids []int32) {
	for _, part := range f {
		ids = append(ids, part.ids...)
	}
	return ids
}

// pairForm is the files' own, or else gives each text what it would get alone.
func (t *Tokenizer) pairForm() pairForm {
	if t.pair != nil {
		return t.pair
	}
	return pairForm{
		{ids: t.prefix}, {text: "A"}, {ids: t.suffix},
		{ids: t.prefix, tokenType: 1}, {text: "B", tokenType: 1}, {ids: t.suffix, tokenType: 1},
	}
}

// Pair makes one input of two texts, such as a query and a document for a
// cross-encoder. It takes their ids without special tokens, and adds those that
// the model expects. types has the token type of each id, which for BERT is 0
// in the first text and 1 in the second.
//
// Unless limit is 0, the longer text is cut until there are no more ids than
// that, as by "longest_first" in Hugging Face's tokenizers. It fails with
// [ErrTooLong] if the special tokens alone are more.
func (t *Tokenizer) Pair(first, second []int32, limit int) (ids, types []int32, err error) {
	form := t.pairForm()
	specials := len(form.specials())
	switch {
	case limit < 0:
		return nil, nil, fmt.Errorf("tokenizer: the limit is %d; want 0 or more", limit)
	case limit == 0:
	case limit < specials:
		return nil, nil, fmt.Errorf("tokenizer: %w", tooLong(limit))
	case len(first) > len(second):
		second, first = shareRoom(second, first, limit-specials)
	default:
		first, second = shareRoom(first, second, limit-specials)
	}
	size := len(first) + len(second) + specials
	ids, types = make([]int32, 0, size), make([]int32, 0, size)
	for _, part := range form {
		switch part.text {
		case "A":
			ids = append(ids, first...)
		case "B":
			ids = append(ids, second...)
		default:
			ids = append(ids, part.ids...)
		}
		for len(types) < len(ids) {
			types = append(types, part.tokenType)
		}
	}
	return ids, types, nil
}

// shareRoom gives the shorter text up to half of the room, and the longer the rest.
func shareRoom(shorter, longer []int32, room int) (_, _ []int32) {
	shorter = shorter[:min(len(shorter), room/2)]
	return shorter, longer[:min(len(longer), room-len(shorter))]
}
