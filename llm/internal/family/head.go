package family

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/weft/weft/internal/sbert"
	"github.com/weft/weft/llm/internal/checkpoint"
	"github.com/weft/weft/llm/internal/config"
)

// readHead sets Head if the model embeds or reranks: if it is an encoder, or if its files or the caller name a pooling.
func (s *Settings) readHead(files *checkpoint.Checkpoint, pooling config.Pooling) (err error) {
	switch {
	case pooling == config.NoPooling && s.Bidirectional:
		return errors.New(`it is an encoder, which generates no text, so its pooling cannot be "none"`)
	case pooling == config.NoPooling, pooling == "" && !s.pools:
		return nil
	case !s.pools:
		return config.Unsupported(fmt.Sprintf("embedding with architecture %q", s.Family), strings.Join(PoolingNames(), ", "))
	case files.GGUF != nil:
		err = s.headOfGGUF(files, pooling)
	default:
		err = s.headOfFolder(files, pooling)
	}
	if err != nil || s.Head == nil {
		return err
	}
	if s.Head.Scores && s.Labels != 1 {
		return fmt.Errorf("it is a classifier with %d labels, which is %w: a reranker has one", s.Labels, config.ErrUnsupported)
	}
	return s.Head.Check(s.Hidden)
}

func (s *Settings) headOfFolder(files *checkpoint.Checkpoint, pooling config.Pooling) error {
	modules, err := sbert.Modules(files.Folder)
	hasPooling := slices.ContainsFunc(modules, func(m sbert.Module) bool { return m.Kind() == sbert.Pooling })
	if err != nil || !s.Bidirectional && !hasPooling && pooling == "" {
		return err
	}
	head, err := config.ReadHead(files.Folder, modules, pooling, s.Labels > 0)
	if err != nil {
		return err
	}
	for _, layer := range head.Dense {
		if err := files.AddWeights(layer.File); err != nil {
			return err
		}
	}
	s.Head = &head
	return nil
}

func (s *Settings) headOfGGUF(files *checkpoint.Checkpoint, pooling config.Pooling) error {
	f, err := config.NewGGUF(files.GGUF)
	if err != nil {
		return err
	}
	head := f.Head()
	head.Pooling = cmp.Or(pooling, head.Pooling)
	if s.Labels > 0 && pooling == "" {
		head = config.Head{Scores: true, Pooling: config.FirstPooling}
	}
	if s.Bidirectional || head.Pooling != "" {
		s.Head = &head
	}
	return f.Err()
}

// PoolingNames lists the families that can embed.
func PoolingNames() (names []string) {
	for _, r := range families {
		if r.pools {
			names = append(names, r.modelTypes[0])
		}
	}
	return names
}
