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

// goCode is the workspace's packages as a Linux build with the cuda tag sees them. Other modules, the standard library
// and C stay unresolved: that loses nothing of how our own functions call each other, and needs no compiler.
type goCode struct {
	w        *workspace
	module   string
	fset     *token.FileSet
	info     *types.Info
	packages map[string]*types.Package // by folder
	files    map[string][]*ast.File    // by folder
	bodies   map[types.Object]ast.Node // of functions and package-level variables
	methods  map[string][]types.Object // by name
}

func loadGo(w *workspace) *goCode {
	g := &goCode{
		w: w, fset: token.NewFileSet(),
		info: &types.Info{
			Types: map[ast.Expr]types.TypeAndValue{}, Defs: map[*ast.Ident]types.Object{}, Uses: map[*ast.Ident]types.Object{},
		},
		packages: map[string]*types.Package{}, files: map[string][]*ast.File{},
		bodies: map[types.Object]ast.Node{}, methods: map[string][]types.Object{},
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

func (g *goCode) load(folder string) *types.Package {
	if pkg, seen := g.packages[folder]; seen {
		return pkg
	}
	g.packages[folder] = nil // ends an import cycle
	for _, name := range g.w.files {
		if path.Dir(name) != folder || path.Ext(name) != ".go" || strings.HasSuffix(name, "_test.go") {
			continue
		}
		built, _ := buildContext("linux", "amd64", "cuda").MatchFile(filepath.Split(g.w.path(name)))
		if file, err := parser.ParseFile(g.fset, g.w.path(name), nil, parser.ParseComments); built && err == nil {
			g.files[folder] = append(g.files[folder], file)
		}
	}
	config := types.Config{Importer: g, FakeImportC: true, Error: func(error) {}}
	g.packages[folder], _ = config.Check(folder, g.fset, g.files[folder], g.info) // unresolved imports are expected

	for _, file := range g.files[folder] {
		for _, decl := range file.Decls {
			if f, ok := decl.(*ast.FuncDecl); ok && f.Body != nil && g.info.Defs[f.Name] != nil {
				g.bodies[g.info.Defs[f.Name]] = f.Body
				if f.Recv != nil {
					g.methods[f.Name.Name] = append(g.methods[f.Name.Name], g.info.Defs[f.Name])
				}
			}
		}
	}
	for _, v := range g.variables(folder) {
		g.bodies[g.info.Defs[v.name]] = v.value
	}
	return g.packages[folder]
}

type variable struct {
	name  *ast.Ident
	value ast.Expr
	doc   string
}

// variables returns a loaded package's variables that have an initialiser of their own.
func (g *goCode) variables(folder string) []variable {
	var found []variable
	for _, file := range g.files[folder] {
		for _, decl := range file.Decls {
			if group, ok := decl.(*ast.GenDecl); ok && group.Tok == token.VAR {
				for _, spec := range group.Specs {
					spec := spec.(*ast.ValueSpec)
					for i := range min(len(spec.Names), len(spec.Values)) {
						found = append(found, variable{spec.Names[i], spec.Values[i], group.Doc.Text() + spec.Doc.Text()})
					}
				}
			}
		}
	}
	return found
}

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

// reach visits the syntax under start, and that of every function and variable of the folders that it leads to.
// A call through an interface leads to every method of that name.
func (g *goCode) reach(start ast.Node, folders []string, visit func(ast.Node)) {
	seen := map[types.Object]bool{}
	var walk func(ast.Node) bool
	walk = func(node ast.Node) bool {
		visit(node)
		if branch, ok := node.(*ast.IfStmt); ok && g.info.Types[branch.Cond].Value == constant.MakeBool(false) {
			if branch.Else != nil {
				ast.Inspect(branch.Else, walk)
			}
			return false
		}
		if ident, ok := node.(*ast.Ident); ok {
			for _, target := range g.targets(ident) {
				if body := g.bodies[target]; body != nil && !seen[target] && slices.Contains(folders, target.Pkg().Path()) {
					seen[target] = true
					ast.Inspect(body, walk)
				}
			}
		}
		return true
	}
	ast.Inspect(start, walk)
}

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
