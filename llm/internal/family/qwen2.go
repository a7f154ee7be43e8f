package family

import "github.com/weft/weft/llm/internal/config"

// qwen2 is Qwen2 and Qwen2.5: Llama with biases on Q, K and V, and with a window in its upper layers if asked.
type qwen2 struct{ llama }

// qwenKeys returns the defaults that transformers gives Qwen2's keys.
func qwenKeys() config.Keys {
	keys := llamaKeys()
	keys.Vocab = 151936
	keys.Context = 32768
	keys.Window = new(4096)
	return keys
}

func (*qwen2) readJSON(f *config.JSON) config.Decoder { return readQwenJSON(f, qwenKeys()) }

func readQwenJSON(f *config.JSON, keys config.Keys) config.Decoder {
	own := struct {
		UseWindow     bool `json:"use_sliding_window"`
		FirstWindowed int  `json:"max_window_layers"`
	}{FirstWindowed: 28}
	f.Decode(&keys, &own)
	if !own.UseWindow {
		keys.Window = nil
	}
	c := f.Decoder(&keys)
	f.Windows(&c, &keys, func(layer int) bool { return layer >= own.FirstWindowed })
	return c
}

func (*qwen2) readGGUF(f *config.GGUF) config.Decoder { return f.Decoder() }
