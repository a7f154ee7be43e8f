package chat

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"sync"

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
	forTools, err := f.String("tokenizer.chat_template.tool_use")
	if err != nil && !errors.Is(err, gguf.ErrNoKey) {
		return nil, err
	}
	return sources{source, forTools}.compile(tok)
}

// sources are a model's default template and, if it has one, that named "tool_use".
type sources struct{ usual, forTools string }

func (s sources) compile(tok *tokenizer.Tokenizer) (*Template, error) {
	t, err := New(s.usual, tok)
	if err == nil && s.forTools != "" {
		t.forTools = sync.OnceValues(func() (*Template, error) { return New(s.forTools, tok) })
	}
	return t, err
}

// FromFS compiles the chat template of the Hugging Face model at the root of
// fsys, from the first of chat_template.jinja, tokenizer_config.json and
// chat_template.json that has one.
func FromFS(fsys fs.FS, tok *tokenizer.Tokenizer) (*Template, error) {
	for _, file := range []struct {
		name   string
		source func(data []byte) (sources, error)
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
		if source.usual == "" {
			continue
		}
		if source.forTools == "" {
			if source.forTools, err = readToolTemplate(fsys); err != nil {
				return nil, err
			}
		}
		return source.compile(tok)
	}
	return nil, ErrNoTemplate
}

// readToolTemplate reads the file in which transformers saves the template named "tool_use", if it is there.
func readToolTemplate(fsys fs.FS) (string, error) {
	data, err := jsonfile.Read(fsys, "additional_chat_templates/tool_use.jinja")
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	if err != nil {
		return "", err
	}
	return jsonfile.Text(data)
}

func fromText(data []byte) (found sources, err error) {
	// Without this, an empty file would pass for no template.
	if err := jsonfile.Impostor(data); err != nil {
		return found, err
	}
	found.usual, err = jsonfile.Text(data)
	return found, err
}

// fromConfig reads "chat_template": a string, or a list of named ones.
func fromConfig(data []byte) (found sources, err error) {
	var config struct {
		Template json.RawMessage `json:"chat_template"`
	}
	if err := jsonfile.Decode(data, &config); err != nil || config.Template == nil {
		return found, err
	}
	if json.Unmarshal(config.Template, &found.usual) == nil {
		return found, nil
	}
	var named []struct{ Name, Template string }
	if json.Unmarshal(config.Template, &named) != nil {
		return found, errors.New(`"chat_template" must be a string or a list of named templates`)
	}
	var others []string
	for _, n := range named {
		if n.Name == "default" || len(named) == 1 {
			found.usual = n.Template
			continue
		}
		others = append(others, n.Name)
		if n.Name == "tool_use" {
			found.forTools = n.Template
		}
	}
	if len(named) > 0 && len(others) == len(named) {
		return found, fmt.Errorf(`none of the chat templates %.40q is named "default"`, others[:min(len(others), 8)])
	}
	return found, nil
}
