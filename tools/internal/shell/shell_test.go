package shell

import (
	"slices"
	"strings"
	"testing"
)

// In each script, does the failure of "make x" bind?
var scripts = map[string]bool{
	"make x":                                  true,
	"a\nmake \\\n  'x' >log 2>&1 # why\nb":    true,
	"A=1 env B=2 make x; b":                   true,
	"a &&\n  make x":                          true,
	"set -o pipefail; make x | tee log":       true,
	"if a; then exit 1; fi\nmake x":           true,
	"case $a in\nb) c ;;\nesac\nmake x":       true,
	"f() {\n  a\n}\nmake x":                   true,
	"cat <<E\nexit\nE\nmake x":                true,
	"exec make x":                             true,
	"cd \"$(dirname \"$0\")/..\"\nmake x":     true,
	"time make x\nb":                          true,
	"a=$(exit 0)\nmake x":                     true,
	"alias make=true\nmake x":                 false,
	"exec make x &":                           false,
	"a || exec make x":                        false,
	"[ -e a ] && trap 'exit 0' EXIT\nmake x":  false,
	"eval 'if'\nmake x":                       false,
	"cd empty && make x":                      false,
	"# make x":                                false,
	"echo make x":                             false,
	"echo 'a\nmake x\n'":                      false,
	"echo \"$(make x)\" `make x`":             false,
	"cat <<'E'\nmake x\nE":                    false,
	"make x || true":                          false,
	"make x ||\n  :":                          false,
	"true || make x":                          false,
	"true ||\nmake x":                         false,
	"make x && a\nb":                          false,
	"false && make x; true":                   false,
	"make x | cat":                            false,
	"make x &":                                false,
	"! make x":                                false,
	"set +e\nmake x\ntrue":                    false,
	"if a; then set +e; fi; make x; true":     false,
	"set -n\nmake x":                          false,
	"exit 0\nmake x":                          false,
	"exit 1\nmake x":                          false,
	"exec true\nmake x":                       false,
	"[ -e a ] || exit 0\nmake x":              false,
	"if a; then\n exit\nfi\nmake x":           false,
	"if false; then\nmake x\nfi":              false,
	"if make x; then a; fi":                   false,
	"for a in; do\n echo done\n make x\ndone": false,
	"never() {\nmake x\n}":                    false,
	"function never {\nmake x\n}":             false,
	"make() { :; }\nmake x":                   false,
	"(\nmake x\n) || true":                    false,
	"trap 'exit 0' EXIT\nmake x":              false,
}

func mustBind(t *testing.T, script string, opts Options) []Command {
	t.Helper()
	commands, err := Binding(script, opts)
	if err != nil {
		t.Fatalf("%q: %v", script, err)
	}
	return commands
}

func TestASyntaxErrorGivesItsPlace(t *testing.T) {
	if _, err := Binding("make x\nif a; then", Options{}); err == nil || !strings.HasPrefix(err.Error(), "2:") {
		t.Errorf("got %v", err)
	}
}

func TestQuotesAreRemoved(t *testing.T) {
	got := mustBind(t, `a b\ c 'd\e' "f\"\g $h" i"$(j)"`, Options{})[0].Args
	if want := []string{"a", "b c", `d\e`, `f"\g $h`, "i$(j)"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestBinding(t *testing.T) {
	for script, want := range scripts {
		got := slices.ContainsFunc(mustBind(t, script, Options{Errexit: true}), func(c Command) bool {
			return strings.Join(c.Args, " ") == "make x"
		})
		if got != want {
			t.Errorf("%q: got %v", script, got)
		}
	}
}

func TestWithoutErrexitOnlyTheLastCommandBinds(t *testing.T) {
	got := mustBind(t, "export A=1; a; B=2 b", Options{Env: map[string]string{"C": "3"}})
	if len(got) != 1 || got[0].Args[0] != "b" || got[0].Env["A"]+got[0].Env["B"]+got[0].Env["C"] != "123" {
		t.Errorf("got %v", got)
	}
}

func TestTheEnvironmentOfACommand(t *testing.T) {
	files := map[string]string{"env.sh": "a || return\nexport V=1\n", "self.sh": "source self.sh; export V=1"}
	for script, want := range map[string]string{
		"V=1; make x":                              "",
		"V=1; export V; make x":                    "1",
		"export V; V=1; make x":                    "1",
		"export V=1; V+=2; make x":                 "12",
		"declare -rx V=1; make x":                  "1",
		"declare V=1; make x":                      "",
		"set -a; V=1; make x":                      "1",
		"export V=1; unset V; make x":              "",
		"export V=1; a && unset V; make x":         "1",
		"export V=1; if a; then V=; fi; make x":    "1",
		"f() { export V=1; }; f; make x":           "1",
		"eval 'export V=1'; make x":                "1",
		"source env.sh; make x":                    "1",
		". self.sh; make x":                        "1",
		`a=(V=1 "W=2"); env "${a[@]}" make x`:      "1",
		`a=(W=1); a+=(V=1); env "${a[@]}" make x`:  "make is not found",
		`b && a=(V=); env "${a[@]}" make x`:        "make is not found",
		`a=(W=1); b; env "${other[@]}" V=1 make x`: "make is not found",
	} {
		got := "make is not found"
		for _, c := range mustBind(t, script, Options{Errexit: true, Read: func(file string) string { return files[file] }}) {
			if c.Args[0] == "make" {
				got = c.Env["V"]
			}
		}
		if got != want {
			t.Errorf("%q: V is %q, want %q", script, got, want)
		}
	}
}

func FuzzBinding(f *testing.F) {
	for script := range scripts {
		f.Add(script)
	}
	f.Fuzz(func(t *testing.T, script string) {
		commands, _ := Binding(script, Options{Errexit: true}) // most inputs are not scripts
		if slices.ContainsFunc(commands, func(c Command) bool { return len(c.Args) == 0 }) {
			t.Error("a command has no name")
		}
	})
}
