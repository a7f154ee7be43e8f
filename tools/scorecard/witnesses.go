package main

import (
	"fmt"
	"go/ast"
	"go/constant"
	"go/types"
	"math"
	"slices"
	"strings"

	"github.com/weft/weft/tools/internal/abi"
	"github.com/weft/weft/tools/internal/rig"
)

const (
	witnessFolder = "tools/internal/witness"
	computePrefix = "weft_op_"
)

// witnessList is what the source code in witnessFolder declares.
type witnessList struct {
	witnesses []witness
	floors    []floor
	floorsDoc string
}

// A witness is a test that compares an op's results with those of cpuref, the oracle.
type witness struct {
	name, family   string
	oracles        map[string]bool // the functions of cpuref that its cases can call
	entryPoints    map[string]bool // the compute entry points that its cases can call
	selfComparison string          // the file and line where it compares a value with itself, or ""
}

// floor is one witness's entry in the map named floors.
type floor struct {
	name string
	// The distinct values above 0 that it sets for each kind of device. One that is not a constant is NaN.
	cpu, cuda []float64
}

// readWitnesses finds each `var _ = register(Witness{...})`, and the map named floors.
func (w *workspace) readWitnesses() *witnessList {
	g := loadGo(w)
	g.load(witnessFolder)
	list := &witnessList{}
	for _, v := range g.variables(witnessFolder) {
		switch value := v.value.(type) {
		case *ast.CallExpr:
			if types.ExprString(value.Fun) == "register" && len(value.Args) == 1 {
				list.witnesses = append(list.witnesses, g.witness(value.Args[0]))
			}
		case *ast.CompositeLit:
			if v.name.Name == "floors" {
				list.floorsDoc = v.doc
				for _, entry := range keyed(value) {
					list.floors = append(list.floors, g.floor(entry))
				}
			}
		}
	}
	return list
}

// hasOracle reports whether the witness calls cpuref for a result. A function of cpuref that every family calls does not
// count: it is part of the harness, such as the one that scales random inputs.
func (list *witnessList) hasOracle(wit witness) bool {
	for function := range wit.oracles {
		if !list.everyFamilyCalls(function) {
			return true
		}
	}
	return false
}

func (list *witnessList) everyFamilyCalls(function string) bool {
	callers := map[string]bool{}
	for _, wit := range list.witnesses {
		if wit.oracles[function] {
			callers[wit.family] = true
		}
	}
	for _, family := range rig.Families {
		if !callers[family] {
			return false
		}
	}
	return true
}

// keyed returns the "key: value" elements of a composite literal, and nothing for any other expression.
func keyed(expr ast.Expr) []*ast.KeyValueExpr {
	var entries []*ast.KeyValueExpr
	if literal, ok := expr.(*ast.CompositeLit); ok {
		for _, element := range literal.Elts {
			if entry, ok := element.(*ast.KeyValueExpr); ok {
				entries = append(entries, entry)
			}
		}
	}
	return entries
}

// floor reads an entry such as "embed": {CPU: 1e-6, CUDA: 1e-3}.
func (g *goCode) floor(entry *ast.KeyValueExpr) floor {
	f := floor{name: stringOf(g.info.Types[entry.Key].Value)}
	fields := keyed(entry.Value)
	if literal, ok := entry.Value.(*ast.CompositeLit); !ok || len(fields) < len(literal.Elts) {
		f.cuda = []float64{math.NaN()} // it is computed, or has fields without names
	}
	for _, field := range fields {
		value := math.NaN()
		if known := g.info.Types[field.Value].Value; known != nil {
			value, _ = constant.Float64Val(constant.ToFloat(known)) // rounding to float64 is intended
		}
		values := &f.cpu
		if strings.HasPrefix(types.ExprString(field.Key), "CUDA") {
			values = &f.cuda
		}
		if value != 0 && !slices.Contains(*values, value) {
			*values = append(*values, value)
		}
	}
	return f
}

// comparesWithItself reports whether a call is like t.compare("x", want, want, cols). Running a case with its op skipped
// would miss this, if the case has a second comparison that is sound.
func comparesWithItself(call *ast.CallExpr) bool {
	method, ok := call.Fun.(*ast.SelectorExpr)
	if !ok || len(call.Args) < 3 {
		return false
	}
	isComparison := strings.HasPrefix(method.Sel.Name, "compare") || method.Sel.Name == "sameBits"
	return isComparison && types.ExprString(call.Args[1]) == types.ExprString(call.Args[2])
}

// witness reads a literal such as Witness{Name: "add", Family: FamilyElementwise, cases: addCases}.
func (g *goCode) witness(literal ast.Expr) witness {
	wit := witness{oracles: map[string]bool{}, entryPoints: map[string]bool{}}
	for _, field := range keyed(literal) {
		switch types.ExprString(field.Key) {
		case "Name":
			wit.name = stringOf(g.info.Types[field.Value].Value)
		case "Family":
			wit.family = stringOf(g.info.Types[field.Value].Value)
		case "cases":
			const rootPackage = "."
			g.reach(field.Value, []string{witnessFolder, rootPackage}, func(node ast.Node) { g.noteUse(&wit, node) })
		}
	}
	return wit
}

// noteUse records in wit what one node of the code under its cases calls.
func (g *goCode) noteUse(wit *witness, node ast.Node) {
	switch node := node.(type) {
	case *ast.CallExpr:
		if name := abi.CName(node.Fun); strings.HasPrefix(name, computePrefix) {
			wit.entryPoints[name] = true
		}
		if comparesWithItself(node) {
			at := g.fset.Position(node.Pos())
			wit.selfComparison = g.w.relative(fmt.Sprintf("%s:%d", at.Filename, at.Line))
		}
	case *ast.Ident:
		function, ok := g.info.Uses[node].(*types.Func)
		if ok && function.Pkg() != nil && function.Pkg().Path() == "cpuref" {
			wit.oracles[function.FullName()] = true
		}
	}
}
