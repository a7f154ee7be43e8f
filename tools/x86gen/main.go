// X86gen writes the x86 assembly of the cpu backend, with avo: a file for each instruction set, and one that declares
// the functions to Go. It is a module of its own, so that Weft's users never download avo.
//
//	go generate ./internal/cpu
//
// What each function computes is said where package cpu takes it: see its types loops and integerLoops.
package main

import (
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strings"
)

// folder is package cpu, seen from this module.
const folder = "../../internal/cpu"

func main() {
	log.SetFlags(0)
	files, err := generate()
	if err != nil {
		log.Fatal("x86gen: ", err)
	}
	for name, text := range files {
		if err := os.WriteFile(filepath.Join(folder, name), text, 0o644); err != nil {
			log.Fatal("x86gen: ", err)
		}
	}
}

// generate returns the text of each file. A set writes only the loops that it does better than the sets below it.
func generate() (map[string][]byte, error) {
	sets := []*gen{writeAVX2(), writeAVXVNNI(), writeAVX512(), writeAMX()}
	files := map[string][]byte{}
	for _, g := range sets {
		text, err := g.assembly()
		if err != nil {
			return nil, fmt.Errorf("%s: %w", g.name, err)
		}
		files[strings.ToLower(g.name)+"_amd64.s"] = text
	}
	var err error
	files["generated_amd64.go"], err = declarations(sets)
	return files, err
}

func writeAVX2() *gen {
	g := newGen(avx2)
	g.hasF16C()
	g.relax()
	g.plainVectors()
	g.expSum("expSumVectors")
	g.gate("gateVectors")
	g.gelu("geluVectors")
	g.softmax()
	g.transpose()
	g.floatTiles(1)
	g.delta(1)
	g.quantise()
	g.integerTile()
	for _, f := range formats {
		g.dot("dot", f, 1)
		g.expand(f)
	}
	return g
}

func writeAVXVNNI() *gen {
	g := newGen(avxVNNI)
	g.integerTile()
	for _, f := range formats {
		g.dot("dot", f, 1)
	}
	return g
}

func writeAVX512() *gen {
	g := newGen(avx512)
	g.expSum("expSumAVX512")
	g.gate("gateAVX512")
	g.gelu("geluAVX512")
	g.softmax()
	g.floatTiles(floatTileRows)
	g.delta(widePanels)
	g.integerTile()
	for _, f := range formats {
		g.dot("wideDot", f, widePanels)
		g.dot("dot", f, 1)
		g.expand(f)
	}
	return g
}

func writeAMX() *gen {
	g := newGen(amx)
	g.splitDigits()
	g.digitTile()
	for _, f := range formats {
		if !f.split() {
			g.expandBytes(f)
		}
	}
	g.splitTerms()
	g.pairTile()
	return g
}
