package config

import (
	"fmt"
	"slices"
	"strings"

	"github.com/weft/weft/internal/jsonfile"
)

// DecodeText is EnterTextConfig and then Decode, for keys. The embeddings may be tied if either level of the file says so:
// transformers has read that key from each, in turn.
func (f *JSON) DecodeText(keys *Keys) {
	outer := struct {
		Tied bool `json:"tie_word_embeddings"`
	}{keys.Tied}
	f.Decode(&outer)
	f.EnterTextConfig()
	keys.Tied = outer.Tied
	f.Decode(keys)
	keys.Tied = keys.Tied || outer.Tied
}

// TextType returns the model_type of text_config, or "" if the file states none.
func (f *JSON) TextType() string {
	var text struct {
		ModelType string `json:"model_type"`
	}
	if f.textConfig != nil {
		f.Fail(jsonfile.Decode(f.textConfig, &text))
	}
	return text.ModelType
}

// CheckTextType fails the reading if text_config is of a type that is not known.
func (f *JSON) CheckTextType(known ...string) {
	if kind := f.TextType(); kind != "" && !slices.Contains(known, kind) {
		f.Fail(Unsupported(fmt.Sprintf("architecture %.100q inside %q", kind, f.ModelType), strings.Join(known, ", ")))
	}
}
