package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

var (
	fileName = regexp.MustCompile("`([\\w./-]+\\.\\w+)`")
	inside   = regexp.MustCompile("inside the \\w+ `(\\w+)`")
	lastOp   = regexp.MustCompile(`(?s)^.*\nWEFT_API [^;]*weft_op_[^;]*;\n`)
)

// listingFile returns the file that a listing goes in: the last that its introduction names.
func listingFile(s step) (string, error) {
	names := fileName.FindAllStringSubmatch(s.intro, -1)
	if names == nil {
		return "", errors.New("the paragraph before the listing names no file")
	}
	return names[len(names)-1][1], nil
}

func applyListing(root string, s step) error {
	name, err := listingFile(s)
	if err != nil {
		return err
	}
	data, err := os.ReadFile(filepath.Join(root, name))
	if err != nil {
		return err
	}
	edited, err := insert(string(data), s)
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return os.WriteFile(filepath.Join(root, name), []byte(edited), 0o644)
}

// insert does what the introduction tells a reader to do. That is to append the listing, unless it says
// "inside the map `name`", or the like for another Go declaration, or "after the other ops".
func insert(text string, s step) (string, error) {
	if match := inside.FindStringSubmatch(s.intro); match != nil {
		at := regexp.MustCompile(`(?ms)^(?:var|type) ` + match[1] + ` [^\n]*\{$.*?^(\})`).FindStringSubmatchIndex(text)
		if at == nil {
			return "", fmt.Errorf("it does not declare %s", match[1])
		}
		return text[:at[2]] + s.listing + text[at[2]:], nil
	}
	if strings.Contains(s.intro, "after the other ops") {
		head := lastOp.FindString(text)
		if head == "" {
			return "", errors.New("it declares no op")
		}
		return head + "\n" + s.listing + text[len(head):], nil
	}
	return text + "\n" + s.listing, nil
}
