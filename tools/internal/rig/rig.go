// Package rig runs an acceptance script against stand-ins for the GPU's tools, the build and the witness runner, to see
// what verdict the script really gives: in a bundle, and in a checkout.
package rig

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
)

// Families are the op families; Checks adds the rest of what acceptance must run.
var (
	Families = []string{
		"matmul-decode", "matmul-prefill", "elementwise", "attention", "argmax", "sparse-attention", "awq", "experts", "recurrent", "encoder", "group",
	}
	Checks = append(Families[:len(Families):len(Families)], "graph-replay", "host-transfer", "whole-model", "batch-invariance")
)

// The measurement that every passing case reports, and the hash of the stand-in's sources.
const (
	Error      = "0.00012"
	Floor      = "0.005"
	SourceHash = "0123abcd"
)

// Node describes a machine. The zero value has a GPU on which everything passes.
type Node struct {
	// Answers holds shell commands that replace a healthy answer. The key is a check, or a question to the runner
	// ("info", "list"), a sanitizer tool ("memcheck", "racecheck"), "nvidia-smi", or a verb of the builder ("toolkit",
	// "exec", "verify").
	Answers     map[string]string
	NoSanitizer bool
}

// Info is the healthy answer to "info".
const Info = `printf 'device=Test "Card"\nemulated=false\ncompiler=13.0.88\nsource_hash=` + SourceHash + `\n'`

// Fails is the answer of a family that has a wrong result.
const Fails = `printf 'FAIL\t%s\tbroken\t0.5\t0.005\ttoo far\n' "$name"; exit 1`

// Outcome is what a run of the script did.
type Outcome struct {
	Exit      int
	Output    string
	Receipt   []byte // of this run
	Committed []byte // in a checkout, cuda/receipt.json after the run
	// Asked holds, for each key of Answers that the script called for, the arguments of that call.
	Asked map[string]string
}

// Every stand-in works out what it is asked, notes that, and gives the node's answer if there is one.
const preamble = `#!/bin/sh
name=$(basename "$0") previous= out=.
for word; do
    case $word in -info | -list) name=${word#-} ;; esac
    case $previous in -family | --tool | ./tools/cudabuild) name=$word ;; -o) out=$word ;; esac
    previous=$word
done
echo "$name" "$@" >>%s
case $name in
%s`

// The healthy answers. A family has one witness, which bears its name.
const (
	runner = `info) ` + Info + ` ;;
list) echo %s ;;
*) printf 'PASS\t%%s\t%%s\t%%s\t` + Floor + `\t\n' "$name" "$name/easy" 1e-07 "$name" "$name/hard" ` + Error + ` ;;
esac
`
	sanitizer = `*) printf 'PASS\tawq\tawq/easy\t0\t0\t\n========= ERROR SUMMARY: 0 errors\n' ;;
esac
`
	driver = `*) echo 580.0 ;;
esac
`
	// The other machine is this one.
	ssh = `*) shift && exec sh -c "$*" ;;
esac
`
	// The runner comes to be only where the Makefile's recipe asks for it.
	goCommand = `exec) case " $* " in
*" ./tools/witness "*) mkdir -p "$out" && cp "$(dirname "$0")/runner" "$out/witness" ;;
*weft_bundle*" ./cmd/weft "*) mkdir -p "$out" && cp "$(dirname "$0")/runner" "$out/weft" ;;
esac ;;
esac
`
)

// install writes a file that can be run. While it is open nothing may fork: the child would hold it open for writing
// too, and running it would fail with "text file busy".
func install(name string, text []byte) error {
	if err := os.MkdirAll(filepath.Dir(name), 0o755); err != nil {
		return err
	}
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	return os.WriteFile(name, text, 0o755)
}

