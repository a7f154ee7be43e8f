package main

import (
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/weft/weft/tools/internal/testtree"
)

// wantError checks that err holds the text, or is nil if the text is empty.
func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if (err == nil) != (text == "") || err != nil && !strings.Contains(err.Error(), text) {
		t.Errorf("got the error %v; want %q", err, text)
	}
}

func TestVerifyHoldsKernelsToTheirBudgets(t *testing.T) {
	kernels := []kernelUsage{
		{name: "fat<1, true>", target: "sm_90a", spilled: 100}, {name: "fat<1, true>", target: "sm_80"},
		{name: "fat<2, true>", target: "sm_90a"}, {name: "fat<2, true>", target: "sm_87", spilled: 500},
	}
	const exact = "sm_90a 100 fat<1, true>\n"
	for name, c := range map[string]struct{ budget, want string }{
		"exact":                  {"# a comment\r\n\r\nsm_90a  100  fat<1,  true> # another\r\n", ""},
		"a little room":          {"sm_90a 124 fat<1, true>", ""},
		"a target not built":     {exact + "sm_120 900 fat<2, true>", ""},
		"over":                   {"sm_90a 96 fat<1, true>", "fat<1, true> spills 100 bytes on sm_90a, and its budget in cuda/spill-budget.txt is 96"},
		"unlisted":               {"", "is 0"},
		"another target's":       {"sm_120 100 fat<1, true>", "is 0"},
		"another instantiation":  {"sm_90a 100 fat<2, true>", "is 0"},
		"far above":              {"sm_90a 128 fat<1, true>", "spill-budget.txt:1: fat<1, true> spills 100 bytes on sm_90a, far below its budget of 128"},
		"no longer spills":       {exact + "sm_80 20 fat<1, true>", ":2: fat<1, true> spills 0 bytes on sm_80"},
		"no such kernel":         {exact + "sm_120 4 thin", ":2: there is no kernel thin"},
		"not on that target":     {exact + "sm_80 4 fat<2, true>", ":2: there is no kernel fat<2, true> on sm_80"},
		"twice":                  {exact + exact, ":2: fat<1, true> on sm_90a is listed twice"},
		"a short line":           {"sm_90a 100", ":1: want a target"},
		"a target with no rules": {"sm_90 100 fat<1, true>", ":1: sm_90 is not machine code of the release set"},
		"no number":              {"sm_90a many fat<1, true>", `:1: "many" is not a positive number`},
	} {
		t.Run(name, func(t *testing.T) {
			budget, err := parseBudget(c.budget)
			if err == nil {
				err = checkBudget(budget, kernels, []target{"sm_80", "sm_90a"})
			}
			wantError(t, err, c.want)
		})
	}
	wantError(t, checkBudget(nil, kernels, []target{"sm_89"}), "no kernel for sm_89")
}

func TestVerifyAppliesTheBudgetWhereItWasMeasured(t *testing.T) {
	var log string
	for _, on := range []string{"sm_90a", "sm_87"} {
		log += "ptxas info    : Compiling entry function '_Z7plantedILi8EEv6Params' for '" + on + "'\n" +
			"    8 bytes stack frame, 8 bytes spill stores, 8 bytes spill loads\n"
	}
	object := filepath.Join(testtree.Write(t, t.TempDir(), map[string]string{logName: log}), "unit.o")
	pin := strings.TrimSpace(pinnedVersion)
	for _, c := range []struct {
		version, flags string
		target         target
		report, err    string
	}{
		{pin, "-lineinfo", "sm_90a", "", "planted<8> spills 8 bytes on sm_90a"},
		{pin, "-G", "sm_90a", "SKIP: the spill budget is for optimised code", ""},
		{pin, "", "sm_87", "SKIP: sm_87 has no spill budget", ""},
		{"12.9.86", "", "sm_90a", "SKIP: the spill budget is for nvcc " + pin, ""},
	} {
		lib := &library{plan: &plan{kit: toolkit{version: c.version}, targets: []target{c.target}}, objects: []string{object}}
		report, err := verifySpills(machine{env: map[string]string{"NVCC_APPEND_FLAGS": c.flags}}.host(), lib)
		if wantError(t, err, c.err); !strings.Contains(report, c.report) {
			t.Errorf("got %q; want %q", report, c.report)
		}
	}
}

func TestVerifyNamesAMissingTool(t *testing.T) {
	lib := &library{plan: &plan{kit: toolkit{root: "/cuda", nvcc: "/cuda/bin/nvcc"}, targets: []target{"sm_80"}}}
	wantError(t, verify(machine{files: []string{"/cuda/bin/cuobjdump"}}.host(), lib, io.Discard), "/cuda has no nvdisasm")
}

