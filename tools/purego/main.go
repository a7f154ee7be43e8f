// Command purego checks what the module in the current folder adds to the build of a program that imports it.
//
// It fails if the default build holds cgo, its own or a dependency's. Building with CGO_ENABLED=0 cannot show that: it
// silently leaves the cgo files out. It also fails if the library imports a module that only the tools may.
package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"slices"
	"strings"
)

// libraryModules are all that a package outside tools/ may depend on. Each one ends up in our users' programs.
var libraryModules = []string{
	"github.com/clipperhouse/uax29/v2",
	"github.com/dlclark/regexp2/v2",
	"github.com/gofrs/flock",
	"github.com/google/jsonschema-go",
	"golang.org/x/sys",
	"golang.org/x/term",
	"golang.org/x/text",
}

func main() {
	log.SetFlags(0)
	log.SetPrefix("purego: ")
	if err := check("."); err != nil {
		log.Fatal(err)
	}
	fmt.Println("purego: no cgo outside the standard library, and no unlisted module in the library")
}

func check(root string) error {
	for _, goos := range []string{"linux", "darwin", "windows"} {
		for _, goarch := range []string{"amd64", "arm64"} {
			packages, err := listPackages(root, goos, goarch, "")
			if err == nil {
				err = errors.Join(checkNoCgo(packages), checkModules(packages))
			}
			if err != nil {
				return fmt.Errorf("%s/%s: %w", goos, goarch, err)
			}
		}
	}
	withCUDA, err := listPackages(root, "linux", "amd64", "cuda")
	if err != nil {
		return err
	}
	return checkModules(withCUDA)
}

// A goPackage holds the fields of `go list -json` that are used here.
type goPackage struct {
	ImportPath string
	Standard   bool
	Module     struct {
		Path string
		Main bool
	}
	Deps                              []string // all that it imports, directly or not
	CgoFiles, SwigFiles, SwigCXXFiles []string
}

// listPackages returns the module's packages and their dependencies, without the standard library.
func listPackages(root, goos, goarch, tags string) ([]goPackage, error) {
	const fields = "ImportPath,Standard,Module,Deps,CgoFiles,SwigFiles,SwigCXXFiles"
	list := exec.Command("go", "list", "-deps", "-tags="+tags, "-json="+fields, "./...")
	list.Dir = root
	list.Stderr = os.Stderr
	list.Env = append(os.Environ(), "CGO_ENABLED=1", "GOOS="+goos, "GOARCH="+goarch)
	output, err := list.Output()
	if err != nil {
		return nil, fmt.Errorf("go list: %w", err)
	}
	var packages []goPackage
	for decoder := json.NewDecoder(bytes.NewReader(output)); decoder.More(); {
		var p goPackage
		if err := decoder.Decode(&p); err != nil {
			return nil, fmt.Errorf("go list: %w", err)
		}
		if !p.Standard {
			packages = append(packages, p)
		}
	}
	return packages, nil
}

func checkNoCgo(packages []goPackage) error {
	var problems []error
	for _, p := range packages {
		if files := slices.Concat(p.CgoFiles, p.SwigFiles, p.SwigCXXFiles); len(files) > 0 {
			problems = append(problems, fmt.Errorf("the default build holds cgo: %s %v", p.ImportPath, files))
		}
	}
	return errors.Join(problems...)
}

// checkModules names each of our packages that depends on a module which it may not use.
func checkModules(packages []goPackage) error {
	var problems []error
	for _, ours := range packages {
		if !ours.Module.Main {
			continue
		}
		folder := strings.TrimPrefix(ours.ImportPath, ours.Module.Path+"/")
		for _, theirs := range packages {
			if theirs.Module.Main || !slices.Contains(ours.Deps, theirs.ImportPath) {
				continue
			}
			if !mayUse(folder, theirs.Module.Path) {
				problems = append(problems, fmt.Errorf("%s may not depend on %s; see tools/purego", ours.ImportPath, theirs.ImportPath))
			}
		}
	}
	return errors.Join(problems...)
}

// mayUse reports whether the package in a folder may depend on another module.
func mayUse(folder, module string) bool {
	switch {
	case folder == "tools/cudabuild":
		return false // users run it from their own modules, whose go.sum may list nothing else
	case strings.HasPrefix(folder, "tools/"):
		return true
	}
	return slices.Contains(libraryModules, module)
}
