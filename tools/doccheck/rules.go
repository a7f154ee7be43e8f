package main

// A rule fits some commands to a machine with no GPU and little time. A command that no rule matches is run in the
// clone as it is written, and must exit 0. Every rule that matches a command applies to it.
type rule struct {
	match   string // a regular expression, for the command without the variables that it sets first
	section string // if set, the rule is for this section alone

	notRun   string    // why it is not run; the other fields then mean nothing
	inModule bool      // it runs in the reader's own module, not in the clone
	before   string    // a command that the page takes for granted
	replace  [2]string // a regular expression, and what takes its place; %origin% is the repository that was cloned
	stopAt   string    // a server is interrupted once it has printed this
	report   string    // a file that it writes, which counts as part of its output
	ending   *ending   // how it must end, if not with status 0
}

var rules = []rule{
	// What needs a GPU goes as far as it can, and then says so. The node of HOST= is this machine: see sandbox.
	{match: `^make .*\bcuda-(test|accept|bench)\b`, ending: skipsUnderMake},
	{match: `^(tools/cuda_acceptance\.sh|tools/cuda_remote\.sh .|bin/witness .*-backend cuda)`, ending: skips},
	{match: `^tools/cuda_remote\.sh$`, replace: [2]string{`$`, " user@node"}, ending: skips},
	{match: `^make scorecard$`, section: walkThrough, report: "docs/CUDA-DEV-SCORECARD.md", ending: lacksReceipt},

	// Placeholders.
	{match: `YOUR_CLONE_OR_URL`, replace: [2]string{`YOUR_CLONE_OR_URL`, "%origin%"}},
	{match: `--stamp DATE`, replace: [2]string{`DATE`, "2000-01-01"}},
	{match: `github\.com/weft/weft`, inModule: true},
	{match: `-header foo\.h`, before: "cp -R tools/doccheck/testdata/foo/. ."},

	// What the pages take for granted.
	{match: `^pwsh `, before: "source .ci/env.sh"},
	{match: `^weft `, before: "make build && PATH=$PWD/bin:$PATH"},
	{match: `^weft serve`, replace: [2]string{`^weft serve`, "exec $0 -addr 127.0.0.1:0"}, stopAt: "serving"},

	// What would take too long in full. CI's own lines compile every target, lint the whole tree and run a sample of mutants.
	{match: `^make cuda-`, replace: [2]string{`WEFT_CUDA_ARCH=90`, "WEFT_CUDA_ARCH=$$WEFT_CUDA_ARCH"}},
	{match: `^make fmt lint$`, replace: [2]string{`$`, " PATHS='tools/purego cuda/examples'"}},
	{match: `^make cuda-mutate .*COUNT=\d\d`, replace: [2]string{`COUNT=\d+`, "COUNT=1"}},
	{match: `^make cuda-mutate( (FAMILY|SEED)=\S+)*$`, replace: [2]string{`$`, " COUNT=1"}},

	{match: `^\.ci/run$`, notRun: "it is what runs this check"},
	{match: `^make docs-check\b`, notRun: "it is this check"},
}

// programs may start a command, as may a script of the tree and what a build leaves in bin/ or build/. Any other is
// refused, since nobody has thought about what it would do to this machine.
var programs = []string{"make", "go", "git", "python", "pwsh", "source", "export", "weft"}
