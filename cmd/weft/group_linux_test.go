package main

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weft/weft/tools/modeltest"
)

// asRoot returns a command that has the right to make network namespaces.
func asRoot(args ...string) *exec.Cmd {
	if os.Geteuid() != 0 {
		args = append([]string{"sudo", "-n"}, args...)
	}
	return exec.Command(args[0], args[1:]...)
}

func ip(t *testing.T, format string, args ...any) {
	t.Helper()
	if output, err := asRoot(strings.Fields("ip " + fmt.Sprintf(format, args...))...).CombinedOutput(); err != nil {
		t.Fatalf("ip %s: %v: %s", fmt.Sprintf(format, args...), err, output)
	}
}

// A machine is a network namespace.
type machine string

func (m machine) signal(name string) {
	pids, _ := asRoot("ip", "netns", "pids", string(m)).Output()
	_ = asRoot(append([]string{"sh", "-c", `kill -s "$0" "$@"`, name}, strings.Fields(string(pids))...)...).Run()
}

// twoMachines returns 10.77.0.1 and 10.77.0.2, with a wire between them and to nothing else.
func twoMachines(t *testing.T) (first, second machine) {
	first, second = machine(fmt.Sprint("weft-a-", os.Getpid())), machine(fmt.Sprint("weft-b-", os.Getpid()))
	for _, m := range []machine{first, second} {
		ip(t, "netns add %s", m)
		t.Cleanup(func() {
			m.signal("KILL")
			ip(t, "netns delete %s", m)
		})
	}
	ip(t, "link add wire netns %s type veth peer name wire netns %s", first, second)
	for i, m := range []machine{first, second} {
		ip(t, "-n %s address add 10.77.0.%d/24 dev wire", m, i+1)
		ip(t, "-n %s link set wire up", m)
		ip(t, "-n %s link set lo up", m)
	}
	return first, second
}

// A process is weft on a machine.
type process struct {
	t     *testing.T
	stdin io.WriteCloser
	lines chan string // of both its outputs, and then its exit status
}

func (m machine) start(t *testing.T, args ...string) *process {
	program, err := os.Executable()
	check(t, err)
	cmd := asRoot(slices.Concat([]string{"ip", "netns", "exec", string(m), "env", asWeft + "=1", "WEFT_GROUP_KEY=k", program}, args)...)
	p := &process{t: t, lines: make(chan string, 100)}
	p.stdin, err = cmd.StdinPipe()
	check(t, err)
	output, err := cmd.StdoutPipe()
	check(t, err)
	cmd.Stderr = cmd.Stdout
	check(t, cmd.Start())
	go func() {
		for lines := bufio.NewScanner(output); lines.Scan(); {
			p.lines <- lines.Text()
		}
		p.lines <- fmt.Sprint("ended: ", cmd.Wait())
		close(p.lines)
	}()
	return p
}

// expect reads on until a line has had each text in turn.
func (p *process) expect(texts ...string) {
	p.t.Helper()
	var seen []string
	for len(texts) > 0 {
		select {
		case line, open := <-p.lines:
			if seen = append(seen, line); !open {
				p.t.Fatalf("no %q in %q", texts[0], seen)
			}
			if strings.Contains(line, texts[0]) {
				texts = texts[1:]
			}
		case <-time.After(time.Minute): // only so that a failure does not hang
			p.t.Fatalf("no %q after %q", texts[0], seen)
		}
	}
}

func TestAGroupAcrossNetworkNamespaces(t *testing.T) {
	if os.Getenv("WEFT_TEST_NAMESPACES") == "" {
		t.Skip("WEFT_TEST_NAMESPACES=1 runs this; it needs iproute2, and root or sudo")
	}
	const stalled = "(10.77.0.2) has stalled"
	model := tinyFolder(t)
	for _, backend := range modeltest.Backends("cpu") {
		answer := strings.TrimSpace(output(t, "", "run", "-m", model, "-backend", backend, "-temp", "0", "-n", "8", "Hi"))
		for name, c := range map[string]struct {
			strike         func(*testing.T, machine)
			leader, worker []string
		}{
			"all is well": {func(*testing.T, machine) {}, []string{"answer: 8 tokens", "ended: <nil>"}, []string{"ended: <nil>"}},
			"killed":      {func(_ *testing.T, m machine) { m.signal("KILL") }, []string{"(10.77.0.2) has gone", "exit status 1"}, nil},
			"frozen":      {func(_ *testing.T, m machine) { m.signal("STOP") }, []string{stalled, "exit status 1"}, nil},
			"unplugged": {
				func(t *testing.T, m machine) { ip(t, "-n %s link set wire down", m) },
				[]string{stalled, "exit status 1"}, []string{"the leader has stalled", "exit status 1"},
			},
		} {
			t.Run(backend+"/"+name, func(t *testing.T) {
				first, second := twoMachines(t)
				common := []string{"-m", model, "-backend", backend, "-ranks", "4", "-gpus", "0,1", "-leader", "10.77.0.1:7070"}
				worker := second.start(t, append([]string{"worker", "-rank", "2"}, common...)...)
				leader := first.start(t, append([]string{"run", "-temp", "0", "-n", "8", "-rank-timeout", "2s"}, common...)...)
				fmt.Fprintln(leader.stdin, "Hi")
				leader.expect("on 4 ranks of "+backend, answer, "answer: 8 tokens")

				c.strike(t, second)
				fmt.Fprintln(leader.stdin, "Again")
				check(t, leader.stdin.Close())
				leader.expect(c.leader...)
				worker.expect(c.worker...)
			})
		}
	}
}
