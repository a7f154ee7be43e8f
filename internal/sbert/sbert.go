// Package sbert knows which files sentence-transformers adds to a model's folder. The hub fetches them, and llm reads them.
package sbert

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strings"

	"github.com/weft/weft/internal/jsonfile"
	"github.com/weft/weft/internal/printable"
	"github.com/weft/weft/internal/sniff"
)

const (
	// ModulesFile lists the steps from a text to its vector. The other files count only if it is there.
	ModulesFile = "modules.json"
	// ModelFile has the prompts.
	ModelFile = "config_sentence_transformers.json"

	maxModules = 16
)

// TransformerFiles are the names of the file that has the length limit. The first that exists counts.
var TransformerFiles = []string{
	"sentence_bert_config.json", "sentence_roberta_config.json", "sentence_xlm-roberta_config.json", "sentence_camembert_config.json",
}

// The kinds of module that Weft runs.
const (
	Transformer = "Transformer"
	Pooling     = "Pooling"
	Dense       = "Dense"
	Normalize   = "Normalize"
)

// Module is one step.
type Module struct {
	Type string `json:"type"` // a Python class, whose package differs from release to release
	Path string `json:"path"` // its folder, or "" for the model's own
}

// Kind returns the name of a class of sentence-transformers, and the whole Type of any other.
func (m Module) Kind() string {
	if !strings.HasPrefix(m.Type, "sentence_transformers.") {
		return m.Type
	}
	return m.Type[strings.LastIndex(m.Type, ".")+1:]
}

// ConfigFile returns the path of the settings of a Pooling or Dense module.
func (m Module) ConfigFile() string { return path.Join(m.Path, "config.json") }

// WeightsFile returns the path of the tensors of a Dense module.
func (m Module) WeightsFile() string { return path.Join(m.Path, "model.safetensors") }

// Modules reads ModulesFile. It returns none if the folder has no such file.
func Modules(folder fs.FS) ([]Module, error) {
	var modules []Module
	if err := jsonfile.DecodeFile(folder, ModulesFile, &modules); errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	if len(modules) > maxModules {
		return nil, fmt.Errorf("%s lists %d modules; the limit is %d", ModulesFile, len(modules), maxModules)
	}
	for _, m := range modules {
		if !sniff.IsLocalName(m.ConfigFile()) || printable.Text(m.Path) != m.Path {
			return nil, fmt.Errorf("%s: %.100q is not a path inside the model's folder", ModulesFile, m.Path)
		}
	}
	return modules, nil
}
