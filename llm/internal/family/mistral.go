package family

import "github.com/weft/weft/llm/internal/config"

// mistral is Llama with a sliding window in every layer. Its GGUF files are Llama's.
type mistral struct{ llama }

func (*mistral) readJSON(f *config.JSON) config.Decoder {
	keys := llamaKeys()
	keys.Context = 131072
	keys.KVHeads = 8
	keys.Window = new(4096)
	f.Decode(&keys)
	c := f.Decoder(&keys)
	f.Windows(&c, &keys, config.EveryLayer)
	return c
}
