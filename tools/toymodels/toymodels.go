// Package toymodels holds the toy-sized checkpoints that tools/fixtures/architectures.py writes: at least one of each
// family, with the logits that transformers computes for it.
package toymodels

import (
	"embed"
	"io/fs"
	"path"
)

//go:embed testdata sentence/testdata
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

// SentenceFS returns a folder for each embedding model and reranker that tools/fixtures/sentence_models.py writes.
func SentenceFS() fs.FS {
	cases, _ := fs.Sub(files, "sentence/testdata") // the name is valid
	return cases
}

// Embedders lists the folders of SentenceFS that have a pooling.
func Embedders() (folders []string) {
	poolings, _ := fs.Glob(SentenceFS(), "*/1_Pooling") // the pattern is well formed
	for _, pooling := range poolings {
		folders = append(folders, path.Dir(pooling))
	}
	return folders
}
