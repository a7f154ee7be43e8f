package cdecl

import (
	"slices"
	"strings"
)

// Opaque is the base of a type that this package records but does not take apart.
const Opaque = "?"

// Type is a C type in one spelling: "char const *" and "const char*" are equal.
type Type struct {
	Base   string // "unsigned int", "size_t", or a tag without its keyword
	Const  bool   // of the base
	Levels string // from the base outwards: * for a pointer, # for a const pointer
	Suffix string // array bounds, or a function pointer's "(*)(params)"
}

func (t Type) String() string {
	text := t.Base
	if t.Const {
		text = "const " + text
	}
	if declarator := strings.ReplaceAll(t.Levels, "#", "*const") + t.Suffix; declarator != "" {
		text += " " + declarator
	}
	return text
}

// asParameter applies what C does to a parameter: an array is a pointer, and the outermost const means nothing.
func (t Type) asParameter() Type {
	switch {
	case strings.HasPrefix(t.Suffix, "["):
		t.Levels += "*"
		_, t.Suffix, _ = strings.Cut(t.Suffix, "]")
	case t.Suffix != "":
	case t.Levels == "":
		t.Const = false
	default:
		t.Levels = t.Levels[:len(t.Levels)-1] + "*"
	}
	return t
}

// Resolve replaces the file's typedef names in a parameter or result by what they stand for.
func (f *File) Resolve(t Type) Type {
	for range len(f.Typedefs) { // bounded, so that a cycle ends
		alias, ok := f.Typedefs[t.Base]
		if !ok || alias.Base == t.Base || alias.Base == Opaque || alias.Suffix != "" && t.Levels+t.Suffix != "" {
			break
		}
		if t.Const && alias.Levels != "" {
			alias.Levels, t.Const = alias.Levels[:len(alias.Levels)-1]+"#", false
		}
		t = Type{alias.Base, alias.Const || t.Const, alias.Levels + t.Levels, alias.Suffix + t.Suffix}
	}
	return t.asParameter()
}

var primitives = []string{"unsigned", "signed", "short", "long", "char", "int", "float", "double", "void", "bool", "_Bool"}

func isTagKeyword(word string) bool {
	return word == "struct" || word == "enum" || word == "union" || word == "class"
}

func isKeyword(word string) bool { return slices.Contains(primitives, word) || word == "const" }

func joinTypes(types []Type) string {
	if len(types) == 0 {
		return "void"
	}
	spelled := make([]string, len(types))
	for i, t := range types {
		spelled[i] = t.String()
	}
	return strings.Join(spelled, ", ")
}

func parseParams(words []string) []Type {
	var params []Type
	if join(words) != "void" {
		for _, param := range split(words, ",") {
			t, _ := parseDeclarator(param)
			params = append(params, t.asParameter())
		}
	}
	return params
}

// parseDeclarators reads "int a, *b".
func parseDeclarators(words []string) []Field {
	var fields []Field
	for i, part := range split(words, ",") {
		if i > 0 {
			part = append([]string{fields[0].Type.Base}, part...)
		}
		t, name := parseDeclarator(part)
		t.Const = t.Const || i > 0 && fields[0].Type.Const
		fields = append(fields, Field{name, t})
	}
	return fields
}

// parseDeclarator reads a type followed by an optional name.
func parseDeclarator(words []string) (t Type, name string) {
	if open := slices.Index(words, "("); open >= 0 {
		t, _ = parseDeclarator(words[:open])
		pointer, params := inside(words, open), []string(nil)
		if next := closing(words, open) + 1; next < len(words) {
			params = inside(words, next)
		}
		if at := slices.IndexFunc(pointer, isWord); at >= 0 {
			name = pointer[at]
		}
		t.Suffix = "(*)(" + joinTypes(parseParams(params)) + ")"
		return t, name
	}
	if open := slices.Index(words, "["); open >= 0 {
		t.Suffix, words = strings.Join(words[open:], ""), words[:open]
	}
	var builtin, named []string
	for _, word := range words {
		switch {
		case word == "*":
			t.Levels += "*"
		case word == "&":
			t.Suffix = "&"
		case word == "const" && t.Levels == "":
			t.Const = true
		case word == "const":
			t.Levels = t.Levels[:len(t.Levels)-1] + "#"
		case slices.Contains(primitives, word) || word == "...":
			builtin = append(builtin, word)
		case isTagKeyword(word) || slices.Contains([]string{"typedef", "static", "inline", "volatile", "std"}, word):
		case t.Levels != "" && isWord(word):
			name = word
		case isWord(word):
			named = append(named, word)
		}
	}
	if last := len(named) - 1; name == "" && last >= 0 && (last > 0 || len(builtin) > 0) {
		name, named = named[last], named[:last]
	}
	t.Base = baseOf(builtin, named)
	return t, name
}

// baseOf picks the type out of words that may also hold macros such as WEFT_API.
func baseOf(builtin, named []string) string {
	if len(builtin) == 0 {
		if at := slices.IndexFunc(named, func(word string) bool { return !isMacroName(word) }); at >= 0 {
			return named[at]
		}
		return join(named[max(0, len(named)-1):])
	}
	slices.SortStableFunc(builtin, func(a, b string) int { return slices.Index(primitives, a) - slices.Index(primitives, b) })
	base := strings.Replace(join(builtin), "_Bool", "bool", 1)
	if slices.Contains([]string{"unsigned", "signed", "short", "long"}, builtin[len(builtin)-1]) {
		base += " int"
	}
	if base != "signed char" {
		base = strings.TrimPrefix(base, "signed ")
	}
	return base
}
