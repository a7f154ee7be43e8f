package main

import (
	"fmt"
	"strings"

	"github.com/weft/weft/gguf"
)

// readTokenizer returns the tokenizer's metadata from a GGUF file, for a model with that many logits.
func readTokenizer(path string, logits int) (map[string]any, error) {
	file, err := gguf.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }() // it was only read
	tokens, err := file.Strings("tokenizer.ggml.tokens")
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	if len(tokens) > logits {
		return nil, fmt.Errorf("%s has %d tokens, and the shape only %d", path, len(tokens), logits)
	}
	metadata := map[string]any{}
	for _, key := range file.Keys() {
		if !strings.HasPrefix(key, "tokenizer.") {
			continue
		}
		if metadata[key], err = file.Value(key); err != nil {
			return nil, err
		}
	}
	return metadata, nil
}
