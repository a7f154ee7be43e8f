package chat

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"

	"github.com/weft/weft/gguf"
	"github.com/weft/weft/internal/jsonfile"
	"github.com/weft/weft/tokenizer"
)

// FromGGUF compiles the chat template in a GGUF file.
func FromGGUF(f *gguf.File, tok *tokenizer.Tokenizer) (*Template, error) {
	source, err := f.String("tokenizer.chat_template")
	if errors.Is(err, gguf.ErrNoKey) || err == nil && source == "" {
		return nil, ErrNoTemplate
	}
	if err != nil {
		return nil, err
	}
	return New(source, tok)
}

// FromFS compiles the chat template of the Hugging Face model at the root of
// fsys, from the first of chat_template.jinja, tokenizer_config.json and
// chat_template.json that has one.
func FromFS(fsys fs.FS, tok *tokenizer.Tokenizer) (*Template, error) {
	for _, file := range []struct {
		name   string
		source func(data []byte) (string, error)
	}{{"chat_template.jinja", fromText}, {"tokenizer_config.json", fromConfig}, {"chat_template.json", fromConfig}} {
		data, err := jsonfile.Read(fsys, file.name)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			return nil, err
		}
		source, err := file.source(data)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", file.name, err)
		}
		if source != "" {
			return New(source, tok)
		}
	}
	return nil, ErrNoTemplate
}

func fromText(data []byte) (string, error) {
	// Without this, an empty file would pass for no template.
	if err := jsonfile.Impostor(data); err != nil {
		return "", err
	}
	return jsonfile.Text(data)
}

// fromConfig reads "chat_template": a string, or a list of named ones.
func fromConfig(data []byte) (string, error) {
	var config struct {
		Template json.RawMessage `json:"chat_template"`
	}
	if err := jsonfile.Decode(data, &config); err != nil || config.Template == nil {
		return "", err
	}
	var source string
	if json.Unmarshal(config.Template, &source) == nil {
		return source, nil
	}
	var named []struct{ Name, Template string }
	if json.Unmarshal(config.Template, &named) != nil {
		return "", errors.New(`"chat_template" must be a string or a list of named templates`)
	}
	var names []string
	for _, n := range named {
		if n.Name == "default" || len(named) == 1 {
			return n.Template, nil
		}
		names = append(names, n.Name)
	}
	if names == nil {
		return "", nil
	}
	return "", fmt.Errorf(`none of the chat templates %.40q is named "default"`, names[:min(len(names), 8)])
}
