package modeltest

import (
	"encoding/json"
	"fmt"

	"github.com/weft/weft/safetensors"
)

// Safetensors encodes tensors as one file, with its header padded as the Python package pads it.
func Safetensors(tensors ...safetensors.Tensor) []byte {
	file := SafetensorsHeader(tensors, func(i int) int64 { return int64(len(tensors[i].Data)) })
	for _, t := range tensors {
		file = append(file, t.Data...)
	}
	return file
}

// SafetensorsHeader returns what precedes the data of tensors that have those sizes and follow in that order.
func SafetensorsHeader(tensors []safetensors.Tensor, size func(i int) int64) []byte {
	header := map[string]any{"__metadata__": map[string]string{"format": "pt"}}
	var offset int64
	for i, t := range tensors {
		header[t.Name] = map[string]any{
			"dtype":        t.Type,
			"shape":        append([]int{}, t.Shape...),
			"data_offsets": []int64{offset, offset + size(i)},
		}
		offset += size(i)
	}
	text := marshal(header)
	for len(text)%8 != 0 {
		text = append(text, ' ')
	}
	return RawSafetensors(string(text), nil)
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
