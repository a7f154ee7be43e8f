package main

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weft/weft/tools/internal/witness"
)

var checkout = os.DirFS("../../cuda")

func TestRules(t *testing.T) {
	for _, c := range []struct {
		rule, line string
		want       []string
	}{
		{"sync", "    __syncthreads();", []string{"    (void)0;"}},
		{"sync", "    if (lane == 0) barrier_arrive(empty + slot);", []string{"    if (lane == 0) (void)0;"}},
		{"sync", "    sync_some_threads<2, CONSUMERS>();", []string{"    (void)0;"}},
		{"sync", "    if constexpr (W) wgmma_end<D / 2>(out);", []string{"    if constexpr (W) (void)0;"}},
		{"sync", "WEFT_DEVICE void ring_wait(int stages) {", nil},
		{"offset", "    int64_t at = (int64_t)a * b;", []string{"    int64_t at = a * b;", "    int at = (int64_t)a * b;"}},
		{"bound", "    f<A>(i < n, j >= m, k << s);", []string{"    f<A>(i <= n, j >= m, k << s);", "    f<A>(i < n, j > m, k << s);"}},
		{"term", "    x[a + f(b, c) * d] += e;", []string{"    x[a + f(b, c) * d] = e;", "    x[a] += e;", "    x[a + f(b, c)] += e;"}},
		{"term", "    if (a && b < c || d) e;", []string{"    if (a || d) e;"}},
		{"term", "    x = a +", nil},
		{"constant", "    f4(7u, 0x10, 1e-3f);", []string{"    f4(6u, 0x10, 1e-3f);", "    f4(7u, 0x11, 1e-3f);", "    f4(7u, 0x10, (2 * 1e-3f));"}},
		{"constant", "    int a = 0, b = f(0, 0);", []string{"    int a = 1, b = f(0, 0);"}},
		{"constant", "    f(n / 8);", []string{"    f(n / 9);"}},
		{"constant", `    f("3"); // 4`, nil},
		{"constant", "    prefetch_l2(p,\n                16);", nil},
	} {
		var got []string
		for _, m := range mutantsOf("file", c.line) {
			if m.rule == c.rule {
				got = append(got, m.apply(c.line))
			}
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s of %q: got %q; want %q", c.rule, c.line, got, c.want)
		}
	}
}

func TestNamesSurviveEditsElsewhere(t *testing.T) {
	const kernel = "static __global__ void __launch_bounds__(32)\n    run(const P p) {\n    __syncthreads();\n    __syncthreads();\n}\n"
	before, after := mutantsOf("k.cuh", kernel), mutantsOf("k.cuh", "WEFT_DEVICE int one() { return lane(); }\n"+kernel)
	want := []string{"k.cuh run: [__syncthreads() => (void)0];", "k.cuh run: [__syncthreads() => (void)0]; #2"}
	for _, mutants := range [][]mutant{before, after} {
		if len(mutants) != 2 || mutants[0].name() != want[0] || mutants[1].name() != want[1] {
			t.Errorf("got %v; want %q", mutants, want)
		}
	}
}

// checkMutants requires that each mutant changes its own line and no other, and has a name of its own.
func checkMutants(t *testing.T, source string) {
	lines, names := strings.Split(source, "\n"), map[string]bool{}
	for _, m := range mutantsOf("file", source) {
		got := strings.Split(m.apply(source), "\n")
		changed := len(got) == len(lines) && got[m.line-1] != lines[m.line-1]
		if got[m.line-1] = lines[m.line-1]; !changed || !slices.Equal(got, lines) || names[m.name()] {
			t.Fatalf("%v of %q", m, source)
		}
		names[m.name()] = true
	}
}

func TestMutantsOfScrambledKernels(t *testing.T) {
	source, err := fs.ReadFile(checkout, "kernels/elementwise.cuh")
	if err != nil {
		t.Fatal(err)
	}
	random := rand.New(rand.NewPCG(1, 1))
	for range 200 {
		from := random.IntN(len(source) - 300)
		piece := slices.Clone(source[from : from+300])
		for range 10 {
			piece[random.IntN(len(piece))] = piece[random.IntN(len(piece))]
		}
		checkMutants(t, string(piece))
		_, _ = parseExcuses(string(piece)) // it must not panic
	}
}

func FuzzParsers(f *testing.F) {
	f.Add("    x[a + f(b, 0x1p3f) * d] += (int64_t)e; // \"\nreason\n    file f: text")
	f.Fuzz(func(t *testing.T, text string) {
		checkMutants(t, text)
		_, _ = parseExcuses(text)
	})
}

func TestEveryFileHasCases(t *testing.T) {
	all, err := population(checkout, "")
	if err != nil {
		t.Fatal(err)
	}
	for _, m := range all {
		if _, known := subjects[m.file]; !known {
			t.Fatalf("%s has no row in subjects", m.file)
		}
	}
	if !slices.ContainsFunc(all, func(m mutant) bool { return strings.HasPrefix(m.file, "kernels/formats/") }) {
		t.Error("the decoders get no mutants")
	}
	for file, s := range subjects {
		_, err := fs.Stat(checkout, file)
		cases := witness.GPUTargets()[0].Cases(witness.Selection{Run: regexp.MustCompile(s.witnesses)})
		if err != nil || len(cases) == 0 || slices.ContainsFunc(s.families, func(f string) bool { return !slices.Contains(witness.Families, f) }) {
			t.Errorf("%s: %v, %d cases, families %v", file, err, len(cases), s.families)
		}
	}
}

