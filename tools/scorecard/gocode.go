package main

import (
	"errors"
	"go/ast"
	"go/constant"
	"go/parser"
	"go/token"
	"go/types"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// goCode is the workspace's packages, type-checked as a Linux build with the cuda tag sees them. Imports of other
// modules, the standard library and C are left unresolved. The scorecard only asks how the tree's own functions call
// each other, and this way it needs no compiler.
type goCode struct {
	w        *workspace
	module   string
	fset     *token.FileSet
	info     *types.Info
	packages map[string]*types.Package // by folder, which also serves as each package's path
	files    map[string][]*ast.File    // by folder
	bodies   map[types.Object]ast.Node // each function's body, and each package-level variable's initial value
	methods  map[string][]types.Object // by name
}

func loadGo(w *workspace) *goCode {
	g := &goCode{
		w:    w,
		fset: token.NewFileSet(),
		info: &types.Info{
			Types: map[ast.Expr]types.TypeAndValue{},
			Defs:  map[*ast.Ident]types.Object{},
			Uses:  map[*ast.Ident]types.Object{},
		},
		packages: map[string]*types.Package{},
		files:    map[string][]*ast.File{},
		bodies:   map[types.Object]ast.Node{},
		methods:  map[string][]types.Object{},
	}
	for line := range strings.Lines(w.read("go.mod")) {
		if module, ok := strings.CutPrefix(line, "module "); ok {
			g.module = strings.TrimSpace(module)
		}
	}
	return g
}

// Import implements types.Importer.
func (g *goCode) Import(importPath string) (*types.Package, error) {
	if folder, ours := strings.CutPrefix(importPath+"/", g.module+"/"); ours {
		if pkg := g.load(path.Clean(folder)); pkg != nil {
			return pkg, nil
		}
	}
	return nil, errors.ErrUnsupported
}

// load type-checks the package in a folder, once.
func (g *goCode) load(folder string) *types.Package {
	if pkg, seen := g.packages[folder]; seen {
		return pkg
	}
	g.packages[folder] = nil // marked as seen, so that an import cycle does not recurse for ever
	g.files[folder] = g.parse(folder)
	// Type errors are expected, because of the unresolved imports. With a handler, the check goes on past them.
	config := types.Config{Importer: g, FakeImportC: true, Error: func(error) {}}
	g.packages[folder], _ = config.Check(folder, g.fset, g.files[folder], g.info)
	g.recordBodies(folder)
	return g.packages[folder]
}

// parse returns the files of a folder that the build includes, apart from tests and files with syntax errors.
func (g *goCode) parse(folder string) []*ast.File {
	var files []*ast.File
	for _, name := range g.w.files {
		if path.Dir(name) != folder || path.Ext(name) != ".go" || strings.HasSuffix(name, "_test.go") {
			continue
		}
		if built, _ := buildContext("linux", "amd64", "cuda").MatchFile(filepath.Split(g.w.path(name))); !built {
			continue
		}
		if file, err := parser.ParseFile(g.fset, g.w.path(name), nil, parser.ParseComments); err == nil {
			files = append(files, file)
		}
	}
	return files
}

// recordBodies adds a loaded package's functions and variables to g.bodies, and its methods to g.methods.
func (g *goCode) recordBodies(folder string) {
	for _, decl := range g.declarations(folder) {
		function, ok := decl.(*ast.FuncDecl)
		if !ok || function.Body == nil {
			continue
		}
		object := g.info.Defs[function.Name]
		if object == nil {
			continue
		}
		g.bodies[object] = function.Body
		if function.Recv != nil {
			g.methods[object.Name()] = append(g.methods[object.Name()], object)
		}
	}
	for _, v := range g.variables(folder) {
		g.bodies[g.info.Defs[v.name]] = v.value
	}
}

func (g *goCode) declarations(folder string) []ast.Decl {
	var all []ast.Decl
	for _, file := range g.files[folder] {
		all = append(all, file.Decls...)
	}
	return all
}

type variable struct {
	name  *ast.Ident
	value ast.Expr
	doc   string
}

// variables returns a loaded package's variables that have an initialiser of their own.
func (g *goCode) variables(folder string) []variable {
	var found []variable
	for _, decl := range g.declarations(folder) {
		group, ok := decl.(*ast.GenDecl)
		if !ok || group.Tok != token.VAR {
			continue
		}
		for _, spec := range group.Specs {
			spec := spec.(*ast.ValueSpec)
			doc := group.Doc.Text() + spec.Doc.Text()
			for i := range min(len(spec.Names), len(spec.Values)) {
				found = append(found, variable{name: spec.Names[i], value: spec.Values[i], doc: doc})
			}
		}
	}
	return found
}

// stringConstant returns the value of a package's constant, or "" if it has none of that name.
func (g *goCode) stringConstant(folder, name string) string {
	if c, ok := g.load(folder).Scope().Lookup(name).(*types.Const); ok {
		return stringOf(c.Val())
	}
	return ""
}

func stringOf(value constant.Value) string {
	if value == nil || value.Kind() != constant.String {
		return ""
	}
	return constant.StringVal(value)
}

// reach calls visit on all the code that start can lead to: its own syntax, that of each function and variable which it
// names, and so on. It follows names only into the given folders, and skips the body of an `if false`.
func (g *goCode) reach(start ast.Node, folders []string, visit func(ast.Node)) {
	seen := map[types.Object]bool{}
	var walk func(ast.Node) bool
	walk = func(node ast.Node) bool {
		visit(node)
		switch node := node.(type) {
		case *ast.IfStmt:
			if g.info.Types[node.Cond].Value == constant.MakeBool(false) {
				if node.Else != nil {
					ast.Inspect(node.Else, walk)
				}
				return false
			}
		case *ast.Ident:
			for _, target := range g.targets(node) {
				body := g.bodies[target]
				if body == nil || seen[target] || !slices.Contains(folders, target.Pkg().Path()) {
					continue
				}
				seen[target] = true
				ast.Inspect(body, walk)
			}
		}
		return true
	}
	ast.Inspect(start, walk)
}

// targets returns the functions or the variable that a name may stand for. A method of an interface may stand for every
// method of that name.
func (g *goCode) targets(ident *ast.Ident) []types.Object {
	switch used := g.info.Uses[ident].(type) {
	case *types.Func:
		if receiver := used.Signature().Recv(); receiver != nil && types.IsInterface(receiver.Type()) {
			return g.methods[used.Name()]
		}
		return []types.Object{used.Origin()}
	case *types.Var:
		return []types.Object{used}
	}
	return nil
}
