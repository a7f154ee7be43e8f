//go:build unix

package tools_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weft/weft/tools/internal/rig"
	"github.com/weft/weft/tools/internal/testtree"
)

func answering(name, commands string) rig.Node {
	return rig.Node{Answers: map[string]string{name: commands}}
}

func TestAcceptanceVerdicts(t *testing.T) {
	testtree.Need(t, "bash", "awk")
	script := []byte(testtree.Read(t, "cuda_acceptance.sh"))
	line := func(fields string) string { return "printf '" + strings.ReplaceAll(fields, " ", `\t`) + `\n'` }
	for name, c := range map[string]struct {
		node rig.Node
		exit int
		row  string
	}{
		"all pass":           {rig.Node{}, 0, `PASS +awq +2 +0.00012 +0.005 +awq/hard`},
		"no sanitizer":       {rig.Node{NoSanitizer: true}, 0, `compute-sanitizer is not installed`},
		"wrong result":       {answering("awq", rig.Fails), 1, `FAIL +awq +1 +0.5 +0.005 +broken: too far`},
		"no NCCL":            {rig.Node{Answers: map[string]string{"info": rig.Info + "; echo no_nccl=none here", "group": rig.Fails}}, 0, `NOT RUN +group.*: none here`},
		"a broken group":     {answering("group", rig.Fails), 1, `FAIL +group`},
		"crash after a pass": {answering("awq", line("PASS awq a 0 1 ")+"; kill -9 $$"), 1, `FAIL +awq .*exited`},
		"no case":            {answering("awq", "true"), 1, `FAIL +awq .*no case ran`},
		"another's cases":    {answering("awq", line("PASS argmax a 0 1 ")), 1, `FAIL +awq .*no case ran`},
		"pass over floor":    {answering("awq", line("PASS awq a 0.2 0.1 ")), 1, `FAIL +awq +1 +0.2 +0.1`},
		"pass with NaN":      {answering("awq", line("PASS awq a NaN 0.1 ")), 1, `FAIL +awq +1 +- +0.1`},
		"fail with exit 0":   {answering("awq", line("FAIL awq a 1 0.1 ")), 1, `FAIL +awq`},
		"one case skipped":   {answering("awq", line(`PASS awq a 0 1 \nSKIP awq b 0 1 small`)), 3, `SKIP +awq .*b: small`},
		"no GPU":             {answering("info", "echo no driver; exit 3"), 3, `SKIP +awq .*no driver`},
		"emulator":           {answering("info", "echo emulated=true"), 3, `SKIP +awq .*not a GPU`},
		"unknown device":     {answering("info", "true"), 1, `FAIL +awq`},
		"a further check":    {answering("list", "echo extra"), 0, `PASS +extra`},
		"race":               {answering("racecheck", "echo 'SUMMARY: 2 hazards'; exit 9"), 1, `FAIL +racecheck`},
		"silent sanitizer":   {answering("memcheck", "true"), 1, `FAIL +memcheck`},
		"refused sanitizer":  {answering("memcheck", "echo Device not supported; exit 9"), 3, `SKIP +memcheck`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			got, err := c.node.Run(script)
			if err != nil {
				t.Fatal(err)
			}
			verdict := map[int]string{0: "PASS", 1: "FAIL", 3: "SKIP"}[c.exit]
			if got.Exit != c.exit || !regexp.MustCompile(c.row+`(?s).*VERDICT: `+verdict).MatchString(got.Output) {
				t.Errorf("exit %d, want %d and %q:\n%s", got.Exit, c.exit, c.row, got.Output)
			}
			var receipt rig.Receipt
			if err := json.Unmarshal(got.Receipt, &receipt); err != nil || receipt.Verdict != verdict {
				t.Errorf("%v: want verdict %s in\n%s", err, verdict, got.Receipt)
			}
			ranGroup := slices.ContainsFunc(receipt.Checks, func(c rig.Check) bool { return c.Name == "group" && c.Status == "PASS" })
			if c.exit == 0 && (receipt.NCCLInstalled != (name != "no NCCL") || ranGroup != receipt.NCCLInstalled) {
				t.Errorf("the receipt is wrong about NCCL:\n%s", got.Receipt)
			}
			facts := []string{receipt.SourceHash, receipt.Card, receipt.Driver, receipt.NVCC}
			if c.exit == 0 && !slices.Equal(facts, []string{rig.SourceHash, `Test "Card"`, "580.0", "13.0.88"}) {
				t.Errorf("the receipt says %q", facts)
			}
		})
	}
}

func runCommand(t *testing.T, env []string, command ...string) (int, string) {
	t.Helper()
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Env = append(os.Environ(), env...)
	output, err := cmd.CombinedOutput()
	if cmd.ProcessState == nil {
		t.Fatal(err)
	}
	return cmd.ProcessState.ExitCode(), string(output)
}

