package llmtest

import (
	"fmt"
	"strings"
	"sync"
	"testing/fstest"

	"github.com/weft/weft/tokenizer"
)

const vocabulary = 256

// byteTokenizer has no words, so that every text falls back to its bytes.
var byteTokenizer = sync.OnceValue(func() *tokenizer.Tokenizer {
	var tokens []string
	for id := range vocabulary {
		tokens = append(tokens, fmt.Sprintf(`"<0x%02X>": %d`, id, id))
	}
	file := `{"model": {"type": "BPE", "byte_fallback": true, "merges": [], "vocab": {` + strings.Join(tokens, ",") + `}},
		"decoder": {"type": "Sequence", "decoders": [{"type": "ByteFallback"}, {"type": "Fuse"}]}}`
	t, err := tokenizer.FromFS(fstest.MapFS{"tokenizer.json": {Data: []byte(file)}})
	if err != nil {
		panic(err) // the file is a constant
	}
	return t
})
