package config

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/weft/weft/internal/jsonfile"
	"github.com/weft/weft/internal/sbert"
)

// pooledVector is what sentence-transformers calls the value that its modules pass on after the pooling.
const pooledVector = "sentence_embedding"

// folderReader fills in a Head from a folder's sentence-transformers files.
type folderReader struct {
	reader
	folder fs.FS
	head   Head
}

// ReadHead reads the sentence-transformers files of a folder, whose modules are given. pooling, unless empty, replaces
// theirs. classifies says that the model has a classifier, which is its head if there is no pooling.
func ReadHead(folder fs.FS, modules []sbert.Module, pooling Pooling, classifies bool) (Head, error) {
	r := &folderReader{folder: folder, head: Head{Pooling: pooling}}
	r.readModules(modules)
	if classifies && r.head.Pooling == "" {
		r.head.Scores, r.head.Pooling = true, FirstPooling
	}
	activation := r.readModelConfig()
	r.readTokenizerConfig()
	if len(modules) > 0 {
		r.readTransformerConfig()
		activation = cmp.Or(r.readPrompts(), activation)
	}
	if r.head.Scores {
		r.head.GivesLogits = r.activation(cmp.Or(activation, "torch.nn.Sigmoid"), "Identity", "Sigmoid") == "Identity"
	}
	return r.head, r.err
}

// optional decodes a file, and reports whether it is there.
func (r *folderReader) optional(file string, into any) bool {
	err := jsonfile.DecodeFile(r.folder, file, into)
	if errors.Is(err, fs.ErrNotExist) {
		return false
	}
	r.Fail(err)
	return true
}

func (r *folderReader) required(file string, into any) {
	if !r.optional(file, into) {
		r.Fail(fmt.Errorf("%s, which %s asks for, is missing", file, sbert.ModulesFile))
	}
}

func (r *folderReader) refuse(file, format string, args ...any) {
	r.Fail(fmt.Errorf("%s: %w", file, Unsupported(fmt.Sprintf(format, args...), "")))
}

func (r *folderReader) readModules(modules []sbert.Module) {
	for i, module := range modules {
		switch kind := module.Kind(); {
		case i == 0 && kind == sbert.Transformer && path.Clean(module.Path) == ".":
		case i == 1 && kind == sbert.Pooling:
			r.readPooling(module)
		case i > 1 && kind == sbert.Dense && !r.head.Normalizes:
			r.readDense(module)
		case i > 1 && kind == sbert.Normalize:
			r.head.Normalizes = true
		default:
			r.Fail(Unsupported(fmt.Sprintf("%s: module %d, %.100q in the folder %.100q,", sbert.ModulesFile, i, kind, module.Path),
				"a Transformer in the model's own folder, then Pooling, then any Dense layers, then Normalize"))
		}
	}
}

// names is a string or a list of them.
type names []string

func (n *names) UnmarshalJSON(data []byte) error {
	if data[0] == '"' {
		data = fmt.Appendf(nil, "[%s]", data)
	}
	return json.Unmarshal(data, (*[]string)(n))
}

// poolingNames has each pooling as current files name it, and as older ones do after "pooling_mode_".
var poolingNames = map[string]Pooling{
	"mean": MeanPooling, "mean_tokens": MeanPooling,
	"max": MaxPooling, "max_tokens": MaxPooling,
	"cls": FirstPooling, "cls_token": FirstPooling,
	"lasttoken": LastPooling,
}

func (r *folderReader) readPooling(module sbert.Module) {
	file := struct {
		Modes         names `json:"pooling_mode"`
		IncludePrompt bool  `json:"include_prompt"`
	}{IncludePrompt: true}
	r.required(module.ConfigFile(), &file)
	r.head.SkipsPrompt = !file.IncludePrompt
	if r.head.Pooling != "" {
		return
	}
	if file.Modes == nil { // older files have a flag for each
		var flags map[string]any
		r.required(module.ConfigFile(), &flags)
		for _, key := range slices.Sorted(maps.Keys(flags)) {
			if mode, ok := strings.CutPrefix(key, "pooling_mode_"); ok && flags[key] == true {
				file.Modes = append(file.Modes, mode)
			}
		}
	}
	mode := cmp.Or(strings.Join(file.Modes, " with "), "mean")
	if r.head.Pooling = poolingNames[mode]; r.head.Pooling == "" {
		r.Fail(Unsupported(fmt.Sprintf("%s: pooling by %.100q", module.ConfigFile(), mode), "one of cls, lasttoken, max and mean"))
	}
}

