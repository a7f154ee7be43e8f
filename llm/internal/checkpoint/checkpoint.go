// Package checkpoint presents a GGUF file and a Hugging Face folder alike, as tensors of any rank and their quantisation.
// It knows no family: the caller gives each tensor's name in both formats.
package checkpoint

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"strings"
	"sync"

	"github.com/weft/weft/gguf"
	"github.com/weft/weft/internal/jsonfile"
	"github.com/weft/weft/safetensors"
)

// Checkpoint is a model's open files.
type Checkpoint struct {
	// One of these is set. The settings, the tokenizer and the chat template are found there.
	GGUF   *gguf.File
	Folder fs.FS
	// ConfigJSON is the text of the folder's config.json.
	ConfigJSON []byte
	// NoFP8Products has Load pass over the 8-bit activations that the settings declare.
	NoFP8Products bool

	// A folder's weights are opened by the survey, so that a model of an unknown family is refused for that first.
	openWeights  func() error
	quantization quantization

	tensors    map[string]tensor
	copies     map[[2]string]bool // the answers of areCopies, by the tensors' names
	comparing  sync.Mutex         // guards copies, since the ranks of one process may share the files
	files      []io.Closer
	background sync.WaitGroup // goroutines that use the mapping
}

// Open opens a GGUF file or a Hugging Face folder of fsys, unless its settings show that it is no language model.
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
	if err := checkKindOfGGUF(f); err != nil {
		_ = f.Close() // it was only read
		return nil, err
	}
	c := &Checkpoint{GGUF: f, files: []io.Closer{f}, tensors: map[string]tensor{}, copies: map[[2]string]bool{}}
	for _, t := range f.Tensors() {
		c.tensors[t.Name] = tensor{name: t.Name, dtype: t.Type.String(), shape: t.Shape, data: t.Data, release: t.Release}
	}
	return c, nil
}

func openFolder(fsys fs.FS, name string) (*Checkpoint, error) {
	folder, err := Folder(fsys, name)
	if err != nil {
		return nil, err
	}
	text, err := jsonfile.Read(folder, "config.json")
	if errors.Is(err, fs.ErrNotExist) {
		return nil, cmp.Or(RefuseAdapter(folder), fmt.Errorf("the folder has no GGUF file and no config.json: %w", fs.ErrNotExist))
	}
	if err != nil {
		return nil, err
	}
	if err := checkKindOfConfig(text); err != nil {
		return nil, err
	}
	if strings.Contains(path.Base(name), "-of-0") && strings.HasSuffix(name, ".safetensors") {
		name = path.Dir(name) // one shard stands for them all
	}
	c := &Checkpoint{Folder: folder, ConfigJSON: text, tensors: map[string]tensor{}, copies: map[[2]string]bool{}}
	c.openWeights = sync.OnceValue(func() error { return c.openSafetensors(fsys, name) })
	return c, nil
}

func (c *Checkpoint) openSafetensors(fsys fs.FS, name string) (err error) {
	if err := RefuseAdapter(c.Folder); err != nil {
		return err
	}
	if c.quantization, err = readQuantization(c.ConfigJSON); err != nil {
		return fmt.Errorf("config.json: %w", err)
	}
	f, err := safetensors.OpenFS(fsys, name)
	if err != nil {
		return err
	}
	c.addTensors(f, "")
	if c.quantization.method == undeclared {
		c.quantization = c.readSideFiles()
	}
	return nil
}

// AddWeights opens a further safetensors file of the model's folder. Its tensors' names get the file's own folder before
// them, as in "2_Dense/linear.weight".
func (c *Checkpoint) AddWeights(name string) error {
	f, err := safetensors.OpenFS(c.Folder, name)
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%s is missing; if the weights there are a PyTorch pickle, load the model with sentence-transformers and save it again", name)
	}
	if err != nil {
		return err
	}
	c.addTensors(f, path.Dir(name)+"/")
	return nil
}

func (c *Checkpoint) addTensors(f *safetensors.File, prefix string) {
	c.files = append(c.files, f)
	for _, t := range f.Tensors() {
		name := prefix + t.Name
		c.tensors[name] = tensor{name: name, dtype: string(t.Type), shape: t.Shape, data: t.Data, release: t.Release}
	}
}

// Close unmaps the files. The weights made from them must be closed first.
func (c *Checkpoint) Close() (err error) {
	c.background.Wait()
	for _, f := range c.files {
		err = errors.Join(err, f.Close())
	}
	return err
}
