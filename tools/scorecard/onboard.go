package main

import (
	"path"
	"regexp"
	"slices"
	"strings"
)

const guideFile = "docs/cuda-dev.md"

var (
	htmlComment = regexp.MustCompile(`(?s)<!--.*?(-->|\z)`)
	codeText    = regexp.MustCompile("(?s)```.*?```|`[^`\n]+`|\n(\n {4}[^\n]*)+")
	link        = regexp.MustCompile(`\[[^\]\n]+\]\(([^)\s]+)\)`)
	makeCall    = regexp.MustCompile(`\bmake((?: [a-z][a-z-]*)+)`)
	pathWord    = regexp.MustCompile(`^[\w.*-]+(/[\w.*-]*)+$`)
	shellNote   = regexp.MustCompile(`(?m)(#|//) .*$`)
)

func withoutComments(markdown string) string { return htmlComment.ReplaceAllString(markdown, "") }

// links returns the files that a page links to, from the repository's root. What is shown as code is no link.
func (w *workspace) links(page string) []string {
	var targets []string
	for _, match := range link.FindAllStringSubmatch(codeText.ReplaceAllString(withoutComments(w.read(page)), "code"), -1) {
		if file, _, _ := strings.Cut(match[1], "#"); file != "" && !strings.Contains(file, ":") {
			targets = append(targets, path.Join(path.Dir(page), file))
		}
	}
	return targets
}

func devGuide(w *workspace, r *result) {
	r.Detail = guideFile + " covers five topics; the paths and make targets that it names exist, and CI runs its commands"
	w.requireGates(r, docsGate)
	guide := withoutComments(w.read(guideFile))
	sections := strings.Split(guide, "\n## ")[1:]
	for _, topic := range []string{"Set-up", "Authoring", "Building", "Validating", "Adding a kernel"} {
		r.require(slices.ContainsFunc(sections, func(section string) bool {
			return strings.HasPrefix(section, topic) && len(makeTargets(section)) > 0
		}), guideFile+" has no section "+topic+" that gives a make command", "write it")
	}
	verbs := w.verbs()
	for _, target := range makeTargets(guide) {
		r.require(slices.Contains(verbs, target), guideFile+" names `make "+target+"`, which does not exist", "correct the guide or the Makefile")
	}
	paths := append(namedPaths(guide), w.links(guideFile)...)
	for _, name := range distinct(paths) {
		r.require(len(w.match(name)) > 0, guideFile+" names "+name+", which is not tracked", "correct the guide, or commit the file")
	}
}

func makeTargets(markdown string) []string {
	var targets []string
	for _, code := range codeText.FindAllString(markdown, -1) {
		for _, call := range makeCall.FindAllStringSubmatch(shellNote.ReplaceAllString(code, ""), -1) {
			targets = append(targets, strings.Fields(call[1])...)
		}
	}
	return distinct(targets)
}

// namedPaths returns the relative paths shown as code, but for build outputs and import paths.
func namedPaths(markdown string) []string {
	var paths []string
	for _, code := range codeText.FindAllString(markdown, -1) {
		for _, word := range strings.Fields(strings.Trim(code, "`")) {
			if !pathWord.MatchString(word) {
				continue
			}
			name := path.Clean(strings.TrimSuffix(word, "..."))
			if top, _, _ := strings.Cut(name, "/"); !slices.Contains([]string{".", "bin", "build", "github.com"}, top) {
				paths = append(paths, name)
			}
		}
	}
	return paths
}

func entrypointSurfaced(w *workspace, r *result) {
	r.Detail = "README.md and CONTRIBUTING.md link to the guide, and their links resolve"
	for _, page := range []string{"README.md", "CONTRIBUTING.md"} {
		links := w.links(page)
		r.require(slices.Contains(links, guideFile), page+" does not link to "+guideFile, "add the link")
		for _, target := range links {
			r.require(target == "." || len(w.match(target)) > 0, page+" links to "+target+", which is not tracked", "correct the link")
		}
	}
}
