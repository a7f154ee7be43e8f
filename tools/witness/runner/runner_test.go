package runner

import (
	"encoding/json"
	"io"
	"strings"
	"testing"

	"github.com/weft/weft/tools/internal/witness"
)

func runLine(line string) (status int, stdout, stderr string) {
	var out, errs strings.Builder
	status = Run(strings.Fields(line), &out, &errs)
	return status, out.String(), errs.String()
}

func TestCommandLine(t *testing.T) {
	for _, c := range []struct {
		line   string
		status int
		says   string
	}{
		{"-list", exitPass, "attention\nargmax\n"},
		{"-backend ref -info", exitPass, "device=cpuref\nemulated=false\n"},
		{"-backend cpu -family argmax -quick", exitPass, "(not a GPU)\nPASS  argmax"},
		{"-backend ref -run ^add/rows=1,cols=1$ -v", exitPass, "add/rows=1,cols=1\n"},
		{"-backend ref -run ^add/rows=1,cols=1$ -tsv", exitPass, "PASS\telementwise\tadd/rows=1,cols=1\t0\t0\t\n"},
		{"-backend ref -run no-such-case", exitSkip, "no case"},
		{"-backend cuda -gpu 9999 -info", exitSkip, "SKIP"},
		{"-backend tpu", exitUsage, `unknown backend "tpu"`},
		{"-backend ref -variant sm_80", exitUsage, "this device has default"},
		{"-family matmul", exitUsage, "no such family"},
		{"-run (", exitUsage, "missing closing )"},
		{"attention", exitUsage, `unexpected argument "attention"`},
		{"bench -list -family awq", exitPass, "awq/14336x4096/AWQ128/rows=16\n"},
		{"bench -run no-such-case", exitSkip, "no benchmark"},
		{"bench -backend cpu -time 1ms -run ^argmax/rows=1,", exitPass, "GB/s"},
	} {
		if status, stdout, stderr := runLine(c.line); status != c.status || !strings.Contains(stdout+stderr, c.says) {
			t.Errorf("witness %s: exit %d; want %d and %q in:\n%s%s", c.line, status, c.status, c.says, stdout, stderr)
		}
	}
}

func TestJSON(t *testing.T) {
	status, stdout, stderr := runLine("-backend cpu -family awq -quick -json")
	var r report
	if err := json.Unmarshal([]byte(stdout), &r); err != nil || status != exitPass {
		t.Fatalf("exit %d, %v: %s%s", status, err, stdout, stderr)
	}
	if f := r.Families[0]; r.Verdict != witness.Pass || r.Device.Backend != "cpu" || len(f.Cases) == 0 || f.Error <= 0 || f.Error > f.Floor {
		t.Errorf("got %s", stdout)
	}
}

func TestVerdictIsTheWorstCase(t *testing.T) {
	const pass, fail, skip = witness.Pass, witness.Fail, witness.Skip
	for _, c := range []struct {
		cases  []witness.Status
		status int
	}{
		{[]witness.Status{pass, pass}, exitPass},
		{[]witness.Status{skip, pass}, exitSkip},
		{[]witness.Status{skip, fail, pass}, exitFail},
		{[]witness.Status{fail, skip}, exitFail},
	} {
		f := &family{Status: pass}
		for _, status := range c.cases {
			f.add(witness.Result{Status: status})
		}
		if status := new(command).conclude(&report{Families: []*family{f, {Status: pass}}}, io.Discard); status != c.status {
			t.Errorf("%v: exit %d; want %d", c.cases, status, c.status)
		}
	}
}

func TestFamilyShowsTheCaseNearestItsFloor(t *testing.T) {
	f := new(family)
	for _, r := range []witness.Result{{}, {Error: 2, Floor: 10}, {Error: 0.9, Floor: 1}, {}, {Error: 3, Floor: 10}} {
		f.add(r)
	}
	if f.Error != 0.9 || f.Floor != 1 {
		t.Errorf("got error %v and floor %v", f.Error, f.Floor)
	}
}
