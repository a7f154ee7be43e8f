// Command cudabuild compiles Weft's C/CUDA library into a cache and runs a Go command that links it:
//
//	go run github.com/weft/weft/tools/cudabuild exec go build -tags cuda .
//
// It needs no checkout: the sources are embedded. Run it with -h for the other verbs.
package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/weft/weft/cuda"
)

const usage = `usage: cudabuild [-emulate] VERB

  exec COMMAND...   build the library, then run COMMAND with CGO_LDFLAGS set to link it
  build             build the library and print its path
  ldflags           build the library and print the flags that link it
  install PREFIX    install the header, the static and shared library and a pkg-config file
  shared DIR        put only the shared library in DIR
  emulate [FLAG...] in a checkout, run the witnesses on the emulator; with no flags, check too that every kernel ran
  verify            check the library's targets, its spill budget, and that ptxas has miscompiled no cp.async
  registers         print each kernel's registers, shared memory and spills
  setup             install the pinned CUDA toolkit from conda-forge
  toolkit           print the folder of the toolkit in use
  hash              print the hash of the kernel sources

  -emulate          build for the CPU emulator with the host compilers; needs no toolkit

  WEFT_CUDA_ARCH     targets: release (the default), native, or a list such as 90 or sm_80,sm_89,compute_80
  WEFT_CUDA_HOME     the toolkit's folder, instead of searching for it
  WEFT_CUDA_VERSION  the version that setup installs and the search prefers, instead of the pinned one
  WEFT_CACHE         where toolkits and built libraries go, instead of weft/ in the user's cache folder
  CC, CXX            the host compilers
`

var errUsage = errors.New("bad usage")

func main() {
	log.SetFlags(0)
	log.SetPrefix("cudabuild: ")
	emulate := flag.Bool("emulate", false, "")
	flag.Usage = func() { fmt.Fprint(os.Stderr, usage) }
	flag.Parse()

	err := run(localHost(), *emulate, flag.Args(), os.Stdout)
	var child childExit
	switch {
	case errors.Is(err, errUsage):
		flag.Usage()
		os.Exit(2)
	case errors.As(err, &child):
		os.Exit(int(child))
	case err != nil:
		log.Fatal(err)
	}
}

func run(h host, emulate bool, args []string, out io.Writer) error {
	if len(args) == 0 {
		return errUsage
	}
	verb, args := args[0], args[1:]
	if takesArgs := verb == "exec" || verb == "install" || verb == "shared"; takesArgs != (len(args) > 0) && verb != "emulate" {
		return errUsage
	}
	switch verb {
	case "hash":
		return printLine(out, cuda.SourceHash())
	case "setup":
		return setup(h)
	case "toolkit":
		kit, err := findToolkit(h)
		if err != nil {
			return err
		}
		return printLine(out, kit.root)
	}

	use, known := map[string]func(*library) error{
		"exec":      func(lib *library) error { return execLinked(lib, args) },
		"build":     func(lib *library) error { return printLine(out, lib.path) },
		"ldflags":   func(lib *library) error { return printLine(out, joinFlags(lib.linkFlags())) },
		"install":   func(lib *library) error { return install(lib, args[0]) },
		"shared":    func(lib *library) error { _, err := linkShared(lib, args[0]); return err },
		"emulate":   func(lib *library) error { return runWitnesses(h, lib, args, out) },
		"verify":    func(lib *library) error { return verify(h, lib, out) },
		"registers": func(lib *library) error { return printRegisters(lib, out) },
	}[verb]
	if !known || (verb == "install" || verb == "shared") && len(args) > 1 {
		return errUsage
	}
	lib, err := compileSources(h, emulate || verb == "emulate")
	if err == nil && verb != "shared" && verb != "emulate" { // those two link the objects themselves
		err = lib.archive(h)
	}
	if err != nil {
		return err
	}
	return use(lib)
}

func compileSources(h host, emulate bool) (*library, error) {
	src, err := readTree(cuda.Sources())
	if err != nil {
		return nil, err
	}
	makePlan := gpuPlan
	if emulate {
		makePlan = emulatorPlan
	}
	p, err := makePlan(h, src)
	if err != nil {
		return nil, err
	}
	return compileAll(h, p, src, cuda.SourceHash())
}

func printLine(out io.Writer, line string) error {
	_, err := fmt.Fprintln(out, line)
	return err
}

// childExit is the status of a command that has already explained its own failure.
type childExit int

func (c childExit) Error() string { return fmt.Sprintf("exit status %d", int(c)) }

// execLinked runs a command in which cgo links lib. Go does not notice a changed archive, but it does notice a changed
// flag, and the archive's path holds a hash of everything that went into it.
func execLinked(lib *library, args []string) error {
	cmd := exec.Command(args[0], args[1:]...)
	flags := strings.TrimSpace(joinFlags(lib.linkFlags()) + " " + os.Getenv("CGO_LDFLAGS"))
	cmd.Env = append(os.Environ(), "CGO_ENABLED=1", "CGO_LDFLAGS="+flags)
	if lib.plan.dll {
		cmd.Env = append(cmd.Env, "PATH="+filepath.Dir(lib.path)+string(os.PathListSeparator)+os.Getenv("PATH"))
		log.Printf("ship %s beside the program", lib.path)
	}
	return runAttached(cmd)
}

// runAttached runs a command on our own input and output.
func runAttached(cmd *exec.Cmd) error {
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	err := cmd.Run()
	var exit *exec.ExitError
	if errors.As(err, &exit) && exit.ExitCode() > 0 {
		return childExit(exit.ExitCode())
	}
	return err
}

// joinFlags quotes as the go command splits: quotes go round a whole field and nothing is escaped.
func joinFlags(flags []string) string {
	quoted := make([]string, len(flags))
	for i, f := range flags {
		switch {
		case strings.Contains(f, "'"):
			f = `"` + f + `"`
		case strings.ContainsAny(f, " \t\""):
			f = "'" + f + "'"
		}
		quoted[i] = f
	}
	return strings.Join(quoted, " ")
}
