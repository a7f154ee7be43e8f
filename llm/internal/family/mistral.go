package family

import "github.com/weft/weft/llm/internal/config"

// mistral is Llama with a sliding window in every layer. Its GGUF files are Llama's.
type mistral struct{ llama }

// mistralKeys returns the defaults that transformers gives Mistral's keys.
func mistralKeys() config.Keys {
	keys := llamaKeys()
	keys.Layers = 32
	keys.Hidden = 4096
	keys.FeedForward = 14336
	keys.Heads = 32
	keys.Context = 131072
	keys.KVHeads = 8
	keys.Window = new(4096)
	return keys
}

func (*mistral) readJSON(f *config.JSON) config.Decoder {
	keys := mistralKeys()
	f.Decode(&keys)
	c := f.Decoder(&keys)
	f.Windows(&c, &keys, config.EveryLayer)
	return c
}
