// Command purego fails if the default build of the module in the current folder holds cgo, its own or a dependency's.
// Building with CGO_ENABLED=0 cannot show that: it silently leaves the cgo files out.
package main

import (
	"fmt"
	"log"
	"os"
	"os/exec"
	"strings"
)

func main() {
	log.SetFlags(0)
	log.SetPrefix("purego: ")
	if err := check("."); err != nil {
		log.Fatal(err)
	}
	fmt.Println("purego: no cgo outside the standard library")
}

func check(root string) error {
	const format = `{{if and (not .Standard) (or .CgoFiles .SwigFiles .SwigCXXFiles)}}{{.ImportPath}} {{.CgoFiles}}{{end}}`
	for _, goos := range []string{"linux", "darwin", "windows"} {
		for _, goarch := range []string{"amd64", "arm64"} {
			list := exec.Command("go", "list", "-deps", "-f", format, "./...")
			list.Dir, list.Stderr = root, os.Stderr
			list.Env = append(os.Environ(), "CGO_ENABLED=1", "GOOS="+goos, "GOARCH="+goarch)
			output, err := list.Output()
			if err != nil {
				return fmt.Errorf("go list for %s/%s: %w", goos, goarch, err)
			}
			if found := strings.TrimSpace(string(output)); found != "" {
				return fmt.Errorf("the default build for %s/%s holds cgo:\n%s", goos, goarch, found)
			}
		}
	}
	return nil
}
