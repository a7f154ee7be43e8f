// Package toymodels holds the toy-sized checkpoints that tools/fixtures/architectures.py writes: at least one of each
// family, with the logits that transformers computes for it.
package toymodels

import (
	"embed"
	"io/fs"
)

//go:embed testdata
var files embed.FS

// FS returns a Hugging Face folder for each case. One that GGUF can express has a model.gguf as well.
func FS() fs.FS {
	cases, _ := fs.Sub(files, "testdata") // the name is valid
	return cases
}

// Models lists what there is to open in FS: the folders, and the GGUF files.
func Models() (folders, ggufs []string) {
	folders, _ = fs.Glob(FS(), "*") // the patterns are well formed
	ggufs, _ = fs.Glob(FS(), "*/*.gguf")
	return folders, ggufs
}
