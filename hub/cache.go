package hub

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// A cache is one repository's share of the Hugging Face cache:
//
//	models--org--repo/blobs/ETAG               a file's contents
//	models--org--repo/snapshots/COMMIT/NAME    a link to a blob
//	models--org--repo/.no_exist/COMMIT/NAME    marks a file that the commit lacks
//	models--org--repo/refs/REVISION            holds a commit
//	models--org--repo/.weft/COMMIT             our own note of the default GGUF file
//	.locks/models--org--repo/ETAG.lock         held while a blob is written
type cache struct{ dir, locks string }

const (
	repoPrefix  = "models--"
	notesFolder = ".weft"
)

func newCache(root, repo string) cache {
	folder := repoPrefix + strings.ReplaceAll(repo, "/", "--")
	return cache{filepath.Join(root, folder), filepath.Join(root, ".locks", folder)}
}

func (c cache) blob(etag string) string { return filepath.Join(c.dir, "blobs", etag) }

func (c cache) lock(etag string) string { return filepath.Join(c.locks, etag+".lock") }

func (c cache) ref(revision string) string { return filepath.Join(c.dir, "refs", revision) }

// lookup returns the cached snapshot of a revision, or an empty one.
func (c cache) lookup(revision string) snapshot {
	if commitPattern.MatchString(revision) {
		return snapshot{c.dir, revision}
	}
	data, err := os.ReadFile(c.ref(revision))
	if commit := strings.TrimSpace(string(data)); err == nil && commitPattern.MatchString(commit) {
		return snapshot{c.dir, commit}
	}
	return snapshot{}
}

func (c cache) setRef(revision, commit string) error {
	if c.lookup(revision).commit == commit {
		return nil
	}
	err := c.write(c.ref(revision), commit)
	if c.lookup(revision).commit == commit {
		// Even if our rename failed: on Windows it does while another process,
		// which has set the same commit, is reading the file.
		return nil
	}
	return err
}

func (c cache) write(path, text string) error {
	return c.replace(path, func(tmp string) error { return os.WriteFile(tmp, []byte(text), 0o666) })
}

// link puts a blob into a snapshot as a symbolic link. Where those are unwanted or refused,
// as they may be on Windows, it makes a hard link, and failing that (FAT) moves the blob.
func (c cache) link(blob, path string, symbolic bool) error {
	target, err := filepath.Rel(filepath.Dir(path), blob)
	if err != nil {
		return err
	}
	return c.replace(path, func(tmp string) error {
		if symbolic && os.Symlink(target, tmp) == nil || os.Link(blob, tmp) == nil {
			return nil
		}
		return os.Rename(blob, tmp)
	})
}

// replace has create make a temporary file and renames that to path, so that no
// reader sees a file that is half written.
func (c cache) replace(path string, create func(tmp string) error) error {
	return inFolderOf(path, func() error {
		// The temporary file stays out of refs/ and snapshots/, where every file has a meaning.
		tmp := filepath.Join(c.dir, "."+rand.Text()+".tmp")
		defer func() { _ = os.Remove(tmp) }()
		if err := create(tmp); err != nil {
			return err
		}
		return os.Rename(tmp, path)
	})
}

// inFolderOf makes the folder of path and calls create. It starts again if the folder
// vanishes, as an empty one does when another process removes a model.
func inFolderOf(path string, create func() error) (err error) {
	for range maxAttempts {
		if err = os.MkdirAll(filepath.Dir(path), 0o777); err == nil {
			err = create()
		}
		if !errors.Is(err, fs.ErrNotExist) {
			break
		}
	}
	return err
}

// A snapshot is the cached files of one commit. The zero value has none.
type snapshot struct{ dir, commit string }

func (s snapshot) path(file string) string { return filepath.Join(s.dir, "snapshots", s.commit, file) }

func (s snapshot) has(file string) bool { return s.commit != "" && isFile(s.path(file)) }

func (s snapshot) hasAll(files []string) bool {
	for _, file := range files {
		if !s.has(file) {
			return false
		}
	}
	return true
}

// files lists the snapshot. What cannot be read counts as not cached.
func (s snapshot) files() (names []string) {
	if s.commit == "" {
		return nil
	}
	_ = fs.WalkDir(os.DirFS(s.path(".")), ".", func(name string, _ fs.DirEntry, err error) error {
		if err == nil && s.has(name) {
			names = append(names, name)
		}
		return nil
	})
	return names
}

// isFile follows links, so it is false for a link whose blob was deleted.
func isFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
}
