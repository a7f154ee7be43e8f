package openai

import (
	"fmt"
	"net/http"
	"slices"
	"unicode/utf8"

	"github.com/weft/weft/internal/httpapi"
	"github.com/weft/weft/llm"
	"github.com/weft/weft/tokenizer"
)

var errNoTokenizer = fmt.Errorf("%w: %w", llm.ErrUnsupported, tokenizer.ErrNotFound)

// A tokenizeRequest is vLLM's, with a prompt or messages, or llama.cpp's, with content.
type tokenizeRequest struct {
	request
	encoding      tokenizer.EncodeOptions // of a text
	withSpellings bool
	withPieces    bool
}

func (r *tokenizeRequest) parse(f fields) {
	r.params = map[string]string{}
	r.withSpellings, r.withPieces = f.Flag("return_token_strs"), f.Flag("with_pieces")
	r.encoding.ParseSpecial = true
	switch {
	case f.Peek("messages") != nil:
		r.parseConversation(f)
		f.Lack("add_special_tokens", "false") // the template decides
	case f.Peek("content") != nil:
		r.Prompts = []llm.Prompt{{Text: f.Text("content")}}
		r.encoding.AddSpecial = f.Flag("add_special")
		f.Take("parse_special", "true or false", &r.encoding.ParseSpecial)
	default:
		f.Need("prompt")
		r.Prompts = []llm.Prompt{{Text: f.Text("prompt")}}
		r.encoding.AddSpecial = true
		f.Take("add_special_tokens", "true or false", &r.encoding.AddSpecial)
	}
	for _, name := range []string{"content", "prompt"} {
		if f.Peek(name) != nil {
			f.Reject("invalid_value", name, "is one too many: give one of 'messages', 'content' and 'prompt'")
		}
	}
	refuseLacking(f, lacking)
}

func (r *tokenizeRequest) encode(x *httpapi.Exchange, vocabulary *tokenizer.Tokenizer) ([]int32, error) {
	prompt := r.Prompts[0]
	if prompt.Messages != nil {
		rendered, err := x.Model.Render(x.Context, prompt.Messages, r.Options)
		return rendered.Tokens, r.blame(err)
	}
	if vocabulary == nil {
		return nil, errNoTokenizer
	}
	const encodingPerByte = 12
	if err := x.Reserve(encodingPerByte * int64(len(prompt.Text))); err != nil {
		return nil, err
	}
	ids, err := vocabulary.Encode(prompt.Text, r.encoding)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", llm.ErrInvalid, err)
	}
	return ids, nil
}

func tokenize(x *httpapi.Exchange) error {
	var r tokenizeRequest
	if err := x.Parse(r.parse); err != nil {
		return err
	}
	vocabulary := x.Model.Tokenizer()
	if vocabulary == nil && (r.withSpellings || r.withPieces) {
		return errNoTokenizer
	}
	ids, err := r.encode(x, vocabulary)
	if err != nil {
		return err
	}
	each := func(element func(id int32) any) httpapi.List { return httpapi.ListOf(slices.Values(ids), element) }
	response := object{"count": len(ids), "max_model_len": x.Model.Info().Context, "tokens": each(func(id int32) any { return id })}
	if r.withPieces {
		response["tokens"] = each(func(id int32) any { return object{"id": id, "piece": piece(vocabulary.Bytes(id))} })
	}
	if r.withSpellings {
		response["token_strs"] = each(func(id int32) any {
			spelling, _ := vocabulary.Token(id)
			return spelling
		})
	}
	return x.SendJSON(http.StatusOK, response)
}

// piece is a token's text or, for a part of a character, the list of its bytes.
func piece(text []byte) any {
	if utf8.Valid(text) {
		return string(text)
	}
	return byteValues(string(text))
}

// detokenize gives the text under vLLM's name and under llama.cpp's.
func detokenize(x *httpapi.Exchange) error {
	var ids []int32
	err := x.Parse(func(f fields) {
		if f.Need("tokens"); f.Failed() {
			return
		}
		var ok bool
		if ids, ok = parseIDs(f.Raw("tokens")); !ok {
			f.Reject("invalid_type", "tokens", "must be a list of token ids")
		}
	})
	if err != nil {
		return err
	}
	text, err := decodeIDs(x, ids)
	if err != nil {
		return err
	}
	return x.SendJSON(http.StatusOK, object{"prompt": text, "content": text})
}

// decodeIDs measures the text first, since a token can be far longer than its id.
func decodeIDs(x *httpapi.Exchange, ids []int32) (string, error) {
	vocabulary := x.Model.Tokenizer()
	if vocabulary == nil {
		return "", errNoTokenizer
	}
	size, length := max(x.Model.Info().Vocabulary, vocabulary.Size()), int64(0)
	for _, id := range ids {
		if id < 0 || int(id) >= size {
			return "", httpapi.Refusal(http.StatusBadRequest, "invalid_value", "tokens", "'tokens' holds %d, but the model's ids are 0 to %d", id, size-1)
		}
		length += int64(len(vocabulary.Bytes(id)))
	}
	if limit := x.Options.MaxBodyBytes; length > limit {
		return "", httpapi.Refusal(http.StatusBadRequest, "answer_too_large", "tokens", "'tokens' spell more than the %d bytes that a body may have", limit)
	}
	const bytesPerID, copiesOfText = 4, 8 // of which JSON's escapes can take six
	if err := x.Reserve(bytesPerID*int64(len(ids)) + copiesOfText*length); err != nil {
		return "", err
	}
	return vocabulary.Decode(ids, tokenizer.DecodeOptions{}), nil
}
