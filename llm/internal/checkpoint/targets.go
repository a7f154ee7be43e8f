package checkpoint

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/dlclark/regexp2/v2"
)

// patternTime bounds one match, since a pattern comes from a downloaded file and may backtrack.
const patternTime = time.Second

// targets finds the entry that stands for a module among those of compressed-tensors. An entry is a module's name, or "re:"
// and a Python pattern for the start of its name, or its class. They count in that order, and patterns in the alphabet's.
type targets struct {
	answers  map[string]bool // by entry
	patterns []targetPattern
}

type targetPattern struct {
	entry string
	re    *regexp2.Regexp
}

func newTargets(answers map[string]bool) (targets, error) {
	t := targets{answers: answers}
	for _, entry := range slices.Sorted(maps.Keys(answers)) {
		pattern, ok := strings.CutPrefix(entry, "re:")
		if !ok {
			continue
		}
		re, err := regexp2.Compile(`^(?:`+pattern+`)`, regexp2.RE2) // which adds Python's named groups
		if err != nil {
			return t, fmt.Errorf("compressed-tensors names modules by %.100q, which is no pattern", entry)
		}
		re.MatchTimeout = patternTime
		t.patterns = append(t.patterns, targetPattern{entry, re})
	}
	return t, nil
}

// answerFor returns the answer of a linear module's entry, or false if it has none.
func (t targets) answerFor(p parts) bool {
	name := p.module.Safetensors
	if answer, ok := t.answers[name]; ok {
		return answer
	}
	for _, pattern := range t.patterns {
		if p.err != nil {
			break
		}
		matches, err := pattern.re.MatchString(name)
		if err != nil {
			p.Fail(fmt.Errorf("compressed-tensors names modules by %.100q, which takes too long to match", pattern.entry))
		}
		if matches {
			return t.answers[pattern.entry]
		}
	}
	return t.answers["Linear"]
}
