// Package rig runs an acceptance script against stand-ins for the witness runner and compute-sanitizer, to see what
// verdict the script really gives.
package rig

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// Families are the op families; Checks adds the rest of what acceptance must run.
var (
	Families = []string{"matmul-decode", "matmul-prefill", "elementwise", "attention", "argmax", "sparse-attention", "awq"}
	Checks   = append(Families[:len(Families):len(Families)], "graph-replay", "host-transfer", "whole-model")
)

// The measurement that every passing case reports, and the hash of the stand-in's sources.
const (
	Error      = "0.00012"
	Floor      = "0.005"
	SourceHash = "0123abcd"
)

// Node describes a machine. The zero value has a GPU on which everything passes.
type Node struct {
	// Answers holds shell commands that replace a healthy answer. The key is a check, "info", "list", "memcheck" or
	// "racecheck".
	Answers     map[string]string
	NoSanitizer bool
}

// Fails is the answer of a family that has a wrong result.
const Fails = `printf 'FAIL\t%s\tbroken\t0.5\t0.005\ttoo far\n' "$name"; exit 1`

// Outcome is what a run of the script did.
type Outcome struct {
	Exit    int
	Output  string
	Receipt []byte
	Asked   []string // the checks and sanitizer tools that it started
}

const (
	preamble = `#!/bin/sh
name=%s
while [ $# -gt 0 ]; do
    case $1 in -info | -list) name=${1#-} ;; -family | --tool) name=$2 ;; esac
    shift
done
echo "$name" >>"$(dirname "$0")/asked"
case $name in
%s`
	runner = `info) printf 'device=Test "Card"\nemulated=false\ncompiler=13.0.88\nsource_hash=` + SourceHash + `\n' ;;
list) echo %s ;;
*) printf 'PASS\t%%s\t%%s\t%%s\t` + Floor + `\t\n' "$name" easy 1e-07 "$name" hard ` + Error + ` ;;
esac
`
	sanitizer = `*) printf 'PASS\tawq\teasy\t0\t0\t\n========= ERROR SUMMARY: 0 errors\n' ;;
esac
`
)

// Bundle lays the script and the stand-ins out in dir as a bundle is.
func (n Node) Bundle(dir string, script []byte) error {
	answers := ""
	for name, commands := range n.Answers {
		answers += fmt.Sprintf("%s) %s ;;\n", name, commands)
	}
	head := fmt.Sprintf(preamble, "all", answers)
	files := map[string]string{
		"cuda_acceptance.sh": string(script),
		"nvidia-smi":         "#!/bin/sh\necho 580.0\n",
		"witness":            head + fmt.Sprintf(runner, strings.Join(Checks, " ")),
		"asked":              "",
	}
	if !n.NoSanitizer {
		files["compute-sanitizer"] = head + sanitizer
	}
	// The files are written by a child: were they open here, a concurrent fork could make them "text file busy".
	install := "set -e\n"
	for name, text := range files {
		install += fmt.Sprintf("printf %%s '%s' >%s\n", strings.ReplaceAll(text, "'", `'\''`), name)
	}
	cmd := exec.Command("bash")
	cmd.Dir, cmd.Stdin = dir, strings.NewReader(install+"chmod +x *\n")
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("bash: %w %s", err, output)
	}
	return nil
}

// Run runs the script on the node.
func (n Node) Run(script []byte) (Outcome, error) {
	dir, err := os.MkdirTemp("", "weft rig ")
	if err != nil {
		return Outcome{}, err
	}
	defer func() { _ = os.RemoveAll(dir) }() // the system clears what this cannot
	if err := n.Bundle(dir, script); err != nil {
		return Outcome{}, err
	}
	cmd := exec.Command("bash", "./cuda_acceptance.sh")
	cmd.Dir = dir
	cmd.Env = append(os.Environ(), "PATH="+dir+string(os.PathListSeparator)+os.Getenv("PATH"),
		"WEFT_SANITIZER="+filepath.Join(dir, "compute-sanitizer"), "WEFT_ACCEPT_TIMEOUT=5")
	output, err := cmd.CombinedOutput()
	if exit := (*exec.ExitError)(nil); err != nil && !errors.As(err, &exit) {
		return Outcome{}, err
	}
	receipt, _ := os.ReadFile(filepath.Join(dir, "receipt.json")) // a script that writes none is the caller's finding
	asked, err := os.ReadFile(filepath.Join(dir, "asked"))
	return Outcome{cmd.ProcessState.ExitCode(), string(output), receipt, strings.Fields(string(asked))}, err
}

// Receipt is the file that acceptance writes.
type Receipt struct {
	Verdict    string `json:"verdict"`
	SourceHash string `json:"source_hash"`
	Card       string `json:"card"`
	Driver     string `json:"driver"`
	NVCC       string `json:"nvcc"`
	Checks     []struct {
		Name   string   `json:"name"`
		Status string   `json:"status"`
		Error  *float64 `json:"error"`
		Floor  *float64 `json:"floor"`
	} `json:"checks"`
}
