package main

import (
	"go/ast"
	"go/constant"
	"go/types"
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
	name, family string
	oracles      map[string]bool // the functions of cpuref that its cases can call
	entryPoints  map[string]bool // the compute entry points that its cases can call
}

type floor struct {
	name    string
	loosest float64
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
					list.floors = append(list.floors, floor{stringOf(g.info.Types[entry.Key].Value), g.largestNumber(entry.Value)})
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

func (g *goCode) largestNumber(root ast.Expr) (largest float64) {
	ast.Inspect(root, func(node ast.Node) bool {
		expr, _ := node.(ast.Expr)
		value := g.info.Types[expr].Value
		if value != nil {
			number, _ := constant.Float64Val(constant.ToFloat(value))
			largest = max(largest, number)
		}
		return value == nil
	})
	return largest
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