func TestChoosing(t *testing.T) {
	choose := func(opt options) []mutant {
		mutants, _, err := opt.choose(checkout) // this also holds the list of harmless mutants to the sources
		if err != nil {
			t.Fatal(err)
		}
		return mutants
	}
	first := choose(options{seed: 1, family: "argmax", rule: "bound"})
	if slices.ContainsFunc(first, func(m mutant) bool { return m.rule != "bound" || strings.Contains(m.file, "/matmul") }) {
		t.Errorf("got %v", first)
	}
	if !slices.Equal(first, choose(options{seed: 1, family: "argmax", rule: "bound"})) || slices.Equal(first, choose(options{seed: 2, family: "argmax", rule: "bound"})) {
		t.Error("the seed does not decide the order")
	}
	for _, opt := range []options{{family: "whole-model"}, {rule: "typo"}} {
		if _, _, err := opt.choose(checkout); err == nil {
			t.Errorf("%+v was accepted", opt)
		}
	}
}

func TestExcuses(t *testing.T) {
	mutants := mutantsOf("k.cuh", "int f(int a) {\n    return a > 1 ? a : 1;\n}")
	excuses, err := parseExcuses("# comment\r\n\r\nBoth sides\r\nare equal.\r\n    k.cuh f: return a [> => >=] 1 ? a : 1;\r\n")
	if err != nil || reasonFor(mutants[0], excuses) != "Both sides are equal." || reasonFor(mutants[1], excuses) != "" {
		t.Errorf("got %+v, %v", excuses, err)
	}
	if checkExcuses(excuses, mutants) != nil || checkExcuses(excuses, mutants[1:]) == nil {
		t.Error("an excuse is stale exactly when no mutant has it")
	}
	if _, err := parseExcuses("    k.cuh f: no reason above"); err == nil {
		t.Error("an excuse needs a reason")
	}
}

// The line of each mutant here says what becomes of it.
func TestCampaign(t *testing.T) {
	try := func(_ context.Context, m mutant) (outcome, error) {
		fates := map[string]fate{"d": died, "s": survived, "h": survived, "u": uncompilable}
		if m.original == "e" {
			return outcome{}, errors.New("broken")
		}
		return outcome{fates[m.original], "add/x"}, nil
	}
	for _, c := range []struct {
		fates          string
		wanted, status int
		says           string
	}{
		{"dhudds", 3, exitPass, "PASS: 3 of 3 mutants died, and 95% must. Not counted: 1 that change nothing, and 1 that"},
		{"s" + strings.Repeat("d", 19), 20, exitPass, "cuda/k:1 f: [ => ]s"},
		{"s" + strings.Repeat("d", 19), 19, exitFail, "FAIL: 18 of 19"},
		{"hu", 1, exitFail, "why"},
		{"ded", 3, exitError, ""},
	} {
		var mutants []mutant
		for i, letter := range c.fates {
			mutants = append(mutants, mutant{file: "k", function: "f", line: i + 1, original: string(letter)})
		}
		var out strings.Builder
		trial := &campaign{excuses: []excuse{{file: "k", function: "f", text: "h", reason: "why"}}, wanted: c.wanted, jobs: 4, out: &out}
		status := exitError
		if trial.run(t.Context(), mutants, try) == nil {
			status = trial.conclude()
		}
		if status != c.status || !strings.Contains(out.String(), c.says) {
			t.Errorf("%s: exit %d; want %d and %q in:\n%s", c.fates, status, c.status, c.says, &out)
		}
	}
}

func TestARunnerThatTestedNothingKillsNothing(t *testing.T) {
	failed := errors.New("exit status 1")
	for _, report := range []string{"", "SKIP: no case", "FAIL: the linked kernel library was built from other sources"} {
		if o, err := judge(report, failed, false); err == nil {
			t.Errorf("%q gave %+v", report, o)
		}
	}
	if o, err := judge("witness: symbol lookup error: undefined symbol: weft_sync\n", failed, false); err != nil || o.fate != uncompilable {
		t.Errorf("a library that does not link gave %+v, %v", o, err)
	}
	if o, err := judge("PASS\tawq\ta/b\t0\t0\t\nFAIL\tawq\ta/c\t1\t0\twrong\n", failed, false); err != nil || o != (outcome{died, "a/c"}) {
		t.Errorf("got %+v, %v", o, err)
	}
}

// A change that means nothing must survive the real loop, or its deaths would show nothing.
func TestRealLoop(t *testing.T) {
	if os.Getenv("WEFT_TEST_EMULATOR") == "" {
		t.Skip("compiles kernels: set WEFT_TEST_EMULATOR=1")
	}
	t.Chdir(filepath.Join("..", ".."))
	l, err := newLoop("go", time.Minute)
	if err != nil {
		t.Fatal(err)
	}
	mutants, _, err := options{match: regexp.MustCompile(`normalise_runs: \[__syncthreads`)}.choose(os.DirFS(sourceFolder))
	if err != nil {
		t.Fatal(err)
	}
	for with, want := range map[string]fate{"(void)0": died, "__syncthreads( )": survived, "nonsense": uncompilable} {
		m := mutants[0]
		m.edit.with = with
		if got, err := l.try(t.Context(), m); err != nil || got.fate != want {
			t.Errorf("%v: got %+v, %v; want fate %d", m, got, err, want)
		}
	}
	if status := run(t.Context(), []string{"-count", "0"}, io.Discard, io.Discard); status != exitError {
		t.Errorf("a count of 0 gave exit %d", status)
	}
}
