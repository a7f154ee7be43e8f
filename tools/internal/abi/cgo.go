package abi

import (
	"errors"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/weft/weft/tools/internal/cdecl"
)

// cgo needs a C compiler, and this check may not. So it writes the header's declarations in Go, renames each C.x to
// the name that x has there, and lets go/types judge the calls.
const renamed = "_C_"

func (c *checker) checkGo() error {
	names, err := expand(c.Go, ".go")
	if err != nil {
		return err
	}
	fset := token.NewFileSet()
	packages := map[string][]*ast.File{}
	for _, name := range names {
		if strings.HasSuffix(name, "_test.go") {
			continue
		}
		file, err := parser.ParseFile(fset, name, nil, parser.ParseComments|parser.SkipObjectResolution)
		if err != nil {
			return err
		}
		key := filepath.Dir(name) + " " + file.Name.Name
		if UsesCgo(file) { // first, so that it wins over the stubs that other build tags select
			packages[key] = slices.Insert(packages[key], 0, file)
		} else {
			packages[key] = append(packages[key], file)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(packages)) {
		if files := packages[key]; UsesCgo(files[0]) {
			p := cgoPackage{checker: c, fset: fset, withErrno: map[token.Pos]bool{}}
			if err := p.check(files); err != nil {
				return err
			}
		}
	}
	return nil
}

// UsesCgo reports whether the file imports "C".
func UsesCgo(file *ast.File) bool {
	return slices.ContainsFunc(file.Imports, func(spec *ast.ImportSpec) bool { return spec.Path.Value == `"C"` })
}

// CName returns x if the expression is C.x, and otherwise "".
func CName(expr ast.Expr) string {
	if selector, ok := ast.Unparen(expr).(*ast.SelectorExpr); ok {
		if base, ok := selector.X.(*ast.Ident); ok && base.Name == "C" {
			return selector.Sel.Name
		}
	}
	return ""
}

type cgoPackage struct {
	*checker
	fset      *token.FileSet
	withErrno map[token.Pos]bool // the parts of "r, err := C.f()", which only cgo allows
}

func (p *cgoPackage) errorAt(pos token.Pos, format string, args ...any) {
	position := p.fset.Position(pos)
	p.errorf(position.Filename, position.Line, format, args...)
}

func (p *cgoPackage) check(files []*ast.File) error {
	for _, file := range files {
		if UsesCgo(file) {
			p.checkNames(file)
			rename(file)
		}
	}
	declarations, err := parser.ParseFile(p.fset, p.Header, p.headerInGo(files[0].Name.Name), parser.SkipObjectResolution)
	if err != nil {
		return fmt.Errorf("%s cannot be expressed in Go: %w", p.Header, err)
	}
	config := types.Config{Importer: onlyUnsafe{}, Error: func(err error) {
		var problem types.Error
		if errors.As(err, &problem) && problem.Pos < declarations.FileStart && p.isAboutC(problem) {
			first, _, _ := strings.Cut(problem.Msg, "\n")
			p.errorAt(problem.Pos, "%s", strings.ReplaceAll(first, renamed, "C."))
		}
	}}
	_, _ = config.Check("binding", p.fset, append(files, declarations), nil) // Error has seen every problem
	return nil
}

// isAboutC passes over what follows from imports and C names that are unknown here, and what checkNames has reported.
func (p *cgoPackage) isAboutC(problem types.Error) bool {
	noise := []string{"undefined: " + renamed, "invalid type", "arguments in call to " + renamed}
	return strings.Contains(problem.Msg, renamed) && !p.withErrno[problem.Pos] &&
		!slices.ContainsFunc(noise, func(text string) bool { return strings.Contains(problem.Msg, text) })
}

type onlyUnsafe struct{}

func (onlyUnsafe) Import(path string) (*types.Package, error) {
	if path == "unsafe" {
		return types.Unsafe, nil
	}
	return nil, errors.ErrUnsupported
}

func (p *cgoPackage) checkNames(file *ast.File) {
	preamble := cdecl.Parse(preambleOf(file))
	ast.Inspect(file, func(node ast.Node) bool {
		switch node := node.(type) {
		case *ast.FuncDecl:
			if node.Doc != nil && slices.ContainsFunc(node.Doc.List, func(line *ast.Comment) bool {
				return line.Text == "//export "+node.Name.Name
			}) {
				p.defined[node.Name.Name], p.used[node.Name.Name] = true, true
			}
		case *ast.AssignStmt:
			if call, ok := node.Rhs[0].(*ast.CallExpr); ok && len(node.Lhs) == len(node.Rhs)+1 && CName(call.Fun) != "" {
				p.withErrno[node.Pos()], p.withErrno[call.Pos()] = true, true
			}
		case *ast.CallExpr:
			if want, ok := p.prototypes[CName(node.Fun)]; ok {
				p.Calls++
				if len(node.Args) != len(want.Params) {
					p.errorAt(node.Pos(), "%s is called with %d arguments, but %s:%d says %d",
						want.Name, len(node.Args), filepath.ToSlash(p.Header), want.Line, len(want.Params))
				}
			}
		case *ast.SelectorExpr:
			name := CName(node)
			p.used[name] = true
			ours := name != "" && (strings.HasPrefix(name, p.Prefix) || strings.HasPrefix(name, strings.ToUpper(p.Prefix)))
			if ours && !declares(p.header, name) && !declares(preamble, name) {
				p.errorAt(node.Pos(), "%s is not declared in %s", name, filepath.ToSlash(p.Header))
			}
		}
		return true
	})
}

func preambleOf(file *ast.File) string {
	for _, decl := range file.Decls {
		if imports, ok := decl.(*ast.GenDecl); ok && imports.Tok == token.IMPORT {
			for _, spec := range imports.Specs {
				if spec, ok := spec.(*ast.ImportSpec); ok && spec.Path.Value == `"C"` {
					return imports.Doc.Text() + spec.Doc.Text()
				}
			}
		}
	}
	return ""
}

func declares(file *cdecl.File, name string) bool {
	_, isType := file.Typedefs[name]
	_, isConstant := file.Constants[name]
	_, isMacro := file.Macros[name]
	return isType || isConstant || isMacro || slices.ContainsFunc(file.Funcs, func(f cdecl.Func) bool { return f.Name == name })
}
