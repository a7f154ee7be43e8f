package tinymodel

import (
	"fmt"
	"strings"
	"testing/fstest"

	"github.com/weft/weft/tools/modeltest"
)

// TextTokens is the length limit of Embedder and Reranker, whose other sizes are Chat's.
const TextTokens = 128

// Embedder returns a sentence-transformers folder: a BERT with mean pooling, whose vectors have Hidden values and length 1.
// Its prompts are "query: " and "passage: ". Each printable ASCII character but the space is a token, whatever its case, and
// a text gets two special tokens.
func Embedder() fstest.MapFS {
	module := func(kind, path string) map[string]string {
		return map[string]string{"type": "sentence_transformers.models." + kind, "path": path}
	}
	files := bertFolder("BertModel", bertWeights(""))
	files["modules.json"] = JSON([]any{module("Transformer", ""), module("Pooling", "1_Pooling"), module("Normalize", "2_Normalize")})
	files["1_Pooling/config.json"] = JSON(map[string]any{"pooling_mode_mean_tokens": true})
	files["config_sentence_transformers.json"] = JSON(map[string]any{"prompts": map[string]string{"query": "query: ", "document": "passage: "}})
	return files
}

// Reranker returns a cross-encoder with Embedder's tokenizer, whose scores lie between 0 and 1. A pair gets three special tokens.
func Reranker() fstest.MapFS {
	w := bertWeights("bert.")
	w.linear("bert.pooler.dense", Hidden, Hidden)
	w.linear("classifier", 1, Hidden)
	return bertFolder("BertForSequenceClassification", w)
}

func bertFolder(architecture string, w *weights) fstest.MapFS {
	words := []string{"[PAD]", "[UNK]", "[CLS]", "[SEP]"}
	for c := '!'; c <= '~'; c++ {
		words = append(words, string(c), "##"+string(c))
	}
	return fstest.MapFS{
		"config.json": JSON(map[string]any{
			"model_type": "bert", "architectures": []string{architecture}, "id2label": map[int]string{0: "LABEL_0"},
			"hidden_size": Hidden, "intermediate_size": FeedForward, "num_hidden_layers": Layers, "num_attention_heads": Heads,
			"vocab_size": Vocabulary, "max_position_embeddings": TextTokens,
		}),
		"model.safetensors": {Data: modeltest.Safetensors(w.tensors...)},
		"vocab.txt":         {Data: []byte(strings.Join(words, "\n") + "\n")},
	}
}

func bertWeights(prefix string) *weights {
	w := newWeights()
	w.matrix(prefix+"embeddings.word_embeddings", Vocabulary, Hidden)
	w.matrix(prefix+"embeddings.position_embeddings", TextTokens, Hidden)
	w.matrix(prefix+"embeddings.token_type_embeddings", 2, Hidden)
	w.layerNorm(prefix + "embeddings.LayerNorm")
	for i := range Layers {
		layer := fmt.Sprintf("%sencoder.layer.%d.", prefix, i)
		for _, name := range []string{"self.query", "self.key", "self.value", "output.dense"} {
			w.linear(layer+"attention."+name, Hidden, Hidden)
		}
		w.layerNorm(layer + "attention.output.LayerNorm")
		w.linear(layer+"intermediate.dense", FeedForward, Hidden)
		w.linear(layer+"output.dense", Hidden, FeedForward)
		w.layerNorm(layer + "output.LayerNorm")
	}
	return w
}
