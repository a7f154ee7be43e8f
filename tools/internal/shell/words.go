package shell

import (
	"regexp"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// wordsOf returns the words of a simple command or a declaration, without their quotes. An assignment is one word.
func wordsOf(node syntax.Node) []string {
	var words []string
	if declaration, ok := node.(*syntax.DeclClause); ok {
		words = append(words, declaration.Variant.Value)
	}
	for _, assign := range assignmentsOf(node) {
		words = append(words, assignmentText(assign))
	}
	if call, ok := node.(*syntax.CallExpr); ok {
		for _, word := range call.Args {
			words = append(words, unquote(word))
		}
	}
	return words
}

// assignmentsOf returns the assignments before a simple command, or the arguments of a declaration such as export.
func assignmentsOf(node syntax.Node) []*syntax.Assign {
	switch node := node.(type) {
	case *syntax.CallExpr:
		return node.Assigns
	case *syntax.DeclClause:
		return node.Args
	}
	return nil
}

func assignmentText(assign *syntax.Assign) string {
	switch {
	case assign.Name == nil: // a flag of a declaration, or a quoted argument
		return unquote(assign.Value)
	case assign.Naked: // export NAME
		return assign.Name.Value
	case assign.Append:
		return assign.Name.Value + "+=" + unquote(assign.Value)
	}
	return assign.Name.Value + "=" + unquote(assign.Value)
}

// What a backslash escapes outside quotes, and inside double quotes.
var (
	bareEscape   = regexp.MustCompile(`\\(.)`)
	quotedEscape = regexp.MustCompile("\\\\([$`\"\\\\])")
)

// unquote removes a word's quotes and escapes. Variables and substitutions stay as shell text.
func unquote(word *syntax.Word) string {
	if word == nil {
		return ""
	}
	return unquoteParts(word.Parts, bareEscape)
}

func unquoteParts(parts []syntax.WordPart, escape *regexp.Regexp) string {
	var text strings.Builder
	for _, part := range parts {
		switch part := part.(type) {
		case *syntax.Lit:
			text.WriteString(escape.ReplaceAllString(part.Value, "$1"))
		case *syntax.SglQuoted:
			text.WriteString(part.Value)
		case *syntax.DblQuoted:
			text.WriteString(unquoteParts(part.Parts, quotedEscape))
		default:
			_ = syntax.NewPrinter().Print(&text, part) // writing to a Builder cannot fail
		}
	}
	return text.String()
}