func TestVerifyFindsTheMiscompiledCopy(t *testing.T) {
	const listing = `.text._Z4goodILi1EEv6Params:
        /*1210*/    LDGSTS.E.BYPASS.128 [R49+0x3d80], desc[UR14][R46.64], P3 ;
.text._Z3badILi2EEv6Params:
        /*14c0*/    LDGSTS.E.BYPASS.128 [R87+UR0], desc[UR1][R6.64], P3 ;
        /*14e0*/    LDGSTS.E.BYPASS.128 [R87+UR0+0x80], desc[UR1][R6.64+0x80], P4 ;
`
	want := []string{"  bad<2>: LDGSTS.E.BYPASS.128 [R87+UR0], desc[UR1][R6.64], P3"}
	if got := miscompiledKernels(listing); !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
	const plain, hinted = "cp.async.cg.shared.global [%r1]", "cp.async.cg.shared.global.L2::cache_hint [%r1]"
	for _, c := range []struct {
		held       target
		code, nvcc string
		want       []target
	}{
		{"compute_80", hinted, "13.0.88", laterTargets},
		{"compute_110", hinted, "13.0.88", []target{"sm_120"}},
		{"compute_80", plain, "13.0.88", nil},
		{"compute_90a", hinted, "13.0.88", nil},
		{"compute_80", hinted, "12.6.85", nil},
		{"sm_90a", "", "13.0.88", []target{"sm_90a"}},
		{"sm_89", "", "13.0.88", nil},
	} {
		if got := targetsAtRisk(c.held, []byte(c.code), toolkit{version: c.nvcc}); !slices.Equal(got, c.want) {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}

func TestDemangle(t *testing.T) {
	for symbol, want := range map[string]string{
		"_Z8pick_ids12SampleParams":                        "pick_ids",
		"_ZL8pick_ids12SampleParams":                       "pick_ids",
		"_Z14attend_prefillILi128ELb1EEv13PrefillParams":   "attend_prefill<128, true>",
		"_Z1kI4TileILin3EE4Q4_KL4Mask2ELS3_0ELj7EEv6Param": "k<Tile<-3>, Q4_K, 2, 0, 7>",
		"_ZN5space1kEv":                                    "_ZN5space1kEv",
		"_Z1kIPfEv":                                        "_Z1kIPfEv",
		"_Z9short":                                         "_Z9short",
		"_Z1kILi1":                                         "_Z1kILi1",
		"plain":                                            "plain",
	} {
		if got := demangle(symbol); got != want {
			t.Errorf("%s gives %s; want %s", symbol, got, want)
		}
	}
}

// randomName returns a name with template arguments nested up to depth, as a symbol spells it and as the source does.
func randomName(random *rand.Rand, depth int) (mangled, name string) {
	name = []string{"k", "E", "Lit", "attend_2", "a_name_of_I_and_E"}[random.IntN(5)]
	mangled = fmt.Sprint(len(name), name)
	if depth == 0 || random.IntN(4) == 0 {
		return mangled, name
	}
	var codes, arguments []string
	for range 1 + random.IntN(3) {
		n := random.IntN(300)
		code, argument := fmt.Sprintf("Li%dE", n), fmt.Sprint(n)
		if n%2 == 0 {
			code, argument = randomName(random, depth-1)
		}
		codes, arguments = append(codes, code), append(arguments, argument)
	}
	return mangled + "I" + strings.Join(codes, "") + "E", name + "<" + strings.Join(arguments, ", ") + ">"
}

func TestAnyKernelCanHaveABudget(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 500 {
		mangled, name := randomName(random, 3)
		bytes := 1 + random.IntN(999)
		budget := must(parseBudget(fmt.Sprintf("sm_80 %d %s", bytes, name)))(t)
		if got := demangle("_Z" + mangled + "v6Params"); allowed(budget, "sm_80", got) != bytes {
			t.Fatalf("%s gives %s, which %+v does not cover", mangled, got, budget)
		}
	}
}

func FuzzDemangle(f *testing.F) {
	f.Add("_Z1kI4TileILin3EE4Q4_KL4Mask2ELS3_0ELb1EEv6Param")
	f.Fuzz(func(t *testing.T, symbol string) {
		if name := demangle(symbol); name != symbol && (name == "" || !strings.HasPrefix(symbol, "_Z")) {
			t.Errorf("%q gives %q", symbol, name)
		}
	})
}

func FuzzBudget(f *testing.F) {
	committed, err := os.ReadFile("../../" + budgetFile)
	if err != nil {
		f.Fatal(err)
	}
	f.Add(string(committed))
	f.Fuzz(func(t *testing.T, text string) {
		budget, err := parseBudget(text)
		if err != nil && !strings.HasPrefix(err.Error(), budgetFile+":") {
			t.Errorf("the error names no line: %v", err)
		}
		for _, a := range budget {
			if a.bytes <= 0 || allowed(budget, a.target, a.kernel) != a.bytes {
				t.Errorf("accepted %+v", a)
			}
		}
	})
}
