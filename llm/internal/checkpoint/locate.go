package checkpoint

import (
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"
)

// sideFiles match the names that llama.cpp takes for a model's companions: projectors, draft heads and importance matrices.
// A name that starts with the word is the surer sign, so it comes first.
var sideFiles = []*regexp.Regexp{regexp.MustCompile(`(?i)^` + sideWords), regexp.MustCompile(`(?i)` + sideWords)}

const sideWords = `(mmproj|mtp-|eagle3-|dflash-|dspark-|imatrix)`

// Locate resolves name, a file or a folder of fsys. It reports whether the result is a GGUF file;
// if not, it is a folder, or the weights of the folder that they lie in.
func Locate(fsys fs.FS, name string) (found string, isGGUF bool, err error) {
	info, err := fs.Stat(fsys, name)
	if err != nil {
		return "", false, err
	}
	if !info.IsDir() {
		switch strings.ToLower(path.Ext(name)) {
		case ".safetensors":
			return name, false, nil
		case ".json":
			return path.Dir(name), false, nil
		}
		return name, true, nil // the GGUF reader says what else it is
	}
	entries, err := fs.ReadDir(fsys, name)
	if err != nil {
		return "", false, err
	}
	var ggufs []string
	for _, entry := range entries {
		lower := strings.ToLower(entry.Name())
		if strings.HasSuffix(lower, ".safetensors") {
			return name, false, nil
		}
		laterPart := strings.Contains(lower, "-of-0") && !strings.Contains(lower, "-00001-of-")
		if strings.HasSuffix(lower, ".gguf") && !laterPart && !strings.HasPrefix(lower, "._") {
			ggufs = append(ggufs, entry.Name())
		}
	}
	// If no other is left, such a file is taken after all: some models have the word in their name.
	for _, sideFile := range sideFiles {
		if models := slices.DeleteFunc(slices.Clone(ggufs), sideFile.MatchString); len(models) > 0 {
			ggufs = models
		}
	}
	switch len(ggufs) {
	case 0:
		return name, false, nil
	case 1:
		return path.Join(name, ggufs[0]), true, nil
	}
	return "", false, fmt.Errorf("the folder holds several GGUF files, so name one: %s", strings.Join(ggufs, ", "))
}

// Folder returns the folder of a result of Locate that is not a GGUF file.
func Folder(fsys fs.FS, found string) (fs.FS, error) {
	if info, err := fs.Stat(fsys, found); err == nil && !info.IsDir() {
		found = path.Dir(found)
	}
	return fs.Sub(fsys, found)
}