func mustRun(t *testing.T, command ...string) {
	t.Helper()
	if exit, output := runCommand(t, nil, command...); exit != 0 {
		t.Fatalf("%q: %s", command, output)
	}
}

// scratchCheckout holds the Makefile, the scripts and an earlier receipt.
func scratchCheckout(t *testing.T) string {
	files := map[string]string{"Makefile": testtree.Read(t, "../Makefile"), "cuda/receipt.json": "earlier"}
	for _, name := range []string{"cuda_acceptance.sh", "cuda_remote.sh"} {
		files["tools/"+name] = testtree.Read(t, name)
	}
	return testtree.Write(t, t.TempDir(), files)
}

// The folders beside the script matter: tools/witness has the name that a bundle gives its runner.
func TestAcceptanceInACheckout(t *testing.T) {
	testtree.Need(t, "bash", "awk", "make")
	files := []string{"LICENSE", "Makefile", "cuda/receipt.json"}
	err := fs.WalkDir(os.DirFS(".."), "tools", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			files = append(files, name)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	earlier := testtree.Read(t, "../cuda/receipt.json")
	for name, c := range map[string]struct {
		node rig.Node
		exit int
		says string
	}{
		"all pass":        {rig.Node{}, 0, "VERDICT: PASS"},
		"wrong result":    {answering("awq", rig.Fails), 1, "VERDICT: FAIL"},
		"no GPU":          {answering("nvidia-smi", "exit 9"), 3, "no GPU(?s).*VERDICT: SKIP"},
		"no toolkit":      {answering("toolkit", "exit 1"), 3, "no CUDA toolkit(?s).*VERDICT: SKIP"},
		"compile error":   {answering("exec", "exit 1"), 1, "the build failed(?s).*VERDICT: FAIL"},
		"remote pass":     {rig.Node{}, 0, "VERDICT: PASS"},
		"remote, no GPU":  {answering("nvidia-smi", "exit 9"), 3, "VERDICT: SKIP .no GPU on"},
		"verify declines": {answering("verify", "exit 1"), 1, "the build failed(?s).*VERDICT: FAIL"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			got, err := c.node.RunInCheckout("..", files, strings.HasPrefix(name, "remote"))
			if err != nil {
				t.Fatal(err)
			}
			if got.Exit != c.exit || !regexp.MustCompile(c.says).MatchString(got.Output) {
				t.Errorf("exit %d, want %d and %q:\n%s", got.Exit, c.exit, c.says, got.Output)
			}
			want := earlier
			if c.exit == 0 {
				want = string(got.Receipt)
			}
			if string(got.Committed) != want || !json.Valid(got.Committed) {
				t.Errorf("cuda/receipt.json is\n%s\nwant\n%s", got.Committed, want)
			}
		})
	}
}

func TestTheReceiptHasEachWitnessAndFloor(t *testing.T) {
	testtree.Need(t, "bash", "awk")
	lines := []string{
		"PASS awq plain/a 9e-05 0.001", "PASS awq plain/b/c@sm_80 0.0002 0.001", "PASS awq plain/d 0.003 0.006",
		"PASS awq gated/a 0 0", "SKIP awq gated/b 0 0", "PASS awq plain/e 1e-07 0.001",
		"FAIL awq odd/a NaN 0.001", "PASS awq odd/b 0.0001 0.001",
	}
	answer := "printf '" + strings.ReplaceAll(strings.Join(lines, `\n`), " ", `\t`) + `\n'`
	got, err := answering("awq", answer).Run([]byte(testtree.Read(t, "cuda_acceptance.sh")))
	var receipt rig.Receipt
	if err := errors.Join(err, json.Unmarshal(got.Receipt, &receipt)); err != nil {
		t.Fatalf("%v in\n%s", err, got.Receipt)
	}
	want := []rig.Measurement{
		{Family: "awq", Name: "plain", Cases: 3, Error: new(0.0002), Floor: 0.001},
		{Family: "awq", Name: "plain", Cases: 1, Error: new(0.003), Floor: 0.006},
		{Family: "awq", Name: "gated", Cases: 1, Error: new(0.0), Floor: 0},
		{Family: "awq", Name: "odd", Cases: 2, Error: nil, Floor: 0.001},
	}
	awq := slices.DeleteFunc(receipt.Witnesses, func(m rig.Measurement) bool { return m.Family != "awq" })
	if last := receipt.Checks[len(receipt.Checks)-1]; !reflect.DeepEqual(awq, want) || last.Name != "memcheck" || last.Cases != 1 {
		t.Errorf("the receipt is\n%s", got.Receipt)
	}
}

