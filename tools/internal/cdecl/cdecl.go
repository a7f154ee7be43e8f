// Package cdecl reads the file-scope declarations of C, C++ and CUDA sources, with no compiler and no include path.
// Comments, strings and branches such as #if 0 are never taken for code.
package cdecl

import (
	"cmp"
	"fmt"
	"go/constant"
	"slices"
	"strings"
)

// FunctionLike is the value recorded for a macro that takes arguments.
const FunctionLike = "(...)"

// File holds what one source declares.
type File struct {
	Funcs     []Func
	Typedefs  map[string]Type
	Structs   map[string][]Field // by tag, or by typedef name if there is no tag; unions and bit fields are Opaque
	Enums     map[string]bool    // by tag and by typedef name
	Constants map[string]string  // enumerators and their values
	Macros    map[string]string
}

// Func is a prototype or a definition.
type Func struct {
	Name    string
	Line    int
	Result  Type
	Params  []Type
	Defined bool
	Local   bool // has no C symbol: static, inline, a template, device code, or C++ inside a namespace
}

// Signature spells the function without parameter names.
func (f Func) Signature() string {
	return fmt.Sprintf("%s %s(%s)", f.Result, f.Name, joinTypes(f.Params))
}

// Field is a member of a struct.
type Field struct {
	Name string
	Type Type
}

// Parse never fails: what it cannot read as a declaration, it passes over.
func Parse(source string) *File {
	code, macros := preprocess(lex(source))
	p := parser{code: code, words: texts(code), File: &File{
		Typedefs: map[string]Type{}, Structs: map[string][]Field{}, Enums: map[string]bool{},
		Constants: map[string]string{}, Macros: macros,
	}}
	p.scope(0, len(code), false)
	return p.File
}

type parser struct {
	*File
	code  []token
	words []string
}

// scope reads the declarations in words[from:to]. Functions in it have C++ names if mangled is set.
func (p *parser) scope(from, to int, mangled bool) {
	start := from
	for i := from; i < to; i++ {
		end := closing(p.words[:to], i)
		var head []string
		if p.words[i] == "{" {
			head = withoutAttributes(p.words[start:i])
		}
		switch {
		case p.words[i] == ";":
			p.declaration(start, i, false, mangled)
		case p.words[i] != "{":
			i = end
			continue
		case slices.Contains(head, "namespace"):
			p.scope(i+1, end, true)
		case len(head) > 0 && head[len(head)-1] == `"C"`:
			p.scope(i+1, end, false)
		case functionName(head) >= 0 && !opensType(head):
			p.declaration(start, i, true, mangled)
		default: // a struct, an enum or an initialiser: the declaration goes on
			i = end
			continue
		}
		i, start = end, end+1
	}
}

func opensType(head []string) bool {
	return slices.ContainsFunc(head[max(0, len(head)-2):], isTagKeyword)
}

// functionName returns the index of the name in "result name(params)", or -1. It takes the last such name, since a
// macro call with no semicolon may come before.
func functionName(words []string) int {
	name := -1
	for i := 0; i < len(words); i = closing(words, i) + 1 {
		if words[i] == "=" && !slices.Contains(words, "template") || words[i] == "typedef" {
			return -1
		}
		if words[i] == "(" && i > 1 && isWord(words[i-1]) && !isKeyword(words[i-1]) &&
			(name < 0 || !isMacroName(words[i-1])) {
			name = i - 1
		}
	}
	return name
}

func (p *parser) declaration(from, to int, defined, mangled bool) {
	words := withoutAttributes(p.words[from:to])
	if indexOutside(words, "{") >= 0 || slices.Contains(words, "typedef") {
		p.typeDeclaration(words)
		return
	}
	at := functionName(words)
	if at < 0 {
		return
	}
	result := words[:at]
	for slices.Contains(result, ")") {
		result = result[slices.Index(result, ")")+1:]
	}
	local := slices.ContainsFunc(result, func(word string) bool {
		return slices.Contains([]string{"static", "inline", "template", "constexpr", "::", "__global__", "__device__"}, word)
	})
	resultType, _ := parseDeclarator(append(slices.Clone(result), words[at]))
	p.Funcs = append(p.Funcs, Func{
		Name:    words[at],
		Line:    p.code[from+slices.Index(p.words[from:to], words[at])].line,
		Result:  resultType.asParameter(),
		Params:  parseParams(inside(words, at+1)),
		Defined: defined,
		Local:   local || mangled && !slices.Contains(result, `"C"`),
	})
}

func (p *parser) typeDeclaration(words []string) {
	isTypedef := slices.Contains(words, "typedef")
	if open := indexOutside(words, "{"); open >= 0 {
		keyword := slices.IndexFunc(words[:open], isTagKeyword)
		if keyword < 0 {
			return
		}
		after := words[closing(words, open)+1:]
		tag := ""
		if keyword+1 < open {
			tag = words[keyword+1]
		} else if isTypedef && len(after) > 0 && isWord(after[0]) {
			tag = after[0]
		}
		p.body(words[keyword], tag, inside(words, open))
		words = append([]string{cmp.Or(tag, Opaque)}, after...)
	}
	if isTypedef {
		for _, field := range parseDeclarators(words) {
			p.Typedefs[field.Name] = field.Type
		}
	}
}

func (p *parser) body(keyword, tag string, words []string) {
	switch {
	case keyword == "enum":
		p.Enums[tag] = true
		p.enumerators(words)
	case keyword != "struct" || slices.Contains(words, "{") || slices.Contains(words, ":"):
		p.Structs[tag] = []Field{{Type: Type{Base: Opaque, Suffix: keyword + " { " + join(words) + " }"}}}
	default:
		p.Structs[tag] = nil
		for _, member := range split(words, ";") {
			p.Structs[tag] = append(p.Structs[tag], parseDeclarators(member)...)
		}
	}
}

func (p *parser) enumerators(words []string) {
	value := "-1"
	for _, item := range split(words, ",") {
		expression := []string{"(", value, ")", "+", "1"}
		if len(item) > 2 {
			expression = slices.Clone(item[2:])
		}
		for i, word := range expression {
			expression[i] = cmp.Or(p.Constants[word], word)
		}
		value = join(expression)
		if known := constantOf(expression); known != nil && known.Kind() == constant.Int {
			value = known.ExactString()
		}
		p.Constants[item[0]] = value
	}
}

func withoutAttributes(words []string) []string {
	var kept []string
	for i := 0; i < len(words); i++ {
		switch words[i] {
		case "__attribute__", "__declspec", "__launch_bounds__", "__align__", "alignas", "_Alignas", "noexcept", "throw":
			if i+1 < len(words) && words[i+1] == "(" {
				i = closing(words, i+1)
			}
		case "restrict", "__restrict", "__restrict__", "register", "extern", "__host__", "__cdecl", "_Noreturn":
		default:
			if words[i] == "[" && i+1 < len(words) && words[i+1] == "[" {
				i = closing(words, i)
			} else {
				kept = append(kept, words[i])
			}
		}
	}
	return kept
}

func isMacroName(word string) bool { return isWord(word) && word == strings.ToUpper(word) }
