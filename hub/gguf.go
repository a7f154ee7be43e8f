package hub

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/weft/weft/internal/sniff"
)

const (
	defaultTag   = "Q4_K_M"
	maxListing   = 16 << 20
	guessedParts = 4 // without a listing, a model is looked for in up to this many parts
)

var repoSuffix = regexp.MustCompile(`(?i)[-_.]gguf$`)

func isGGUF(file string) bool { return strings.EqualFold(path.Ext(file), ".gguf") }

// gguf returns the cached file that tag picks, if all of its parts are there.
func (s snapshot) gguf(tag string) (path string, ok bool) {
	noFolder := s.lacks(configFile) || s.lacks(weightsFile) && s.lacks(indexFile)
	if tag == "" && !noFolder {
		return "", false
	}
	file, err := pickGGUF(s.files(), tag)
	if err != nil || !s.hasAll(sniff.SplitParts(file)) {
		return "", false
	}
	return s.path(file), true
}

func (r *remote) pullGGUF(ctx context.Context) (string, error) {
	file, err := r.findGGUF(ctx)
	if err != nil {
		return "", err
	}
	parts := sniff.SplitParts(file)
	if err := r.require(ctx, parts...); err != nil {
		return "", err
	}
	return r.snapshot.path(parts[0]), nil
}

func (r *remote) findGGUF(ctx context.Context) (string, error) {
	if isGGUF(r.name.tag) {
		return r.name.tag, nil
	}
	if files := r.list(ctx); len(files) > 0 {
		return pickGGUF(files, r.name.tag)
	}
	guesses := usualNames(r.name.repo, cmp.Or(r.name.tag, defaultTag))
	for _, file := range guesses {
		if _, err := r.stat(ctx, file); !errors.Is(err, errNoFile) {
			return file, err
		}
	}
	tried := guesses[0]
	if r.name.tag == "" {
		tried = configFile + " with safetensors weights, nor " + tried
	}
	return "", fmt.Errorf("model %w: the server has no %s or the like, and does not list its files; check the spelling, or name the file as in %s:FILE.gguf",
		ErrNotFound, tried, r.name.repo)
}

// list returns the repository's files, or nil if the listing fails, as it does
// on many mirrors. The error is dropped: if the server is down or refuses us,
// the request for a file comes next and reports that.
func (r *remote) list(ctx context.Context) (files []string) {
	address := r.Endpoint + "/api/models/" + r.name.repo + "/revision/" + url.PathEscape(r.name.revision)
	resp, err := r.send(ctx, request{method: http.MethodGet, url: address})
	if err != nil {
		return nil
	}
	defer func() { _ = resp.Body.Close() }()
	var model struct {
		Siblings []struct {
			Name string `json:"rfilename"`
		} `json:"siblings"`
	}
	if resp.StatusCode != http.StatusOK || json.NewDecoder(io.LimitReader(resp.Body, maxListing)).Decode(&model) != nil {
		return nil
	}
	for _, file := range model.Siblings {
		if sniff.IsLocalName(file.Name) {
			files = append(files, file.Name)
		}
	}
	return files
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

// pickGGUF returns the one model among files that tag names. With no tag it is
// the default quantisation, or the only model.
func pickGGUF(files []string, tag string) (string, error) {
	if isGGUF(tag) {
		return sniff.SplitParts(tag)[0], nil
	}
	models := ggufModels(files)
	switch {
	case len(models) == 0 && tag == "":
		return "", fmt.Errorf("model %w: the repository has neither config.json with safetensors weights nor a GGUF file", ErrNotFound)
	case len(models) == 0:
		return "", fmt.Errorf("%s %w: the repository has no GGUF file; try its name without the colon", tag, ErrNotFound)
	case len(models) == 1 && tag == "":
		return models[0], nil
	}
	// The tag must be followed by "-" or ".", so that Q4_K does not match Q4_K_M.
	pattern, err := regexp.Compile(`(?i)(^|[-._])` + regexp.QuoteMeta(cmp.Or(tag, defaultTag)) + `[-.]`)
	if err != nil {
		return "", err
	}
	matches := slices.DeleteFunc(slices.Clone(models), func(file string) bool { return !pattern.MatchString(path.Base(file)) })
	switch len(matches) {
	case 0:
		return "", fmt.Errorf("%s %w: put one of these, or its quantisation, after a colon: %s",
			cmp.Or(tag, defaultTag), ErrNotFound, strings.Join(models, ", "))
	case 1:
		return matches[0], nil
	}
	return "", fmt.Errorf("several files match; put one of these after the colon: %s", strings.Join(matches, ", "))
}

// ggufModels keeps one file for each model: not later parts, not a split copy
// of a whole file, and not the vision projectors that lie beside some models.
func ggufModels(files []string) (models []string) {
	for _, file := range files {
		if !isGGUF(file) || strings.Contains(strings.ToLower(file), "mmproj") {
			continue
		}
		if stem, part, _ := sniff.SplitName(file); part > 1 || part == 1 && slices.Contains(files, stem+".gguf") {
			continue
		}
		models = append(models, file)
	}
	return models
}
