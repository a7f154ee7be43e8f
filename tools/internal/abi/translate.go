package abi

import (
	"cmp"
	"fmt"
	"go/ast"
	"go/token"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/weft/weft/tools/internal/cdecl"
)

// unknown is never declared. go/types says nothing about an expression of an undeclared type, so what cannot be
// translated goes unchecked and raises no false alarm.
const unknown = renamed + "unknown"

// cgoNames gives cgo's spelling of the C types whose names are several words.
var cgoNames = map[string]string{
	"signed char": "schar", "unsigned char": "uchar", "short int": "short", "unsigned short int": "ushort",
	"unsigned int": "uint", "long int": "long", "unsigned long int": "ulong",
	"long long int": "longlong", "unsigned long long int": "ulonglong",
}

// numbers are distinct types even where one platform makes two of them the same.
var numbers = map[string]string{
	"char": "int8", "schar": "int8", "uchar": "uint8", "short": "int16", "ushort": "uint16", "int": "int32",
	"uint": "uint32", "long": "int64", "ulong": "uint64", "longlong": "int64", "ulonglong": "uint64",
	"float": "float32", "double": "float64", "bool": "bool", "size_t": "uint64", "uintptr_t": "uint64",
	"int8_t": "int8", "int16_t": "int16", "int32_t": "int32", "int64_t": "int64",
	"uint8_t": "uint8", "uint16_t": "uint16", "uint32_t": "uint32", "uint64_t": "uint64",
}

// headerInGo declares roughly what cgo would.
func (c *checker) headerInGo(packageName string) string {
	lines := []string{"package " + packageName, `import "unsafe"`,
		"func _C_CString(string) *_C_char", "func _C_GoString(*_C_char) string"}
	add := func(format string, args ...any) { lines = append(lines, fmt.Sprintf(format, args...)) }
	for name, underlying := range numbers {
		add("type _C_%s %s", name, underlying)
	}
	for _, name := range slices.Sorted(maps.Keys(c.header.Typedefs)) {
		if t := c.header.Typedefs[name]; name != "" && numbers[name] == "" {
			if t.Base == name && t.Levels == "" {
				add("type _C_%s %s\ntype _C_struct_%[1]s = _C_%[1]s", name, c.underlying(name))
			} else {
				add("type _C_%s = %s", name, c.goType(t))
			}
		}
	}
	for _, f := range c.prototypes {
		params := make([]string, len(f.Params))
		for i, param := range f.Params {
			params[i] = c.goType(param)
		}
		result := ""
		if f.Result != (cdecl.Type{Base: "void"}) {
			result = c.goType(f.Result)
		}
		add("func _C_%s(%s) %s", f.Name, strings.Join(params, ", "), result)
	}
	return strings.Join(lines, "\n")
}

func (c *checker) underlying(tag string) string {
	if c.header.Enums[tag] {
		return "uint32"
	}
	var fields []string
	for _, field := range c.header.Structs[tag] {
		if field.Name == "" {
			return unknown
		}
		if token.IsKeyword(field.Name) {
			field.Name = "_" + field.Name
		}
		fields = append(fields, field.Name+" "+c.goType(field.Type))
	}
	return "struct {" + strings.Join(fields, "; ") + "}"
}

func (c *checker) goType(t cdecl.Type) string {
	name := cmp.Or(cgoNames[t.Base], t.Base)
	switch {
	case t.Suffix != "" || !token.IsIdentifier(renamed+name):
		return unknown
	case name == "void" && t.Levels != "":
		return strings.Repeat("*", len(t.Levels)-1) + "unsafe.Pointer"
	}
	return strings.Repeat("*", len(t.Levels)) + renamed + name
}

// rename turns every C.x in the file into one identifier. go/ast has no rewriter, hence the reflection.
func rename(file *ast.File) {
	replace := func(slot reflect.Value) {
		if selector, ok := slot.Interface().(*ast.SelectorExpr); ok && CName(selector) != "" && slot.Kind() == reflect.Interface {
			slot.Set(reflect.ValueOf(&ast.Ident{NamePos: selector.Pos(), Name: renamed + selector.Sel.Name}))
		}
	}
	for node := range ast.Preorder(file) {
		for _, field := range reflect.ValueOf(node).Elem().Fields() {
			if !field.CanInterface() {
				continue
			}
			replace(field)
			if field.Kind() == reflect.Slice {
				for i := range field.Len() {
					replace(field.Index(i))
				}
			}
		}
	}
}