// startSSHD serves this user on loopback with throwaway keys, and returns the ssh command and the destination.
func startSSHD(t *testing.T) (ssh, destination string) {
	if os.Getenv("WEFT_TEST_TOOLS") == "" {
		t.Skip("set WEFT_TEST_TOOLS=1 to start an sshd on loopback")
	}
	testtree.Need(t, "sshd", "ssh", "ssh-keygen", "make")
	dir := t.TempDir()
	for _, key := range []string{"host", "user"} {
		mustRun(t, "ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", filepath.Join(dir, key))
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	address := listener.Addr().(*net.TCPAddr)
	if err := listener.Close(); err != nil {
		t.Fatal(err)
	}
	testtree.Write(t, dir, map[string]string{
		"sshd_config": fmt.Sprintf("ListenAddress %s\nHostKey %s/host\nAuthorizedKeysFile %[2]s/user.pub\nPidFile none\n"+
			"StrictModes no\nAuthenticationMethods publickey\nUsePAM no\nSetEnv WEFT_SANITIZER=absent\n", address, dir),
		"known_hosts": fmt.Sprintf("[127.0.0.1]:%d %s", address.Port, testtree.Read(t, dir+"/host.pub")),
	})
	program, _ := exec.LookPath("sshd") // Need has found it; sshd wants its own full path
	server := exec.Command(program, "-D", "-E", dir+"/log", "-f", dir+"/sshd_config")
	if err := server.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = server.Process.Kill()
		_ = server.Wait() // reports the kill
	})
	for tries := 0; ; tries++ {
		log, _ := os.ReadFile(dir + "/log")
		if strings.Contains(string(log), "Server listening") {
			break
		}
		if tries == 600 {
			t.Fatalf("sshd did not start: %s", log)
		}
		time.Sleep(50 * time.Millisecond)
	}
	me, err := user.Current()
	if err != nil {
		t.Fatal(err)
	}
	return fmt.Sprintf("ssh -F none -p %d -i %s/user -o IdentitiesOnly=yes -o BatchMode=yes -o UserKnownHostsFile=%[2]s/known_hosts",
		address.Port, dir), me.Username + "@127.0.0.1"
}

func TestAcceptanceOverSSH(t *testing.T) {
	ssh, destination := startSSHD(t)
	script := testtree.Read(t, "cuda_acceptance.sh")
	for name, c := range map[string]struct {
		node    rig.Node
		script  string
		exit    int
		verdict string
	}{
		"pass":       {rig.Node{}, script, 0, "PASS"},
		"fail":       {answering("awq", rig.Fails), script, 1, "FAIL"},
		"no GPU":     {answering("info", "exit 3"), script, 3, "SKIP"},
		"no receipt": {rig.Node{}, "#!/bin/sh\nexit 0\n", 1, "FAIL"},
	} {
		t.Run(name, func(t *testing.T) {
			root := testtree.Write(t, scratchCheckout(t), map[string]string{"weft-cuda/LICENSE": ""})
			if err := c.node.Bundle(root+"/weft-cuda", []byte(c.script)); err != nil {
				t.Fatal(err)
			}
			mustRun(t, "tar", "-czf", root+"/bundle.tar.gz", "-C", root, "weft-cuda")
			env := []string{"WEFT_SSH=" + ssh, "WEFT_BUNDLE=" + root + "/bundle.tar.gz", "LC_ALL=C"}
			exit, output := runCommand(t, env, "make", "-C", root, "cuda-accept", "HOST="+destination)
			exited := exit == 0 && c.exit == 0 || strings.Contains(output, fmt.Sprint("Error ", c.exit))
			if !exited || !strings.Contains(output, "VERDICT: "+c.verdict) {
				t.Errorf("want %s and exit %d:\n%s", c.verdict, c.exit, output)
			}
			if kept := testtree.Read(t, root+"/cuda/receipt.json"); strings.Contains(kept, rig.SourceHash) != (c.exit == 0) {
				t.Errorf("after a %s the receipt is %s", c.verdict, kept)
			}
		})
	}
}

func TestPowerShellCheckPassesOnItsStatus(t *testing.T) {
	testtree.Need(t, "pwsh")
	for _, status := range []int{0, 1} {
		root := testtree.Write(t, t.TempDir(), map[string]string{
			"tools/ci.ps1": testtree.Read(t, "ci.ps1"),
			"path/go":      fmt.Sprintf("#!/bin/sh\necho \"$@\" in *\nexit %d\n", status),
		})
		env := []string{"PATH=" + root + "/path:" + os.Getenv("PATH"), "POWERSHELL_TELEMETRY_OPTOUT=1", "POWERSHELL_UPDATECHECK=Off"}
		exit, output := runCommand(t, env, "pwsh", "-NoProfile", "-File", root+"/tools/ci.ps1")
		if exit != status || !strings.Contains(output, "run ./tools/abicheck -c11 in path tools") {
			t.Errorf("exit %d, want %d: %s", exit, status, output)
		}
	}
}