func (r *folderReader) readDense(module sbert.Module) {
	file := struct {
		Inputs     int    `json:"in_features"`
		Outputs    int    `json:"out_features"`
		Bias       bool   `json:"bias"`
		Activation string `json:"activation_function"`
		Residual   bool   `json:"use_residual"`
		Reads      string `json:"module_input_name"`
		Writes     string `json:"module_output_name"`
	}{Bias: true, Activation: "torch.nn.Tanh", Reads: pooledVector, Writes: pooledVector}
	r.required(module.ConfigFile(), &file)
	if file.Residual {
		r.refuse(module.ConfigFile(), "use_residual")
	}
	if file.Reads != pooledVector || file.Writes != pooledVector {
		r.refuse(module.ConfigFile(), "a dense layer from %.60q to %.60q", file.Reads, file.Writes)
	}
	r.head.Dense = append(r.head.Dense, Dense{
		Module: path.Join(module.Path, "linear"), File: module.WeightsFile(),
		Inputs: file.Inputs, Outputs: file.Outputs, Bias: file.Bias,
		Tanh: r.activation(file.Activation, "Identity", "Tanh") == "Tanh",
	})
}

// activation returns the name of a class of PyTorch, which must be among those known.
func (r *folderReader) activation(class string, known ...string) string {
	name := class[strings.LastIndex(class, ".")+1:]
	if !strings.HasPrefix(class, "torch.") || !slices.Contains(known, name) {
		r.Fail(Unsupported(fmt.Sprintf("the activation %.100q after the pooling", class), strings.Join(known, ", ")))
	}
	return name
}

// readModelConfig returns a cross-encoder's activation, if config.json has it in either of the places that it once had.
func (r *folderReader) readModelConfig() (activation string) {
	file := struct {
		Causal bool   `json:"is_causal"`
		Oldest string `json:"sbert_ce_default_activation_function"`
		Older  struct {
			Activation string `json:"activation_fn"`
		} `json:"sentence_transformers"`
	}{Causal: true}
	r.optional("config.json", &file)
	if !file.Causal {
		r.refuse("config.json", "is_causal: false")
	}
	return cmp.Or(file.Older.Activation, file.Oldest)
}

func (r *folderReader) readTokenizerConfig() {
	const name = "tokenizer_config.json"
	var file struct {
		MaxTokens float64 `json:"model_max_length"` // 1e30 if there is no limit
		Side      string  `json:"truncation_side"`
	}
	r.optional(name, &file)
	r.head.MaxTokens = int(min(max(file.MaxTokens, 0), MaxContext))
	if file.Side == "left" {
		r.refuse(name, "truncation_side: left")
	}
}

func (r *folderReader) readTransformerConfig() {
	for _, name := range sbert.TransformerFiles {
		var file struct {
			MaxTokens  int            `json:"max_seq_length"`
			Lowercases bool           `json:"do_lower_case"`
			Task       string         `json:"transformer_task"`
			Modalities map[string]any `json:"modality_config"`
			Processing map[string]any `json:"processing_kwargs"`
			Query      int            `json:"query_length"`
			Document   int            `json:"document_length"`
		}
		if !r.optional(name, &file) {
			continue
		}
		r.head.MaxTokens, r.head.Lowercases = cmp.Or(file.MaxTokens, r.head.MaxTokens), file.Lowercases
		switch {
		case !slices.Contains([]string{"", "feature-extraction", "sequence-classification"}, file.Task):
			r.refuse(name, "transformer_task %.60q", file.Task)
		case file.Modalities["message"] != nil:
			r.refuse(name, `the modality "message", which puts each text through the chat template,`)
		case len(file.Processing) > 0:
			r.refuse(name, "processing_kwargs")
		case file.Query != 0 || file.Document != 0:
			r.refuse(name, "query_length or document_length")
		}
		return
	}
}

// readPrompts also returns a cross-encoder's activation, which current releases keep in the same file.
func (r *folderReader) readPrompts() (activation string) {
	var file struct {
		Kind          string            `json:"model_type"`
		Prompts       map[string]string `json:"prompts"`
		DefaultPrompt string            `json:"default_prompt_name"`
		Dimensions    int               `json:"truncate_dim"`
		Activation    string            `json:"activation_fn"`
	}
	r.optional(sbert.ModelFile, &file)
	if kind := cmp.Or(file.Kind, "SentenceTransformer"); kind != "SentenceTransformer" && (kind != "CrossEncoder" || !r.head.Scores) {
		r.refuse(sbert.ModelFile, "a %.60q with these modules", kind)
	}
	if _, ok := file.Prompts[file.DefaultPrompt]; !ok && file.DefaultPrompt != "" {
		r.Fail(fmt.Errorf("%s: default_prompt_name is %.60q, which is none of its prompts", sbert.ModelFile, file.DefaultPrompt))
	}
	r.head.Prompts, r.head.DefaultPrompt, r.head.Dimensions = file.Prompts, file.DefaultPrompt, file.Dimensions
	return file.Activation
}
