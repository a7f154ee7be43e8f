package safetensors

import (
	"fmt"

	"github.com/weft/weft/internal/jsonfile"
)

// The limits that the package's documentation states.
const (
	maxHeader   = 32 << 20
	maxIndex    = 64 << 20
	maxTensors  = 1 << 19
	maxDims     = 8
	maxElements = 1 << 48
	maxShards   = 4096
)

func overLimit(what string, limit uint64) error {
	return fmt.Errorf("over the limit of %d %s: the file is damaged", limit, what)
}

// checkCounts bounds what decoding a JSON text can allocate, in one pass that
// allocates nothing. It returns the number of members of the outermost object.
// Syntax is left to the decoder.
func checkCounts(text []byte) (members int, err error) {
	var depth, inner, siblings int
	for i := 0; i < len(text); i++ {
		switch text[i] {
		case '"':
			if i = jsonfile.StringEnd(text, i); i < 0 {
				return members, nil
			}
		case '{', '[':
			if depth++; depth > jsonfile.MaxDepth {
				return 0, overLimit("levels of nesting", jsonfile.MaxDepth)
			}
			switch depth {
			case 2:
				siblings = 0
			case 3:
				inner = 0
			}
		case '}', ']':
			depth--
		case ':':
			switch depth {
			case 1:
				members++
			case 2:
				siblings++
			}
			if max(members, siblings) > maxTensors {
				return 0, overLimit("tensors or entries", maxTensors)
			}
		case ',':
			if inner++; depth == 3 && inner >= maxDims {
				return 0, overLimit("dimensions", maxDims)
			}
		}
	}
	return members, nil
}
