package main

import (
	"bytes"
	"fmt"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
)

// goAPI lists what an importer of the module's public packages can depend on.
func goAPI(root string) ([]string, error) {
	list := exec.Command("go", "list", "-deps", "-export", "-f",
		`{{.ImportPath}}|{{.Export}}|{{and (not .DepOnly) (ne .Name "main") (gt (len .GoFiles) 0)}}`, "./...")
	var problems bytes.Buffer
	list.Dir, list.Stderr = root, &problems
	listing, err := list.Output()
	if err != nil {
		return nil, fmt.Errorf("go list: %w\n%s", err, &problems)
	}
	exports := map[string]string{}
	var public []string
	for line := range strings.Lines(string(listing)) {
		fields := strings.Split(strings.TrimSpace(line), "|")
		exports[fields[0]] = fields[1]
		if fields[2] == "true" && !isInternal(fields[0]) {
			public = append(public, fields[0])
		}
	}
	load := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) {
		return os.Open(exports[path])
	})
	var lines []string
	for _, path := range public {
		pkg, err := load.Import(path)
		if err != nil {
			return nil, err
		}
		d := describer{pkg: pkg}
		for _, name := range pkg.Scope().Names() {
			if token.IsExported(name) {
				d.object(pkg.Scope().Lookup(name))
			}
		}
		lines = append(lines, d.lines...)
	}
	return lines, nil
}

// isInternal also counts the packages under tools/, which the library's tests import and which promise nothing.
func isInternal(path string) bool {
	folders := strings.Split(path, "/")
	return slices.Contains(folders, "internal") || slices.Contains(folders, "tools")
}

type describer struct {
	pkg   *types.Package
	lines []string
}

func (d *describer) add(format string, args ...any) {
	d.lines = append(d.lines, d.pkg.Name()+"."+fmt.Sprintf(format, args...))
}

// spell leaves out parameter names, which are no promise.
func (d *describer) spell(t types.Type) string {
	signature, ok := t.(*types.Signature)
	if !ok {
		return types.TypeString(t, func(other *types.Package) string {
			if other == d.pkg {
				return ""
			}
			return other.Name()
		})
	}
	params := d.spellAll(signature.Params())
	if last := len(params) - 1; signature.Variadic() {
		params[last] = "..." + strings.TrimPrefix(params[last], "[]")
	}
	text := fmt.Sprintf("func%s(%s)", d.typeParams(signature.TypeParams()), strings.Join(params, ", "))
	if results := d.spellAll(signature.Results()); len(results) > 0 {
		text += " (" + strings.Join(results, ", ") + ")"
	}
	return text
}

func (d *describer) spellAll(tuple *types.Tuple) []string {
	var spelled []string
	for v := range tuple.Variables() {
		spelled = append(spelled, d.spell(v.Type()))
	}
	return spelled
}

func (d *describer) typeParams(list *types.TypeParamList) string {
	var spelled []string
	for param := range list.TypeParams() {
		spelled = append(spelled, param.Obj().Name()+" "+d.spell(param.Constraint()))
	}
	if spelled == nil {
		return ""
	}
	return "[" + strings.Join(spelled, ", ") + "]"
}

func (d *describer) object(obj types.Object) {
	switch obj := obj.(type) {
	case *types.Const:
		d.add("%s: const %s = %s", obj.Name(), d.spell(obj.Type()), obj.Val().ExactString())
	case *types.Var:
		d.add("%s: var %s", obj.Name(), d.spell(obj.Type()))
	case *types.Func:
		d.add("%s: %s", obj.Name(), d.spell(obj.Type()))
	case *types.TypeName:
		// An alias is described by what it stands for, since that may live in an internal package.
		d.namedType(obj.Name(), types.Unalias(obj.Type()))
	}
}

func (d *describer) namedType(name string, t types.Type) {
	kind := "type"
	if named, ok := t.(*types.Named); ok {
		kind += d.typeParams(named.TypeParams())
	}
	switch underlying := t.Underlying().(type) {
	case *types.Struct:
		d.add("%s: %s struct", name, kind)
		d.fields(name, underlying)
	case *types.Interface:
		// One line for the whole method set: a further method breaks every implementation.
		var methods []string
		for method := range underlying.Methods() {
			methods = append(methods, method.Name())
		}
		if methods == nil {
			methods = []string{d.spell(underlying)}
		}
		d.add("%s: %s interface {%s}", name, kind, strings.Join(methods, ", "))
	default:
		d.add("%s: %s %s", name, kind, d.spell(underlying))
	}
	// A user may compare such values with ==, or key a map by them. Any field, exported or not, can take that away.
	if _, isStruct := t.Underlying().(*types.Struct); isStruct && types.Comparable(t) {
		d.add("%s: comparable", name)
	}
	for receiver, set := range map[string]types.Type{"value": t, "pointer": types.NewPointer(t)} {
		for method := range types.NewMethodSet(set).Methods() {
			if method.Obj().Exported() {
				d.add("%s.%s: %s method %s", name, method.Obj().Name(), receiver, d.spell(method.Type()))
			}
		}
	}
}

func (d *describer) fields(name string, s *types.Struct) {
	for field := range s.Fields() {
		if field.Exported() {
			d.add("%s.%s: field %s", name, field.Name(), d.spell(field.Type()))
		}
		if inner, ok := field.Type().Underlying().(*types.Struct); ok && field.Embedded() {
			d.fields(name, inner)
		}
	}
}
