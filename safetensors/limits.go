package safetensors

import (
	"bytes"
	"fmt"
	"strconv"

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

// survey bounds what decoding a JSON text can allocate, in one quick pass that
// leaves syntax to the decoder. It returns the number of members of the
// outermost object. For each member of an object within that, it gives check
// the name and the text from the value on.
func survey(text []byte, check func(name, rest []byte) error) (members int, err error) {
	var depth, siblings, elements int
	var name []byte
	for i := 0; i < len(text) && err == nil; i++ {
		switch c := text[i]; {
		case c == '"':
			end := jsonfile.StringEnd(text, i)
			if end < 0 {
				return members, nil
			}
			name, i = text[i+1:end], end
		case c == '{' || c == '[':
			depth++
		case c == '}' || c == ']':
			depth--
		case c == ':' && depth == 1:
			members, siblings, elements = members+1, 0, 0
		case c == ':' && depth == 2:
			siblings, elements = siblings+1, 0
			err = check(name, bytes.TrimLeft(text[i+1:], " \t\r\n"))
		case c == ',' && depth == 3:
			elements++
		}
		switch {
		case depth > jsonfile.MaxDepth:
			err = overLimit("levels of nesting", jsonfile.MaxDepth)
		case max(members, siblings) > maxTensors:
			err = overLimit("tensors or entries", maxTensors)
		case elements >= maxDims:
			err = overLimit("dimensions", maxDims)
		}
	}
	return members, err
}

// checkShape is survey's check for a header. It only refuses early what entry.check would refuse.
func checkShape(name, rest []byte) error {
	const longest = 256 // bounds the search, whatever follows
	list, isList := bytes.CutPrefix(rest[:min(len(rest), longest)], []byte("["))
	if !isList || string(name) != "shape" {
		return nil
	}
	list, _, _ = bytes.Cut(list, []byte("]"))
	elements := 1.0
	for field := range bytes.SplitSeq(list, []byte(",")) {
		n, err := strconv.ParseUint(string(bytes.TrimSpace(field)), 10, 64)
		if err != nil {
			break
		}
		if elements *= float64(n); max(elements, float64(n)) > maxElements {
			return overLimit("elements in a tensor", maxElements)
		}
	}
	return nil
}

// countShards returns survey's check for an index.
func countShards() func(_, rest []byte) error {
	seen := map[string]bool{}
	return func(_, rest []byte) error {
		if !bytes.HasPrefix(rest, []byte(`"`)) {
			return nil
		}
		if end := jsonfile.StringEnd(rest, 0); end > 0 && !seen[string(rest[:end])] {
			seen[string(rest[:end])] = true
		}
		if len(seen) > maxShards {
			return overLimit("shards", maxShards)
		}
		return nil
	}
}
