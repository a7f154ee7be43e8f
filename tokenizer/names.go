package tokenizer

import (
	"encoding/json"
	"fmt"
	"maps"
	"strings"

	"github.com/weft/weft/internal/jsonfile"
)

// NamedTokens returns the text of the special tokens that the model's settings
// name, by the names under which transformers gives them to a chat template:
// "bos_token", "eos_token", "unk_token", "sep_token", "pad_token", "cls_token",
// "mask_token" and the model's own, such as "image_token".
func (t *Tokenizer) NamedTokens() map[string]string {
	named := maps.Clone(t.names)
	maps.DeleteFunc(named, func(_, token string) bool { return token == "" })
	return named
}

// name gives a token a name, unless the settings have spoken of that name.
func (t *Tokenizer) name(name string, id int32) {
	if _, taken := t.names[name]; !taken && t.has(id) {
		t.names[name] = t.tokens[id]
	}
}

// classNames are the defaults of transformers' tokenizer classes. "" is no token.
var classNames = map[string]map[string]string{
	"GPT2Tokenizer":    {"bos_token": "<|endoftext|>", "eos_token": "<|endoftext|>", "unk_token": "<|endoftext|>"},
	"Qwen2Tokenizer":   {"bos_token": "", "eos_token": "<|endoftext|>", "unk_token": "<|endoftext|>", "pad_token": "<|endoftext|>"},
	"Qwen3_5Tokenizer": {"bos_token": "", "eos_token": "<|endoftext|>", "unk_token": "<|endoftext|>", "pad_token": "<|endoftext|>"},
	"LlamaTokenizer":   {"bos_token": "<s>", "eos_token": "</s>", "unk_token": "<unk>"},
	"GemmaTokenizer":   {"bos_token": "<bos>", "eos_token": "<eos>", "unk_token": "<unk>", "pad_token": "<pad>", "mask_token": "<mask>"},
	"BertTokenizer":    {"cls_token": "[CLS]", "sep_token": "[SEP]", "unk_token": "[UNK]", "pad_token": "[PAD]", "mask_token": "[MASK]"},
	"MPNetTokenizer":   {"cls_token": "<s>", "sep_token": "</s>", "unk_token": "[UNK]", "pad_token": "<pad>", "mask_token": "<mask>"},
}

// specialTokens is what one settings file says of special tokens.
type specialTokens struct {
	named   map[string]tokenName // "" where the file says null
	unnamed tokenNames
}

func (s *specialTokens) UnmarshalJSON(data []byte) error {
	var settings map[string]json.RawMessage
	if err := json.Unmarshal(data, &settings); err != nil {
		return err
	}
	s.named = map[string]tokenName{}
	for key, value := range settings {
		// Flags such as add_bos_token end in the same way, and are no tokenName.
		var token tokenName
		if strings.HasSuffix(key, "_token") && json.Unmarshal(value, &token) == nil {
			s.named[key] = token
		} else if key == "bos_token" || key == "eos_token" {
			return fmt.Errorf("%s must be the text of a token, found %.40q", key, value)
		}
	}
	for _, key := range []string{"additional_special_tokens", "extra_special_tokens"} {
		var list tokenNames
		var err error
		switch value := settings[key]; {
		case value == nil:
		case value[0] == '{':
			err = jsonfile.Decode(value, &s.named)
		default:
			err = jsonfile.Decode(value, &list)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", key, err)
		}
		s.unnamed = append(s.unnamed, list...)
	}
	return nil
}

// readNames fills in t.names from the settings of a folder.
func (t *Tokenizer) readNames(c *config) {
	// transformers lets the older file overrule the newer, unless that lists the added tokens.
	weaker, stronger := c.special, c.oldSpecial
	if c.Added != nil {
		weaker, stronger = stronger, weaker
	}
	for _, file := range []specialTokens{weaker, stronger} {
		for name, token := range file.named {
			if token != "" || t.names[name] == "" {
				t.names[name] = string(token)
			}
		}
	}
	for name, token := range classNames[c.class()] {
		if _, taken := t.names[name]; !taken && (token == "" || t.lookup(token) != none) {
			t.names[name] = token
		}
	}
}

// A tokenName is written as a string or as an object with "content".
type tokenName string

func (n *tokenName) UnmarshalJSON(data []byte) error {
	if data[0] != '{' {
		return json.Unmarshal(data, (*string)(n))
	}
	return json.Unmarshal(data, &struct{ Content *string }{(*string)(n)})
}

// tokenNames is a list that is counted before it is read.
type tokenNames []tokenName

func (n *tokenNames) UnmarshalJSON(data []byte) error {
	if list := (&scanner{data: data}).section(); list.length > maxAdded {
		return overLimit("added tokens", list.length, maxAdded)
	}
	return json.Unmarshal(data, (*[]tokenName)(n))
}
