package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// harmlessFile lists the mutants that change no result. Its own header gives the format.
const harmlessFile = "harmless-mutants.txt"

// excuse is why some mutants of one function change nothing.
type excuse struct {
	line                 int
	file, function, text string
	reason               string
}

// covers reports whether the excuse quotes the mutant's change, or with no change a part of its line, or is "*".
func (e excuse) covers(m mutant) bool {
	switch {
	case m.file != e.file || m.function != e.function:
		return false
	case !strings.Contains(e.text, " => "):
		return e.text == "*" || strings.Contains(m.original, e.text)
	case m.repeat > 0: // only its number tells it from the first
		return strings.HasSuffix(m.marked(), e.text)
	}
	return strings.Contains(m.marked(), e.text)
}

func reasonFor(m mutant, excuses []excuse) string {
	if i := slices.IndexFunc(excuses, func(e excuse) bool { return e.covers(m) }); i >= 0 {
		return excuses[i].reason
	}
	return ""
}

// parseExcuses reads paragraphs of a reason and then, indented, the mutants that it holds for.
func parseExcuses(text string) (excuses []excuse, err error) {
	reason, inReason := "", false
	for i, line := range strings.Split(text, "\n") {
		trimmed := strings.TrimSpace(line)
		switch {
		case trimmed == "" || line[0] == '#':
			reason, inReason = "", false
		case line[0] != ' ' && line[0] != '\t':
			if !inReason {
				reason = ""
			}
			reason, inReason = strings.TrimSpace(reason+" "+trimmed), true
		default:
			place, quoted, _ := strings.Cut(trimmed, ": ")
			names := strings.Fields(place)
			if len(names) != 2 || quoted == "" || reason == "" {
				return nil, fmt.Errorf("%s:%d: want \"FILE FUNCTION: TEXT\", under a reason", harmlessFile, i+1)
			}
			excuses, inReason = append(excuses, excuse{i + 1, names[0], names[1], quoted, reason}), false
		}
	}
	return excuses, nil
}

// checkExcuses refuses an excuse that outlived its code.
func checkExcuses(excuses []excuse, all []mutant) error {
	var stale []error
	for _, e := range excuses {
		if !slices.ContainsFunc(all, e.covers) {
			stale = append(stale, fmt.Errorf("%s:%d: no mutant of %s in %s reads %q any more", harmlessFile, e.line, e.function, e.file, e.text))
		}
	}
	return errors.Join(stale...)
}
