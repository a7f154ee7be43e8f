package runner

import (
	"io"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/weft/weft"
	"github.com/weft/weft/tools/internal/witness"
)

// A worker is this program, which here is the test.
func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == "-"+workerFlag {
		os.Exit(Run(os.Args[1:], os.Stdout, os.Stderr))
	}
	m.Run()
}

func TestWorkers(t *testing.T) {
	targets, err := witness.Targets(weft.Options{Backend: "ref"})
	if err != nil {
		t.Fatal(err)
	}
	cases := casesOf(targets, witness.Selection{Run: regexp.MustCompile("^gather/")})
	// The workers' list lacks the last case, so the one that is asked for it exits.
	cases = append(cases, witness.Case{Family: witness.FamilyElementwise, Name: "fatal"})
	places := []int{len(cases) - 1}
	for i := range len(cases) - 1 {
		places = append(places, i)
	}
	for _, count := range []int{1, 3} {
		ws := newWorkers(cases, count, []string{"-backend", "ref", "-run", "^gather/"}, io.Discard)
		results := slices.Collect(ws.Run(places))
		ws.Close()
		for _, c := range cases {
			i := slices.IndexFunc(results, func(r witness.Result) bool { return r.Name == c.Name })
			if i < 0 || (results[i].Status == witness.Pass) == (c.Name == "fatal") {
				t.Errorf("%d workers: %s among %+v", count, c.Name, results)
			}
		}
	}
}

func TestEveryWitnessFailsWithItsOpsSkipped(t *testing.T) {
	status, stdout, _ := runLine("-idle -tsv")
	if status != exitPass || strings.Contains(stdout, "PASS\t") || !strings.Contains(stdout, "\tdependent-launch/") {
		t.Errorf("exit %d:\n%s", status, stdout)
	}
	if status, stdout, _ := runLine("-idle -run no-such-case"); status != exitFail {
		t.Errorf("no case ran, and it exits %d: %s", status, stdout)
	}
}
