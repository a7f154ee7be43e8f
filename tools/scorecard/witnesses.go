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
	witnessFolder = "internal/witness"
	computePrefix = "weft_op_"
)

type witnessList struct {
	witnesses []witness
	floors    []floor
	floorsDoc string
}

type witness struct {
	name, family   string
	oracles        map[string]bool // the functions of cpuref that its cases can call
	entryPoints    map[string]bool // the compute entry points that its cases can call
	selfComparison string          // where its cases give a comparison the same value twice, if they do
}

type floor struct {
	name string
	// The distinct values above 0 that it sets for each kind of device. One that is not a constant is NaN.
	cpu, cuda []float64
}

// readWitnesses finds each `var _ = register(Witness{...})`, and the map named floors.
func (w *workspace) readWitnesses() *witnessList {
	g, list := loadGo(w), &witnessList{}
	g.load(witnessFolder)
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

// hasOracle reports whether the witness calls cpuref. A function that every family calls does not count: it belongs to
// the harness, as the one that scales random data does.
func (list *witnessList) hasOracle(wit witness) bool {
	for oracle := range wit.oracles {
		for _, family := range rig.Families {
			if !slices.ContainsFunc(list.witnesses, func(other witness) bool { return other.family == family && other.oracles[oracle] }) {
				return true
			}
		}
	}
	return false
}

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
		f.cuda = []float64{math.NaN()}
	}
	for _, field := range fields {
		value := math.NaN()
		if known := g.info.Types[field.Value].Value; known != nil {
			value, _ = constant.Float64Val(constant.ToFloat(known)) // the nearest is wanted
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

// comparesWithItself sees a call such as t.compare("x", want, want, cols). Skipping the op does not show that, if the
// case has another comparison that is sound.
func comparesWithItself(call *ast.CallExpr) bool {
	method, ok := call.Fun.(*ast.SelectorExpr)
	if !ok || len(call.Args) < 3 || !strings.HasPrefix(method.Sel.Name, "compare") && method.Sel.Name != "sameBits" {
		return false
	}
	return types.ExprString(call.Args[1]) == types.ExprString(call.Args[2])
}

func (g *goCode) witness(literal ast.Expr) witness {
	wit := witness{oracles: map[string]bool{}, entryPoints: map[string]bool{}}
	for _, field := range keyed(literal) {
		switch types.ExprString(field.Key) {
		case "Name":
			wit.name = stringOf(g.info.Types[field.Value].Value)
		case "Family":
			wit.family = stringOf(g.info.Types[field.Value].Value)
		case "cases":
			g.reach(field.Value, []string{witnessFolder, "."}, func(node ast.Node) {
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
					if f, ok := g.info.Uses[node].(*types.Func); ok && f.Pkg() != nil && f.Pkg().Path() == "cpuref" {
						wit.oracles[f.FullName()] = true
					}
				}
			})
		}
	}
	return wit
}
