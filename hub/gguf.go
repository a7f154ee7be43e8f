package hub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/weft/weft/internal/sniff"
)

const guessedParts = 4 // without a listing, a model is looked for in up to this many parts

var (
	// defaultTags are tried in turn for a name with no tag, as llama.cpp does.
	defaultTags = []string{"Q4_K_M", "Q8_0"}

	repoSuffix = regexp.MustCompile(`(?i)[-_.]gguf$`)
)

// gguf returns the file that tag picks among those that are cached with all their parts.
func (s snapshot) gguf(tag string) (file string, ok bool) {
	whole := slices.DeleteFunc(s.files(), func(file string) bool { return !s.hasAll(sniff.SplitParts(file)) })
	file, err := pickGGUF(whole, tag)
	return file, err == nil && slices.Contains(whole, file)
}

// defaultNote holds the name of the GGUF file that the repository's bare name stands for.
// The cached files cannot show that: they may be other quantisations, pulled by their tags.
func (s snapshot) defaultNote() string { return filepath.Join(s.dir, notesFolder, s.commit) }

// defaultGGUF returns the file in the note, or "".
func (s snapshot) defaultGGUF() string {
	if file, err := os.ReadFile(s.defaultNote()); err == nil && sniff.IsLocalName(string(file)) {
		return string(file)
	}
	return ""
}

// findGGUF returns the first part of the model that the name's tag picks.
func (r *remote) findGGUF(ctx context.Context) (string, error) {
	var found listing
	if !sniff.IsGGUFName(r.name.tag) {
		listErr := r.retry(ctx, func() (err error) {
			found, err = r.list(ctx)
			return err
		})
		if len(found.files) == 0 {
			return r.guessGGUF(ctx, listErr)
		}
	}
	file, err := pickGGUF(found.files, r.name.tag)
	if err != nil {
		return "", err
	}
	_, err = r.stat(ctx, file) // which pins the commit
	return file, aboutFile(file, err)
}

// guessGGUF tries the usual names, when the server has no listing or, with listErr, cannot give it now.
func (r *remote) guessGGUF(ctx context.Context, listErr error) (string, error) {
	tags := defaultTags
	if r.name.tag != "" || listErr != nil {
		// A second choice is not made for want of a listing that exists: it might show the first.
		tags = []string{cmp.Or(r.name.tag, defaultTags[0])}
	}
	for _, tag := range tags {
		for _, file := range usualNames(r.name.repo, tag) {
			if _, err := r.stat(ctx, file); !errors.Is(err, errNoFile) {
				return file, err
			}
		}
	}
	if listErr != nil {
		return "", fmt.Errorf("cannot list the repository's files: %w", listErr)
	}
	tried := usualNames(r.name.repo, tags[0])[0]
	if r.name.tag == "" {
		tried = configFile + " with safetensors weights, nor " + tried
	}
	return "", fmt.Errorf("model %w: the server has no %s or the like, and does not list its files; check the spelling, or name the file as in %s:FILE.gguf",
		ErrNotFound, tried, r.name.repo)
}

// usualNames lists the ways in which publishers name a quantisation's file, commonest first.
func usualNames(repo, tag string) (names []string) {
	model := repoSuffix.ReplaceAllString(path.Base(repo), "")
	upper, lower := strings.ToUpper(tag), strings.ToLower(tag)
	add := func(name string) {
		if !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	for _, separator := range []string{"-", ".", "_"} {
		for _, stem := range []string{model, strings.ToLower(model), "model"} {
			add(stem + separator + upper + ".gguf")
			add(stem + separator + lower + ".gguf")
		}
	}
	for n := 2; n <= guessedParts; n++ {
		name := fmt.Sprintf("%s-%s-00001-of-%05d.gguf", model, upper, n)
		add(name)
		add(strings.ToLower(name))
	}
	return names
}

// pickGGUF makes llama.cpp's choice among files: the first model that tag names. With
// no tag it is the first of a default quantisation, or else the first of all.
func pickGGUF(files []string, tag string) (string, error) {
	if sniff.IsGGUFName(tag) {
		return sniff.SplitParts(tag)[0], nil
	}
	models := ggufModels(files)
	switch {
	case len(models) == 0 && tag == "":
		return "", fmt.Errorf("model %w: the repository has neither config.json with safetensors weights nor a GGUF model", ErrNotFound)
	case len(models) == 0:
		return "", fmt.Errorf("%s %w: the repository has no GGUF model; try its name without the colon", tag, ErrNotFound)
	case tag == "":
		for _, tag := range defaultTags {
			if matches := withTag(models, tag); len(matches) > 0 {
				return matches[0], nil
			}
		}
		return models[0], nil
	}
	if matches := withTag(models, tag); len(matches) > 0 {
		return matches[0], nil
	}
	return "", fmt.Errorf("%s %w: put one of these, or its quantisation, after a colon: %s", tag, ErrNotFound, strings.Join(models, ", "))
}

// withTag returns the files that have tag as a whole word of their path, so that Q4_K does not match Q4_K_M, nor F16 BF16.
func withTag(files []string, tag string) []string {
	pattern, err := regexp.Compile(`(?i)(^|[-._/])` + regexp.QuoteMeta(tag) + `[-./]`)
	return slices.DeleteFunc(slices.Clone(files), func(file string) bool { return err != nil || !pattern.MatchString(file) })
}

// ggufModels keeps one file for each model, in order.
func ggufModels(files []string) []string {
	if models, areModels := sniff.LikeliestGGUFs(files); areModels {
		return models
	}
	return nil
}
