// Randommodel writes a model with the shape of a real model and random weights, for benchmarks.
//
//	randommodel [-vocab FILE.gguf] SHAPE TYPE OUT [LAYERS]
//
// OUT is a GGUF file or, for the FP8 types, a new safetensors folder. A name such as x-00001-of-00016.gguf asks for that
// many parts. LAYERS cuts the model short. A GGUF file has no tokenizer, unless -vocab names a file to take one from.
// Without arguments, it lists the shapes and the types.
package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
)

const (
	exitFailure = 1
	exitUsage   = 2
)

func main() { os.Exit(run(os.Args[1:], os.Stdout, os.Stderr)) }

func run(args []string, stdout, stderr io.Writer) int {
	flags := flag.NewFlagSet("randommodel", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	vocab := flags.String("vocab", "", "")
	var m model
	err := flags.Parse(args)
	if err == nil {
		m, err = parse(flags.Args())
	}
	if *vocab != "" && m.recipe.fp8 != nil {
		err = errors.New("-vocab is for GGUF files, and the FP8 types make a folder")
	}
	if err != nil {
		fmt.Fprintf(stderr, "randommodel: %v\n\nusage: randommodel [-vocab FILE.gguf] SHAPE TYPE OUT [LAYERS]\nshapes: %s\ntypes: %s\n", err, names(shapes), names(recipes))
		return exitUsage
	}
	path := flags.Arg(2)
	if *vocab != "" {
		m.tokenizer, err = readTokenizer(*vocab, m.vocab)
	}
	if err == nil {
		err = m.save(path)
	}
	if err != nil {
		fmt.Fprintln(stderr, "randommodel:", err)
		return exitFailure
	}
	all, perToken := m.sizes()
	fmt.Fprintf(stdout, "%s: %.2f GB, of which decoding a token reads %.3f GB\n", path, float64(all)/1e9, float64(perToken)/1e9)
	return 0
}

func parse(args []string) (model, error) {
	if len(args) != 3 && len(args) != 4 {
		return model{}, errors.New("want three or four arguments")
	}
	s, ok := shapes[args[0]]
	if !ok {
		return model{}, fmt.Errorf("no shape is named %q", args[0])
	}
	r, ok := recipes[args[1]]
	if !ok {
		return model{}, fmt.Errorf("no type is named %q", args[1])
	}
	if _, ok := folderArchitectures[s.architecture]; r.fp8 != nil && !ok {
		return model{}, fmt.Errorf("%s is for the architectures %s, and %s is %s", args[1], names(folderArchitectures), args[0], s.architecture)
	}
	if len(args) == 4 {
		layers, err := strconv.Atoi(args[3])
		if err != nil || layers < 1 || layers > s.layers {
			return model{}, fmt.Errorf("LAYERS is %q; want 1 to %d", args[3], s.layers)
		}
		s.layers = layers
	}
	return model{name: fmt.Sprintf("random %s %s", args[0], args[1]), shape: s, recipe: r}, nil
}

func names[T any](table map[string]T) string {
	return strings.Join(slices.Sorted(maps.Keys(table)), ", ")
}
