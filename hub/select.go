package hub

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/weft/weft/internal/sniff"
)

// selectFiles returns the paths that go when the named model is removed, but for the blobs that they link to.
func (v inventory) selectFiles(n name) ([]string, error) {
	all := v.models()
	if len(v.folders) == 0 {
		return nil, notCached(all)
	}
	if n.revision == "" && n.tag == "" {
		return selectUntagged(all, v.files)
	}
	commit := v.lookup(cmp.Or(n.revision, defaultRevision)).commit
	models := v.modelsAt(commit)
	if commit == "" || len(models) == 0 {
		return nil, notCached(all)
	}
	if n.tag != "" {
		return selectTagged(models, n.tag, all)
	}
	if revisions := v.revisions(commit); len(revisions) > 1 && n.revision != commit {
		return []string{"refs/" + n.revision}, nil // the files are another revision's too
	}
	if len(models) == len(all) {
		return selectUntagged(models, v.files)
	}
	return selectUntagged(models, v.under("snapshots/"+commit))
}

// selectUntagged returns everything, if the models are all versions of one. Otherwise a name with no tag means the folder.
func selectUntagged(models []stored, everything []string) ([]string, error) {
	var folder []string
	for _, m := range models {
		if m.gguf == "" && slices.ContainsFunc(m.paths, isWeights) {
			folder = append(folder, m.paths...)
		}
	}
	switch ggufs := ggufModels(ggufFiles(models)); {
	case len(ggufs) > 0 && len(folder) > 0:
		return folder, nil
	case len(ggufs) > 1:
		return nil, ambiguous(models)
	}
	return everything, nil
}

func selectTagged(models []stored, tag string, all []stored) ([]string, error) {
	files := withTag(ggufModels(ggufFiles(models)), tag)
	if sniff.IsGGUFName(tag) {
		files = sniff.SplitParts(tag)[:1]
	}
	switch matches := slices.DeleteFunc(models, func(m stored) bool { return !slices.Contains(files, m.gguf) }); len(matches) {
	case 0:
		return nil, notCached(all)
	case 1:
		return matches[0].paths, nil
	default:
		return nil, ambiguous(matches)
	}
}

// ggufFiles returns the name of each GGUF file among models, once.
func ggufFiles(models []stored) (files []string) {
	for _, m := range models {
		if m.gguf != "" && !slices.Contains(files, m.gguf) {
			files = append(files, m.gguf)
		}
	}
	return files
}

func notCached(others []stored) error {
	if len(others) == 0 {
		return fmt.Errorf("%w in the cache", ErrNotFound)
	}
	return fmt.Errorf("%w in the cache, which has %s", ErrNotFound, namesOf(others))
}

func ambiguous(models []stored) error {
	return fmt.Errorf("that could mean several models, so name each one to remove: %s", namesOf(models))
}

func namesOf(models []stored) string {
	var names []string
	for _, m := range models {
		names = append(names, m.name.String())
	}
	return strings.Join(names, " ")
}
