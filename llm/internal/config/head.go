package config

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
)

// Pooling is a way to make one vector of the states of a text's tokens.
type Pooling string

// The poolings. NoPooling asks for a model that generates.
const (
	MeanPooling  Pooling = "mean"
	MaxPooling   Pooling = "max"
	FirstPooling Pooling = "cls"
	LastPooling  Pooling = "last"
	NoPooling    Pooling = "none"
)

// Head is what turns the states of a text's tokens into its vector or, in a cross-encoder, its score.
type Head struct {
	Pooling     Pooling // empty if nothing has said which
	SkipsPrompt bool    // the prompt's tokens are not pooled
	Dense       []Dense
	Normalizes  bool
	Dimensions  int // how many values are kept unless the caller says; 0 means all

	Scores      bool // the model is a cross-encoder, whose classifier follows the pooling
	GivesLogits bool // its score is not to go through a sigmoid

	MaxTokens     int // the length limit, if it is less than the model has positions for
	Lowercases    bool
	Prompts       map[string]string
	DefaultPrompt string // a key of Prompts, or empty
}

// Dense is a linear layer after the pooling.
type Dense struct {
	Module          string // the name of its tensors
	File            string // where they lie, if not among the model's own
	Inputs, Outputs int
	Bias, Tanh      bool
}

// Width returns the number of values that the last layer gives, if the states have hidden.
func (h *Head) Width(hidden int) int {
	if len(h.Dense) == 0 {
		return hidden
	}
	return h.Dense[len(h.Dense)-1].Outputs
}

// Limit returns the most tokens of a text, if the model has that many positions.
func (h *Head) Limit(positions int) int { return min(cmp.Or(h.MaxTokens, positions), positions) }

// Check requires that each layer takes what the one before it gives.
func (h *Head) Check(hidden int) error {
	width := hidden
	for _, layer := range h.Dense {
		if layer.Inputs != width || layer.Outputs < 1 || layer.Outputs > MaxWidth {
			return fmt.Errorf("dense layer %s turns %d values into %d, but it is given %d", layer.Module, layer.Inputs, layer.Outputs, width)
		}
		width = layer.Outputs
	}
	if h.MaxTokens < 0 || h.Dimensions < 0 {
		return errors.New("max_seq_length or truncate_dim is negative")
	}
	return nil
}

// ggufPoolings are the values of pooling_type. The last, which llama.cpp calls rank, is a classifier's.
var ggufPoolings = []Pooling{"", MeanPooling, FirstPooling, LastPooling, ""}

// Head reads the pooling and the dense layers. The format has no key for normalisation, which llama.cpp applies to all.
func (f *GGUF) Head() Head {
	head := Head{Normalizes: true}
	if kind := f.Int("pooling_type", 0); kind >= 0 && kind < len(ggufPoolings) {
		head.Pooling = ggufPoolings[kind]
	} else {
		f.Fail(Unsupported(fmt.Sprintf("%s %d", f.fullKey("pooling_type"), kind), "mean, cls, last"))
	}
	for _, module := range []string{"dense_2", "dense_3"} {
		if shape := f.TensorShape(module + ".weight"); len(shape) == 2 {
			head.Dense = append(head.Dense, Dense{Module: module, Outputs: shape[0], Inputs: shape[1], Bias: f.HasTensor(module + ".bias")})
		}
	}
	return head
}

// IsKnown reports whether p is one of the constants.
func (p Pooling) IsKnown() bool {
	return slices.Contains([]Pooling{MeanPooling, MaxPooling, FirstPooling, LastPooling, NoPooling}, p)
}
