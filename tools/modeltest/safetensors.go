package modeltest

import (
	"encoding/json"
	"fmt"

	"github.com/weft/weft/safetensors"
)

// Safetensors encodes tensors as one file, with its header padded as the Python package pads it.
func Safetensors(tensors ...safetensors.Tensor) []byte {
	header := map[string]any{"__metadata__": map[string]string{"format": "pt"}}
	var data []byte
	for _, t := range tensors {
		header[t.Name] = map[string]any{
			"dtype":        t.Type,
			"shape":        append([]int{}, t.Shape...),
			"data_offsets": []int{len(data), len(data) + len(t.Data)},
		}
		data = append(data, t.Data...)
	}
	text := marshal(header)
	for len(text)%8 != 0 {
		text = append(text, ' ')
	}
	return RawSafetensors(string(text), data)
}

// RawSafetensors frames a header, taken as it is, and the data after it.
func RawSafetensors(header string, data []byte) []byte {
	return append(appendString(nil, header), data...)
}

// Shards deals tensors over n files and returns them and their index by name.
func Shards(n int, tensors ...safetensors.Tensor) map[string][]byte {
	files, weightMap := map[string][]byte{}, map[string]string{}
	for i := range n {
		name := fmt.Sprintf("model-%05d-of-%05d.safetensors", i+1, n)
		share := tensors[i*len(tensors)/n : (i+1)*len(tensors)/n]
		files[name] = Safetensors(share...)
		for _, t := range share {
			weightMap[t.Name] = name
		}
	}
	files["model.safetensors.index.json"] = marshal(map[string]any{"weight_map": weightMap})
	return files
}

func marshal(v any) []byte {
	text, err := json.Marshal(v)
	if err != nil {
		panic(err)
	}
	return text
}
