package checkpoint

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io/fs"
	"regexp"
	"slices"
	"strings"

	"github.com/weft/weft/gguf"
	"github.com/weft/weft/internal/jsonfile"
	"github.com/weft/weft/llm/internal/config"
)

// kind is something that is published like a language model, and often with the settings of one, but generates no text.
type kind struct{ what, advice string }

const (
	openTheTarget = "it only guesses tokens for another model to check, so open that model"
	rerankers     = "; the rerankers that can be run are cross-encoders of BERT, RoBERTa, XLM-RoBERTa and MPNet"
)

var (
	rewardModel     = kind{"a reward model", "it scores text, and generates none"}
	classifier      = kind{"a sequence classifier, such as a reward model or a reranker", rewardModel.advice + rerankers}
	tokenClassifier = kind{"a token classifier", "it labels tokens, and generates no text"}
	spanFinder      = kind{"an extractive question-answering model", "it marks an answer in a passage, and generates no text"}

	eagleHead  = kind{"an EAGLE draft head", openTheTarget}
	medusaHead = kind{"a Medusa draft head", openTheTarget}
	mtpHead    = kind{"a multi-token prediction (MTP) draft head", openTheTarget}
	draftHead  = kind{"a draft head for speculative decoding", openTheTarget}

	loraAdapter = kind{"a LoRA adapter", "merge it into its base model, with PEFT's merge_and_unload or llama-export-lora, and open the result"}

	projector        = kind{"a multimodal projector (mmproj)", "open the language model that it was published with"}
	importanceMatrix = kind{"an importance matrix (imatrix)", "it guides a quantiser, so open one of the quantised models"}
	controlVector    = kind{"a control vector", "it steers another model, so open that model"}
)

// refuse returns the error for a checkpoint of this kind. evidence says how that is known.
func (k kind) refuse(evidence string) error {
	return fmt.Errorf("it is %s (%s), which is %w: %s", k.what, evidence, config.ErrUnsupported, k.advice)
}

// sign is a name that gives a kind away.
type sign struct {
	pattern *regexp.Regexp
	kind    kind
}

// architectureSigns are for config.json's architectures and model_type, and for GGUF's architecture and type.
var architectureSigns = []sign{
	{regexp.MustCompile(`(?i)reward|ForScore|ForPreference`), rewardModel},
	{regexp.MustCompile(`ForSequenceClassification|ForMultipleChoice`), classifier},
	{regexp.MustCompile(`ForTokenClassification`), tokenClassifier},
	{regexp.MustCompile(`ForQuestionAnswering`), spanFinder},
	{regexp.MustCompile(`(?i)eagle3|eagle$|^eagle.*(CausalLM|Speculator|DraftModel)`), eagleHead},
	{regexp.MustCompile(`(?i)^medusa(model)?$`), medusaHead},
	{regexp.MustCompile(`(?i)(mtp|nextn)(model)?$`), mtpHead},
	{regexp.MustCompile(`(?i)speculator|DraftModel|^dflash|^dspark|[-_]assistant$`), draftHead},
	{regexp.MustCompile(`^adapter$`), loraAdapter},
	{regexp.MustCompile(`^(mmproj|clip-vision)$`), projector},
	{regexp.MustCompile(`^imatrix$`), importanceMatrix},
	{regexp.MustCompile(`^controlvector$`), controlVector},
}

// crossEncoder matches the architectures of the classifiers that can be run, as rerankers.
var crossEncoder = regexp.MustCompile(`^(Bert|Roberta|XLMRoberta|Camembert|MPNet)ForSequenceClassification$`)

// replacementSigns are tensors that take the place of a language model's input or output.
var replacementSigns = []sign{
	{regexp.MustCompile(`^(score|classifier|cls)\.`), classifier},
	{regexp.MustCompile(`^qa_outputs\.`), spanFinder},
	{regexp.MustCompile(`^(model\.)?fc\.weight$|^midlayer\.`), eagleHead},
}

// additionSigns are tensors that a whole language model may carry as well, so they only explain why one was not found.
var additionSigns = []sign{
	{regexp.MustCompile(`\.lora_[AaBb]\b`), loraAdapter},
	{regexp.MustCompile(`^(v_head|value_head|reward_head|regression_layer)\.`), rewardModel},
}

