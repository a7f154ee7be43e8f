package main

import (
	"regexp"
	"strconv"
	"strings"
)

// demangle turns a kernel's symbol into its name in the source, such as attend_prefill<128, true>. It reads the part of
// the Itanium C++ ABI that kernels need: a name outside any namespace, whose template arguments are integers, booleans,
// enumerators and named types. Any other symbol comes back as it is.
func demangle(symbol string) string {
	rest, mangled := strings.CutPrefix(symbol, "_Z")
	if name, _, ok := readName(strings.TrimPrefix(rest, "L")); mangled && ok { // L marks a static function
		return name
	}
	return symbol
}

var (
	nameLength = regexp.MustCompile(`^[1-9]\d{0,3}`)
	// A value is L, a type, a number whose sign is n, and E. Its type is a letter, a name, or S_ and the like for a repeat.
	valueType   = regexp.MustCompile(`^(?:[a-z]|S[0-9A-Z]*_)`)
	valueNumber = regexp.MustCompile(`^(n?\d+)E`)
)

// readName reads a length and so many characters, and then any template arguments, which lie between I and E.
func readName(text string) (name, rest string, ok bool) {
	digits := nameLength.FindString(text)
	length, _ := strconv.Atoi(digits) // 0 if there are none
	if rest = text[len(digits):]; length == 0 || length > len(rest) {
		return "", "", false
	}
	name = rest[:length]
	rest, isTemplate := strings.CutPrefix(rest[length:], "I")
	if !isTemplate {
		return name, rest, true
	}
	var arguments []string
	for !strings.HasPrefix(rest, "E") {
		read := readName
		if strings.HasPrefix(rest, "L") {
			read = readValue
		}
		var argument string
		if argument, rest, ok = read(rest); !ok {
			return "", "", false
		}
		arguments = append(arguments, argument)
	}
	return name + "<" + strings.Join(arguments, ", ") + ">", rest[1:], true
}

func readValue(text string) (value, rest string, ok bool) {
	kind := valueType.FindString(text[1:])
	if rest = text[1+len(kind):]; kind == "" {
		if _, rest, ok = readName(rest); !ok {
			return "", "", false
		}
	}
	number := valueNumber.FindStringSubmatch(rest)
	if number == nil {
		return "", "", false
	}
	if value = strings.Replace(number[1], "n", "-", 1); kind == "b" {
		value = strconv.FormatBool(value != "0")
	}
	return value, rest[len(number[0]):], true
}
