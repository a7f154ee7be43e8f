package main

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// mutant is one fault in one line.
type mutant struct {
	file     string // from the cuda folder
	line     int    // from 1
	function string // or the type or constant that the line belongs to
	rule     string
	original string // the whole line
	edit     edit
	repeat   int // how many mutants before it in its function read the same
}

// marked is the line with the change in it, as in "if (i [< => <=] n)".
func (m mutant) marked() string {
	text := m.original[:m.edit.start] + "[" + m.original[m.edit.start:m.edit.end] + " => " + m.edit.with + "]" + m.original[m.edit.end:]
	if text = strings.TrimSpace(text); m.repeat > 0 {
		text += fmt.Sprintf(" #%d", m.repeat+1)
	}
	return text
}

// name stays the same when lines elsewhere change.
func (m mutant) name() string { return m.file + " " + m.function + ": " + m.marked() }

func (m mutant) String() string {
	return fmt.Sprintf("cuda/%s:%d %s: %s", m.file, m.line, m.function, m.marked())
}

// apply returns the file with the fault.
func (m mutant) apply(source string) string {
	lines := strings.Split(source, "\n")
	lines[m.line-1] = m.original[:m.edit.start] + m.edit.with + m.original[m.edit.end:]
	return strings.Join(lines, "\n")
}

var (
	// A prefetch or a hint to the compiler cannot change a result. Refusing bad arguments is not the
	// witnesses' job, but that of cuda/emulator/tests/abi.
	notComputing = regexp.MustCompile(`\b(prefetch_\w+|__launch_bounds__|alignas|WEFT_UNROLL_BY|static_assert|WRT_REQUIRE|` +
		`wrt_(same_or_)?apart|wrt_guard_\w+|wrt_\w+_arg)(<\w+>)?\(|^\s*#\s*(include|pragma)`)
	notCode = regexp.MustCompile(`//.*|"(?:[^"\\]|\\.)*"|/\*.*?\*/`)
	// What starts in the first column opens a function, a type or a constant.
	definition = regexp.MustCompile(`^(?:struct (?:alignas\(\d+\) )?(\w+)|#define (\w\w+)|enum \{ (\w+)|(?:static )?constexpr \w+ (\w+)|` +
		`(?:\w.*?\W|    )??([a-z]\w*)\((?:const|void|\)|$|\w+[ <&]))`)
)

// blank replaces comments and strings with spaces, so that what is left keeps its place.
func blank(line string) string {
	return notCode.ReplaceAllStringFunc(line, func(text string) string { return strings.Repeat(" ", len(text)) })
}

// mutantsOf returns every mutant of a file, in order.
func mutantsOf(file, source string) (all []mutant) {
	function, skipping, named := "", false, true
	seen := map[string]int{}
	lines := strings.Split(source, "\n")
	for i, line := range lines {
		code := blank(line)
		// A kernel's name may stand on the line after its attributes.
		if opens := code != "" && code[0] != ' '; opens || !named {
			match := definition.FindStringSubmatch(code)
			if named = match != nil || !strings.Contains(code, "__global__"); match != nil {
				function = cmp.Or(match[1:]...)
			}
		}
		skip := skipping || notComputing.MatchString(code)
		skipping = skip && continues(code)
		guardsPrefetch := strings.HasSuffix(code, ")") && i+1 < len(lines) && strings.HasPrefix(strings.TrimSpace(lines[i+1]), "prefetch_")
		if skip || guardsPrefetch || strings.HasPrefix(function, "prefetch_") {
			continue
		}
		for _, r := range rules {
			for _, e := range r.edits(code) {
				m := mutant{file: file, line: i + 1, function: function, rule: r.name, original: line, edit: e}
				first := m.name()
				m.repeat = seen[first]
				seen[first]++
				all = append(all, m)
			}
		}
	}
	return all
}

// continues reports whether a line ends in the middle of a statement.
func continues(code string) bool {
	code = strings.TrimSpace(code)
	return code != "" && strings.ContainsAny(code[len(code)-1:], ",&|(")
}

// shuffle puts mutants in an order that the seed and their names decide, so that an edit to one kernel
// leaves the rest of a sample as it was.
func shuffle(mutants []mutant, seed int) {
	type ranked struct {
		mutant
		rank [sha256.Size]byte
	}
	all := make([]ranked, len(mutants))
	for i, m := range mutants {
		all[i] = ranked{m, sha256.Sum256(fmt.Appendf(nil, "%d %s", seed, m.name()))}
	}
	slices.SortFunc(all, func(a, b ranked) int { return slices.Compare(a.rank[:], b.rank[:]) })
	for i := range all {
		mutants[i] = all[i].mutant
	}
}