// draftSigns are like additionSigns, but so many whole models carry them that they explain only why no layer was found.
var draftSigns = []sign{
	{regexp.MustCompile(`medusa_head|^\d+\.\d+\.linear\.`), medusaHead},
	{regexp.MustCompile(`(^|\.)(mtp|mtp_layers|nextn|eh_proj)\.`), mtpHead},
}

// refuseBySigns returns the error for the first sign that one of the names shows, or nil. source is what they are names of.
func refuseBySigns(signs []sign, source string, names ...string) error {
	for _, s := range signs {
		if at := slices.IndexFunc(names, s.pattern.MatchString); at >= 0 {
			return s.kind.refuse(fmt.Sprintf("%s %.100q", source, names[at]))
		}
	}
	return nil
}

// checkKindOfConfig refuses a config.json that does not describe a language model.
func checkKindOfConfig(text []byte) error {
	var file struct {
		Architectures []string        `json:"architectures"`
		ModelType     string          `json:"model_type"`
		Speculator    string          `json:"speculators_model_type"`
		DraftVocab    int             `json:"draft_vocab_size"`
		MedusaHeads   json.RawMessage `json:"medusa_num_heads"`
	}
	_ = jsonfile.Decode(text, &file) // what can be read is enough; the family reports a file that is damaged
	file.Architectures = slices.DeleteFunc(file.Architectures, crossEncoder.MatchString)
	if err := refuseBySigns(architectureSigns, "architecture", append(file.Architectures, file.ModelType, file.Speculator)...); err != nil {
		return err
	}
	switch {
	case file.DraftVocab > 0:
		return eagleHead.refuse("config.json has draft_vocab_size")
	case file.MedusaHeads != nil && file.ModelType == "": // with a type, the base model may be there too
		return medusaHead.refuse("config.json has medusa_num_heads")
	}
	return nil
}

// checkKindOfGGUF refuses a file whose metadata does not describe a language model.
func checkKindOfGGUF(f *gguf.File) error {
	// A key that is absent or of another type reads as zero, which is no sign.
	fileType, _ := f.String("general.type")
	architecture, _ := f.String("general.architecture")
	draftLayers, _ := f.Int(architecture + ".nextn_predict_layers")
	inFirstLayer := func(t gguf.Tensor) bool { return strings.HasPrefix(t.Name, "blk.0.") }
	switch {
	case architecture == "clip":
		return projector.refuse(`architecture "clip"`)
	case draftLayers > 0 && !slices.ContainsFunc(f.Tensors(), inFirstLayer):
		return mtpHead.refuse("it has nextn_predict_layers, and lacks the layers before them")
	}
	return cmp.Or(refuseBySigns(architectureSigns, "general.type", fileType), refuseBySigns(architectureSigns, "architecture", architecture))
}

// AdapterFile holds the settings of a PEFT adapter.
const AdapterFile = "adapter_config.json"

// RefuseAdapter returns the error for a folder that holds an adapter and no whole model, or nil.
func RefuseAdapter(folder fs.FS) error {
	var file struct {
		Method string `json:"peft_type"`
		Base   string `json:"base_model_name_or_path"`
	}
	if jsonfile.DecodeFile(folder, AdapterFile, &file) != nil {
		return nil
	}
	entries, _ := fs.ReadDir(folder, ".") // if it cannot be listed, no model is found in it either
	if slices.ContainsFunc(entries, isModelWeights) {
		return nil
	}
	adapter, evidence := loraAdapter, "it has "+AdapterFile
	if file.Method != "" && !strings.EqualFold(file.Method, "lora") {
		adapter.what = fmt.Sprintf("a PEFT adapter of type %.40q", file.Method)
	}
	if file.Base != "" {
		evidence += fmt.Sprintf(", for the base model %.200q", file.Base)
	}
	return adapter.refuse(evidence)
}

// isModelWeights reports whether a file holds the weights of a whole model. One that was merged often keeps its adapter.
func isModelWeights(file fs.DirEntry) bool {
	name := strings.ToLower(file.Name())
	return strings.HasPrefix(name, "pytorch_model") || strings.HasSuffix(name, ".safetensors") && !strings.Contains(name, "adapter")
}
