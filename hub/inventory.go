package hub

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/weft/weft/internal/sniff"
)

// weightsEndings are those of the files that make a model of a snapshot's folder, whichever program reads them.
var weightsEndings = []string{".safetensors", ".index.json", ".bin", ".pt", ".pth", ".onnx", ".h5", ".msgpack"}

// An inventory is what one repository's folder held when it was looked at. Its paths are
// slash-separated and start in that folder. A link counts as a file, wherever it leads.
type inventory struct {
	cache
	repo           string
	files, folders []string // each folder before those inside it
}

func takeInventory(root, repo string) (inventory, error) {
	v := inventory{cache: newCache(root, repo), repo: repo}
	err := fs.WalkDir(os.DirFS(v.dir), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case errors.Is(err, fs.ErrNotExist): // another process is removing it
		case err != nil:
			return err
		case entry.IsDir():
			v.folders = append(v.folders, name)
		default:
			v.files = append(v.files, name)
		}
		return nil
	})
	return v, err
}

// under returns the paths of the files in a folder, at any depth.
func (v inventory) under(folder string) []string {
	return slices.DeleteFunc(slices.Clone(v.files), func(file string) bool { return !strings.HasPrefix(file, folder+"/") })
}

// contents describes what each path leads to. A link that leads nowhere is left out.
func (v inventory) contents(paths []string) (found []fs.FileInfo) {
	for _, file := range paths {
		if info, err := os.Stat(filepath.Join(v.dir, file)); err == nil {
			found = append(found, info)
		}
	}
	return found
}

// revisions returns the branches and tags that stand at a commit.
func (v inventory) revisions(commit string) (names []string) {
	for _, file := range v.under("refs") {
		if name := strings.TrimPrefix(file, "refs/"); v.lookup(name).commit == commit {
			names = append(names, name)
		}
	}
	return names
}

// A stored model is a group of one snapshot's files: the parts of a GGUF file, or all the others.
type stored struct {
	name     name
	snapshot snapshot
	gguf     string   // the first part's name in the snapshot, even if it is absent; "" for a folder
	paths    []string // in the inventory
}

func (m stored) complete() bool {
	if m.gguf != "" {
		return m.snapshot.hasAll(sniff.SplitParts(m.gguf))
	}
	return m.snapshot.hasFolderModel()
}

func (v inventory) commits() (commits []string) {
	for _, folder := range v.folders {
		if parent, commit := path.Split(folder); parent == "snapshots/" {
			commits = append(commits, commit)
		}
	}
	return commits
}

func (v inventory) models() (models []stored) {
	for _, commit := range v.commits() {
		models = append(models, v.modelsAt(commit)...)
	}
	return models
}

func (v inventory) modelsAt(commit string) (models []stored) {
	folder := "snapshots/" + commit
	ggufs, others := map[string][]string{}, []string(nil)
	for _, file := range v.under(folder) {
		if sniff.IsGGUFName(file) {
			first := sniff.SplitParts(strings.TrimPrefix(file, folder+"/"))[0]
			ggufs[first] = append(ggufs[first], file)
		} else {
			others = append(others, file)
		}
	}
	revision, at := v.shortestRevision(commit), snapshot{v.dir, commit}
	// A config.json beside GGUF files is no model of its own.
	if len(others) > 0 && (len(ggufs) == 0 || slices.ContainsFunc(others, isWeights)) {
		models = append(models, stored{name{v.repo, revision, ""}, at, "", others})
	}
	firsts := slices.Sorted(maps.Keys(ggufs))
	for _, first := range firsts {
		models = append(models, stored{name{v.repo, revision, shortestTag(first, firsts)}, at, first, ggufs[first]})
	}
	return models
}

func isWeights(file string) bool {
	return slices.ContainsFunc(weightsEndings, func(ending string) bool { return strings.HasSuffix(file, ending) })
}

// shortestRevision returns what a name needs after its "@" to mean the commit.
func (v inventory) shortestRevision(commit string) string {
	switch revisions := v.revisions(commit); {
	case slices.Contains(revisions, defaultRevision):
		return ""
	case len(revisions) > 0:
		return revisions[0]
	}
	return commit
}

// shortestTag returns a GGUF file's quantisation if that picks it alone among files, and otherwise its name.
func shortestTag(file string, files []string) string {
	if tag := sniff.Quantisation(file); tag != "" && slices.Equal(withTag(ggufModels(files), tag), []string{file}) {
		return strings.ToUpper(tag)
	}
	return file
}
