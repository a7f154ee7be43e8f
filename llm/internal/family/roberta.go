package family

import (
	"github.com/weft/weft/llm/internal/checkpoint"
	"github.com/weft/weft/llm/internal/config"
	"github.com/weft/weft/llm/internal/nn"
)

// roberta is RoBERTa, and XLM-RoBERTa and CamemBERT, which differ from it only in their tokenizers. It is BERT with
// positions that start after the id of the padding token.
type roberta struct{ bert }

// The layers of RoBERTa's classifier, and of MPNet's.
var (
	classifierHidden = checkpoint.Name{Safetensors: "classifier.dense"}
	classifierOutput = checkpoint.Name{Safetensors: "classifier.out_proj"}
)

func (e *roberta) readJSON(f *config.JSON) config.Decoder {
	keys := bertKeys()
	if f.ModelType == "roberta" {
		keys.Vocab = 50265
	}
	own := struct {
		Padding int `json:"pad_token_id"`
	}{Padding: 1}
	f.Decode(&keys, &own)
	f.InRange("pad_token_id", float64(own.Padding), 0, config.MaxContext)
	e.types, e.firstPosition = keys.Types, own.Padding+1
	return f.Encoder(&keys, e.firstPosition)
}

func (e *roberta) build(b *nn.Builder) nn.Network {
	return e.encoder(b, findBERTNames(b, "roberta."), classifierHidden, classifierOutput)
}
