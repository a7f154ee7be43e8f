package checkpoint

import (
	"fmt"
	"io/fs"
	"path"
	"strings"

	"github.com/weft/weft/internal/sniff"
)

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
	var files []string
	for _, entry := range entries {
		if strings.EqualFold(path.Ext(entry.Name()), ".safetensors") {
			return name, false, nil
		}
		files = append(files, entry.Name())
	}
	// A side file or a later part is taken if there is no other: its header tells what it is, or what is missing.
	ggufs, _ := sniff.LikeliestGGUFs(files)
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
