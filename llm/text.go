package llm

import (
	"context"
	"errors"
	"io/fs"

	"github.com/weft/weft/gguf"
	"github.com/weft/weft/llm/internal/chat"
	"github.com/weft/weft/llm/internal/checkpoint"
	"github.com/weft/weft/tokenizer"
)

// text is what turns strings into ids.
type text struct {
	tokenizer   *tokenizer.Tokenizer // nil if there is none
	template    *chat.Template
	templateErr error // why template is nil: that matters to Chat alone
}

// hasTemplate counts one that does not compile, whose error Chat then gives.
func (t text) hasTemplate() bool {
	return t.tokenizer != nil && !errors.Is(t.templateErr, chat.ErrNoTemplate)
}

func (t text) isSpecial(id int32) bool {
	return t.tokenizer.Decode([]int32{id}, tokenizer.DecodeOptions{SkipSpecial: true, Continue: true}) == ""
}

// truncate returns the first ids of a list, and keeps at its end the special token that ends every text.
func (t text) truncate(ids []int32, limit int) []int32 {
	if t.tokenizer != nil {
		specials, _ := t.tokenizer.Encode("", tokenizer.EncodeOptions{AddSpecial: true}) // an empty text cannot fail
		if last := ids[len(ids)-1]; len(specials) > 0 && last == specials[len(specials)-1] {
			return append(ids[:limit-1:limit-1], last)
		}
	}
	return ids[:limit]
}

func readText(files *checkpoint.Checkpoint, opt Options) (t text, err error) {
	if opt.NoTokenizer {
		return t, nil
	}
	t.tokenizer, err = readTokenizer(files.GGUF, files.Folder)
	switch {
	case errors.Is(err, tokenizer.ErrNotFound):
		return t, nil
	case err != nil:
		return t, err
	case opt.ChatTemplate != "":
		if t.template, err = chat.New(opt.ChatTemplate, t.tokenizer); err != nil {
			return t, invalid("ChatTemplate: %w", err)
		}
	case files.GGUF != nil:
		t.template, t.templateErr = chat.FromGGUF(files.GGUF, t.tokenizer)
	default:
		t.template, t.templateErr = chat.FromFS(files.Folder, t.tokenizer)
	}
	return t, nil
}

func readTokenizer(file *gguf.File, folder fs.FS) (*tokenizer.Tokenizer, error) {
	if file != nil {
		return tokenizer.FromGGUF(file)
	}
	return tokenizer.FromFS(folder)
}

// OpenTokenizer finds a model as [Open] does and reads only its tokenizer, so it takes a
// vocabulary with no weights too, and any architecture. Of opt it uses Hub.
func OpenTokenizer(ctx context.Context, name string, opt Options) (*tokenizer.Tokenizer, error) {
	s, err := findTokenizer(ctx, name, opt)
	if err != nil {
		return nil, err
	}
	t, err := s.tokenizer()
	if err != nil {
		return nil, s.fail(err)
	}
	return t, nil
}

func (s source) tokenizer() (*tokenizer.Tokenizer, error) {
	name, isGGUF, err := checkpoint.Locate(s.fsys, s.path)
	if err != nil {
		return nil, err
	}
	if !isGGUF {
		folder, err := checkpoint.Folder(s.fsys, name)
		if err != nil {
			return nil, err
		}
		return tokenizer.FromFS(folder)
	}
	file, err := gguf.OpenFS(s.fsys, name)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }() // it was only read
	return tokenizer.FromGGUF(file)
}
