// Package checkpoint presents a GGUF file and a Hugging Face folder alike: a configuration, and
// tensors under GGUF's names.
package checkpoint

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"strings"
	"sync"

	"github.com/weft/weft/gguf"
	"github.com/weft/weft/internal/jsonfile"
	"github.com/weft/weft/llm/internal/config"
	"github.com/weft/weft/safetensors"
)

// Checkpoint is a model's open files.
type Checkpoint struct {
	Config *config.Config
	// One of these is set. The tokenizer and the chat template are found there.
	GGUF   *gguf.File
	Folder fs.FS

	tensors    map[string]tensor
	spell      func(name string) string // turns GGUF's name of a module into the file's
	file       io.Closer
	background sync.WaitGroup // goroutines that use the mapping
}

type tensor struct {
	name, dtype string
	shape       []int
	data        []byte
	release     func()
}

// Locate resolves name, a file or a folder of fsys. It reports whether the result is a GGUF file;
// if not, it is a folder, or the weights of the folder that they lie in.
func Locate(fsys fs.FS, name string) (found string, isGGUF bool, err error) {
	info, err := fs.Stat(fsys, name)
	if err != nil {
		return "", false, err
	}
	if !info.IsDir() {
		switch strings.ToLower(path.Ext(name)) {
		case ".safetensors":
			return name, false, nil
		case ".json":
			return path.Dir(name), false, nil
		}
		return name, true, nil // the GGUF reader says what else it is
	}
	entries, err := fs.ReadDir(fsys, name)
	if err != nil {
		return "", false, err
	}
	var ggufs []string
	for _, entry := range entries {
		lower := strings.ToLower(entry.Name())
		if strings.HasSuffix(lower, ".safetensors") {
			return name, false, nil
		}
		laterPart := strings.Contains(lower, "-of-0") && !strings.Contains(lower, "-00001-of-")
		if strings.HasSuffix(lower, ".gguf") && !laterPart && !strings.HasPrefix(lower, "mmproj") {
			ggufs = append(ggufs, entry.Name())
		}
	}
	switch len(ggufs) {
	case 0:
		return name, false, nil
	case 1:
		return path.Join(name, ggufs[0]), true, nil
	}
	return "", false, fmt.Errorf("the folder holds several GGUF files, so name one: %s", strings.Join(ggufs, ", "))
}

// Folder returns the folder of a result of Locate that is not a GGUF file.
func Folder(fsys fs.FS, found string) (fs.FS, error) {
	if info, err := fs.Stat(fsys, found); err == nil && !info.IsDir() {
		found = path.Dir(found)
	}
	return fs.Sub(fsys, found)
}

// Open opens a GGUF file or a Hugging Face folder of fsys.
func Open(fsys fs.FS, name string) (*Checkpoint, error) {
	name, isGGUF, err := Locate(fsys, name)
	if err != nil {
		return nil, err
	}
	if isGGUF {
		return openGGUF(fsys, name)
	}
	return openFolder(fsys, name)
}

func openGGUF(fsys fs.FS, name string) (*Checkpoint, error) {
	f, err := gguf.OpenFS(fsys, name)
	if err != nil {
		return nil, err
	}
	c := &Checkpoint{GGUF: f, file: f, tensors: map[string]tensor{}, spell: func(name string) string { return name }}
	if c.Config, err = config.FromGGUF(f); err != nil {
		return nil, errors.Join(err, f.Close())
	}
	for _, t := range f.Tensors() {
		c.tensors[t.Name] = tensor{t.Name, t.Type.String(), t.Shape, t.Data, t.Release}
	}
	return c, nil
}

func openFolder(fsys fs.FS, name string) (*Checkpoint, error) {
	folder, err := Folder(fsys, name)
	if err != nil {
		return nil, err
	}
	c := &Checkpoint{Folder: folder, tensors: map[string]tensor{}}
	if c.Config, err = readConfig(folder); err != nil {
		return nil, err
	}
	if strings.Contains(path.Base(name), "-of-0") && strings.HasSuffix(name, ".safetensors") {
		name = path.Dir(name) // one shard stands for them all
	}
	f, err := safetensors.OpenFS(fsys, name)
	if err != nil {
		return nil, err
	}
	for _, t := range f.Tensors() {
		c.tensors[t.Name] = tensor{t.Name, string(t.Type), t.Shape, t.Data, t.Release}
	}
	c.file, c.spell = f, transformersNames(c.Config.Architecture, c.tensors)
	return c, nil
}

func readConfig(folder fs.FS) (*config.Config, error) {
	data, err := jsonfile.Read(folder, "config.json")
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("the folder has no GGUF file and no config.json: %w", fs.ErrNotExist)
	}
	if err != nil {
		return nil, err
	}
	c, err := config.FromJSON(data)
	if err != nil {
		return nil, fmt.Errorf("config.json: %w", err)
	}
	data, err = jsonfile.Read(folder, "generation_config.json")
	if errors.Is(err, fs.ErrNotExist) {
		return c, nil
	}
	if err != nil {
		return nil, err
	}
	ids, err := config.StopIDs(data)
	if err != nil {
		return nil, fmt.Errorf("generation_config.json: %w", err)
	}
	c.EOS = append(c.EOS, ids...)
	return c, nil
}

// Close unmaps the files. The weights made from them must be closed first.
func (c *Checkpoint) Close() error {
	c.background.Wait()
	return c.file.Close()
}