// standIns writes the node's programs into dir, with the runner under the name given.
func (n Node) standIns(dir, runnerName string) error {
	answers := ""
	for name, commands := range n.Answers {
		answers += fmt.Sprintf("%s) %s ;;\n", name, commands)
	}
	asked := filepath.Join(dir, "asked")
	head := fmt.Sprintf(preamble, "'"+strings.ReplaceAll(asked, "'", `'\''`)+"'", answers)
	programs := map[string]string{
		"nvidia-smi": driver, "go": goCommand, "ssh": ssh, runnerName: fmt.Sprintf(runner, strings.Join(Checks, " ")),
	}
	if !n.NoSanitizer {
		programs["compute-sanitizer"] = sanitizer
	}
	for name, text := range programs {
		if err := install(filepath.Join(dir, name), []byte(head+text)); err != nil {
			return err
		}
	}
	return os.WriteFile(asked, nil, 0o644)
}

// Bundle lays the script and the stand-ins out in dir as a bundle is.
func (n Node) Bundle(dir string, script []byte) error {
	return errors.Join(n.standIns(dir, "witness"), install(filepath.Join(dir, "cuda_acceptance.sh"), script))
}

// Run runs the script on the node, in a bundle.
func (n Node) Run(script []byte) (Outcome, error) {
	dir, err := os.MkdirTemp("", "weft rig ")
	if err != nil {
		return Outcome{}, err
	}
	defer func() { _ = os.RemoveAll(dir) }() // the system clears what this cannot
	if err := n.Bundle(dir, script); err != nil {
		return Outcome{}, err
	}
	return observe(dir, dir, "receipt.json", "bash", "./cuda_acceptance.sh")
}

var recipeStatus = regexp.MustCompile(`cuda-accept\] Error (\d+)`)

// RunInCheckout runs `make cuda-accept` on the node, in a copy of the named files of root. A remote run goes through
// a bundle and a stand-in for ssh.
func (n Node) RunInCheckout(root string, files []string, remote bool) (Outcome, error) {
	dir, err := os.MkdirTemp("", "weft rig ")
	if err != nil {
		return Outcome{}, err
	}
	defer func() { _ = os.RemoveAll(dir) }() // the system clears what this cannot
	programs, checkout := filepath.Join(dir, "path"), filepath.Join(dir, "checkout")
	if err := n.standIns(programs, "runner"); err != nil {
		return Outcome{}, err
	}
	for _, name := range files {
		text, err := os.ReadFile(filepath.Join(root, name))
		if err == nil {
			err = install(filepath.Join(checkout, name), text)
		}
		if err != nil {
			return Outcome{}, err
		}
	}
	command := []string{"make", "cuda-accept"}
	if remote {
		command = append(command, "HOST=stand-in.invalid")
	}
	outcome, err := observe(programs, checkout, "build/receipt.json", command...)
	// make exits 2 whatever the script's status was, but names that status.
	if status := recipeStatus.FindStringSubmatch(outcome.Output); status != nil && outcome.Exit != 0 {
		outcome.Exit, _ = strconv.Atoi(status[1]) // it is digits
	}
	outcome.Committed, _ = os.ReadFile(filepath.Join(checkout, "cuda/receipt.json")) // a checkout may have none
	return outcome, err
}

// observe runs a command in dir with the stand-ins first on PATH, and nothing else of the caller's that could steer it.
func observe(programs, dir, receiptFile string, command ...string) (Outcome, error) {
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Dir = dir
	cmd.Env = []string{
		"PATH=" + programs + string(os.PathListSeparator) + os.Getenv("PATH"), "TMPDIR=" + os.TempDir(), "LC_ALL=C",
		"WEFT_SANITIZER=" + filepath.Join(programs, "compute-sanitizer"), "WEFT_ACCEPT_TIMEOUT=60",
	}
	output, err := cmd.CombinedOutput()
	if exit := (*exec.ExitError)(nil); err != nil && !errors.As(err, &exit) {
		return Outcome{}, err
	}
	receipt, _ := os.ReadFile(filepath.Join(dir, receiptFile)) // a script that writes none is the caller's finding
	outcome := Outcome{Exit: cmd.ProcessState.ExitCode(), Output: string(output), Receipt: receipt, Asked: map[string]string{}}
	calls, err := os.ReadFile(filepath.Join(programs, "asked"))
	for line := range strings.Lines(string(calls)) {
		name, args, _ := strings.Cut(strings.TrimSpace(line), " ")
		outcome.Asked[name] = args
	}
	return outcome, err
}
