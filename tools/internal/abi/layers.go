package abi

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/weft/weft/tools/internal/cdecl"
)

// A layer is a header of the C runtime and the file that defines its functions.
type layer struct {
	name string // of the header, without .h
	rank int    // a layer may use only itself and those of a lower rank
}

func (l layer) mayUse(other layer) bool { return other == l || other.rank < l.rank }

// layerFile is a source file that belongs to a layer.
type layerFile struct {
	path  string
	layer layer
	words []cdecl.Word
	funcs []cdecl.Func
}

// CheckLayers finds each place where a file of the C runtime includes or calls a layer that does not come before its
// own. cuda is the folder that holds runtime/, and the order is that of the includes in runtime/runtime.h.
func CheckLayers(cuda string) ([]Finding, error) {
	files, err := readLayers(cuda)
	if err != nil {
		return nil, err
	}
	// Where each header and each function lives. A header is named as an #include spells it.
	homes := map[string]layer{}
	for _, file := range files {
		isHeader := filepath.Ext(file.path) == ".h"
		if isHeader {
			homes[`"`+filepath.Base(file.path)+`"`] = file.layer
		}
		for _, f := range file.funcs {
			if f.Defined && (isHeader || !f.Local) {
				homes[f.Name] = file.layer
			}
		}
	}
	var findings []Finding
	for _, file := range files {
		for _, word := range file.words {
			if home, ok := homes[word.Text]; ok && !file.layer.mayUse(home) {
				message := fmt.Sprintf("%s is in the layer %s, which runtime.h does not list before %s", word.Text, home.name, file.layer.name)
				findings = append(findings, Finding{File: file.path, Line: word.Line, Message: message})
			}
		}
	}
	return findings, nil
}

// readLayers returns the files of runtime/, and each .cu file that defines a function of one of its headers.
func readLayers(cuda string) ([]layerFile, error) {
	umbrella, err := readLayerFile(filepath.Join(cuda, "runtime", "runtime.h"))
	if err != nil {
		return nil, err
	}
	var order []string
	for _, word := range umbrella.words {
		if name, ok := strings.CutSuffix(word.Text, `.h"`); ok {
			order = append(order, strings.TrimPrefix(name, `"`))
		}
	}
	files, err := readLayerFiles(filepath.Join(cuda, "runtime"), ".h", ".c")
	if err != nil {
		return nil, err
	}
	declaredIn := map[string]layer{}
	for i, file := range files {
		files[i].layer = layerOf(file.path, order)
		for _, f := range file.funcs {
			if filepath.Ext(file.path) == ".h" && !f.Defined {
				declaredIn[f.Name] = files[i].layer
			}
		}
	}
	units, err := readLayerFiles(filepath.Join(cuda, "*.cu"), ".cu")
	if err != nil {
		return nil, err
	}
	for _, unit := range units {
		for _, f := range unit.funcs {
			if home, ok := declaredIn[f.Name]; ok && f.Defined {
				unit.layer = home
				files = append(files, unit)
				break
			}
		}
	}
	return files, nil
}

// layerOf ranks a header that is not listed lowest, and a C file that has no header highest.
func layerOf(path string, order []string) layer {
	stem := strings.TrimSuffix(path, filepath.Ext(path))
	name := filepath.Base(stem)
	if _, err := os.Stat(stem + ".h"); err != nil || name == "runtime" {
		return layer{name: name, rank: len(order)}
	}
	return layer{name: name, rank: slices.Index(order, name)}
}

func readLayerFiles(pattern string, extensions ...string) ([]layerFile, error) {
	paths, err := expand([]string{pattern}, extensions...)
	if err != nil {
		return nil, err
	}
	files := make([]layerFile, len(paths))
	for i, path := range paths {
		if files[i], err = readLayerFile(path); err != nil {
			return nil, err
		}
	}
	return files, nil
}

func readLayerFile(path string) (layerFile, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return layerFile{}, err
	}
	return layerFile{path: path, words: cdecl.Words(string(text)), funcs: cdecl.Parse(string(text)).Funcs}, nil
}
