package main

import (
	"fmt"
	"strings"

	"github.com/weft/weft/tools/internal/cdecl"
)

// cAPI lists what a compiled C program depends on.
func cAPI(header *cdecl.File) []string {
	var lines []string
	add := func(format string, args ...any) { lines = append(lines, fmt.Sprintf(format, args...)) }
	for _, f := range header.Funcs {
		add("func %s: %s", f.Name, strings.Replace(f.Signature(), " "+f.Name+"(", " (", 1))
	}
	for name, t := range header.Typedefs {
		if t != (cdecl.Type{Base: name}) {
			add("typedef %s: %s", name, t)
		} else {
			add("type %s", name)
		}
	}
	for name, fields := range header.Structs {
		for i, field := range fields {
			add("struct %s, field %02d: %s %s", name, i, field.Type, field.Name)
		}
		// Only a struct that begins with its own size can gain fields: the library can tell how old the caller is.
		if !isSized(fields) {
			add("struct %s, ends at field %02d", name, len(fields)-1)
		}
	}
	for name, value := range header.Constants {
		add("const %s = %s", name, value)
	}
	for name, value := range header.Macros {
		if value != "" && name != "WEFT_API" {
			add("macro %s = %s", name, value)
		}
	}
	return lines
}
