package main

import (
	"regexp"
	"strconv"
	"strings"
)

// edit replaces the bytes from start to end of a line.
type edit struct {
	start, end int
	with       string
}

// rule finds the faults of one kind that a line of code admits. It relies on clang-format, which puts
// spaces round a binary operator and none inside the brackets of a template.
type rule struct {
	name  string
	edits func(line string) []edit
}

var rules = []rule{
	{"sync", dropSync},
	{"offset", narrowOffset},
	{"bound", shiftBound},
	{"term", dropTerm},
	{"constant", changeConstant},
}

// eachMatch makes an edit of each match of a pattern's first group.
func eachMatch(pattern *regexp.Regexp, line string, replace func(old string) string) (edits []edit) {
	for _, at := range pattern.FindAllStringSubmatchIndex(line, -1) {
		edits = append(edits, edit{at[2], at[3], replace(line[at[2]:at[3]])})
	}
	return edits
}

var syncCall = regexp.MustCompile(`(?:^\s*|\) )((?:__sync\w+|__threadfence|\w*_a?wait|await_\w+|copy_commit|` +
	`sync_some_threads|barrier_arrive\w*|wgmma_(?:publish_shared|begin|end|fence|commit))(?:<[^;]*>)?\([^;]*\));`)

// dropSync drops a barrier, a fence or a wait.
func dropSync(line string) []edit {
	return eachMatch(syncCall, line, func(string) string { return "(void)0" })
}

var (
	wideCast     = regexp.MustCompile(`(\(int64_t\))`)
	wideVariable = regexp.MustCompile(`\b(int64_t) \w+ ?[=,)]`)
)

// narrowOffset leaves a product or a variable in 32 bits.
func narrowOffset(line string) []edit {
	return append(eachMatch(wideCast, line, func(string) string { return "" }),
		eachMatch(wideVariable, line, func(string) string { return "int" })...)
}

var comparison = regexp.MustCompile(` ([<>]=?) `)

// shiftBound moves a comparison's edge by one.
func shiftBound(line string) []edit {
	return eachMatch(comparison, line, func(old string) string {
		return map[string]string{"<": "<=", "<=": "<", ">": ">=", ">=": ">"}[old]
	})
}

var (
	termOperator = regexp.MustCompile(` (\+|-|\*|&&) `)
	accumulation = regexp.MustCompile(` ([-+*|]=) `)
)

// tighter lists the operators that may stand inside the right operand of another.
var tighter = map[string][]string{
	"*":  {},
	"+":  {"*", "/", "%"},
	"-":  {"*", "/", "%"},
	"&&": {"*", "/", "%", "+", "-", "<<", ">>", "<", "<=", ">", ">=", "==", "!=", "&"},
}

// dropTerm drops a summand, a factor or a condition, or what a variable has gathered so far.
func dropTerm(line string) []edit {
	edits := eachMatch(accumulation, line, func(string) string { return "=" })
	for _, at := range termOperator.FindAllStringSubmatchIndex(line, -1) {
		if end := operandEnd(line, at[1], tighter[line[at[2]:at[3]]]); end > at[1] {
			edits = append(edits, edit{at[0], end, ""})
		}
	}
	return edits
}

// operandEnd returns where the operand that starts at `from` ends, or -1 if that is not on this line.
func operandEnd(line string, from int, inside []string) int {
	depth := 0
	for i := from; i < len(line); i++ {
		switch c := line[i]; {
		case c == '(' || c == '[' || c == '{':
			depth++
		case depth > 0 && (c == ')' || c == ']' || c == '}'):
			depth--
		case depth > 0:
		case c == ' ':
			next := operatorAt(line[i:], inside)
			if next == "" {
				return i
			}
			i += len(next) + 1
		case strings.IndexByte(")]},;", c) >= 0:
			return i
		}
	}
	return -1
}

func operatorAt(text string, operators []string) string {
	for _, operator := range operators {
		if strings.HasPrefix(text, " "+operator+" ") {
			return operator
		}
	}
	return ""
}

var (
	number        = regexp.MustCompile(`(?:^|[^\w.])(\d(?:[eEp]-|[\w.])*)`)
	integerSuffix = regexp.MustCompile(`[uUlL]*$`)
	divides       = regexp.MustCompile(`(/|ceil_div\([^()]*,) $`)
	opensElement  = regexp.MustCompile(`(^|[({,])\s*$`)
	closesElement = regexp.MustCompile(`^[,)}]`)
)

// changeConstant takes one from an integer, flips the last bit of a mask, doubles a float, and makes a zero one.
// A larger size or a smaller divisor would too often only add padding, so a divisor alone gains one. A zero that
// is a whole argument or element is left alone, since most of those fill a place that nothing reads.
func changeConstant(line string) (edits []edit) {
	for _, at := range number.FindAllStringSubmatchIndex(line, -1) {
		before, old, after := line[:at[2]], line[at[2]:at[3]], line[at[3]:]
		if old != "0" || !opensElement.MatchString(before) || !closesElement.MatchString(after) {
			edits = append(edits, edit{at[2], at[3], otherNumber(old, divides.MatchString(before))})
		}
	}
	return edits
}

func otherNumber(old string, divisor bool) string {
	suffix := integerSuffix.FindString(old)
	value, err := strconv.ParseUint(strings.TrimSuffix(old, suffix), 0, 64)
	switch {
	case err != nil && strings.Trim(old, "0.f") == "":
		return "1.0f"
	case err != nil:
		return "(2 * " + old + ")"
	case strings.HasPrefix(old, "0x"):
		return "0x" + strconv.FormatUint(value^1, 16) + suffix
	case value == 0 || divisor:
		return strconv.FormatUint(value+1, 10) + suffix
	}
	return strconv.FormatUint(value-1, 10) + suffix
}
