package main

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/weft/weft/tools/internal/cdecl"
)

// sizesFile lists, for each struct that begins with its size, the last field that it had in each release.
const sizesFile = "cuda/runtime/sized.c"

var layoutEntry = regexp.MustCompile(`LAYOUT\((weft_\w+),\s*(\w+)\)`)

func isSized(fields []cdecl.Field) bool { return len(fields) > 0 && fields[0].Name == "size" }

// acceptedSizes returns a promise for each size of a struct that the library accepts.
func acceptedSizes(root string, header *cdecl.File) ([]string, error) {
	source, err := os.ReadFile(filepath.Join(root, sizesFile))
	if err != nil {
		return nil, err
	}
	lastFields := map[string][]string{}
	for _, match := range layoutEntry.FindAllStringSubmatch(string(source), -1) {
		lastFields[match[1]] = append(lastFields[match[1]], match[2])
	}
	var lines []string
	for name, fields := range header.Structs {
		if !isSized(fields) {
			continue
		}
		if last := fields[len(fields)-1].Name; !slices.Contains(lastFields[name], last) {
			return nil, fmt.Errorf("%s: add LAYOUT(%s, %s) to that struct's layouts", sizesFile, name, last)
		}
		previous := 0
		for i, field := range fields {
			if !slices.Contains(lastFields[name], field.Name) {
				continue
			}
			size, _, err := measureFields(header, fields[:i+1])
			if err != nil {
				return nil, fmt.Errorf("%s: %w", name, err)
			}
			if size == previous {
				return nil, fmt.Errorf("%s does not grow: %s fits in its padding, so the library could not tell "+
					"whether a caller has that field; add a reserved field as well", name, field.Name)
			}
			previous = size
			lines = append(lines, fmt.Sprintf("struct %s, size %d: ends with %s", name, size, field.Name))
		}
	}
	return lines, nil
}

// scalarSizes holds for every 64-bit platform. A scalar is aligned to its size.
var scalarSizes = map[string]int{
	"char": 1, "int8_t": 1, "uint8_t": 1,
	"int16_t": 2, "uint16_t": 2,
	"int": 4, "int32_t": 4, "uint32_t": 4, "float": 4,
	"int64_t": 8, "uint64_t": 8, "size_t": 8, "double": 8,
}

// measureFields returns the size and alignment of a struct of these fields.
func measureFields(header *cdecl.File, fields []cdecl.Field) (size, align int, err error) {
	align = 1
	for _, field := range fields {
		fieldSize, fieldAlign, err := measure(header, field.Type)
		if err != nil {
			return 0, 0, err
		}
		size = roundUp(size, fieldAlign) + fieldSize
		align = max(align, fieldAlign)
	}
	return roundUp(size, align), align, nil
}

func measure(header *cdecl.File, t cdecl.Type) (size, align int, err error) {
	count := 1
	if t.Suffix != "" {
		bound := strings.Trim(t.Suffix, "[]")
		if count, err = strconv.Atoi(cmp.Or(header.Macros[bound], bound)); err != nil {
			return 0, 0, fmt.Errorf("cannot tell the size of %s", t)
		}
	}
	switch {
	case t.Levels != "": // a pointer
		size, align = 8, 8
	case header.Enums[t.Base]:
		size, align = 4, 4
	case scalarSizes[t.Base] != 0:
		size, align = scalarSizes[t.Base], scalarSizes[t.Base]
	case header.Structs[t.Base] != nil:
		size, align, err = measureFields(header, header.Structs[t.Base])
	default:
		err = fmt.Errorf("cannot tell the size of %s", t)
	}
	return count * size, align, err
}

func roundUp(n, multiple int) int { return (n + multiple - 1) / multiple * multiple }
