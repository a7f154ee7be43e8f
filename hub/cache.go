package hub

import (
	"crypto/rand"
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
//	.locks/models--org--repo/ETAG.lock         held while a blob is written
type cache struct{ dir, locks string }

func newCache(root, repo string) cache {
	folder := "models--" + strings.ReplaceAll(repo, "/", "--")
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
	// The temporary file stays out of refs/, where it would be read as a revision.
	err := c.replace(c.ref(revision), func(tmp string) error { return os.WriteFile(tmp, []byte(commit), 0o666) })
	if c.lookup(revision).commit == commit {
		// Even if our rename failed: on Windows it does while another process,
		// which has set the same commit, is reading the file.
		return nil
	}
	return err
}

// link puts a blob into a snapshot as a symbolic link. Where those are refused, as
// they may be on Windows, it makes a hard link, and failing that (FAT) moves the blob.
func (c cache) link(blob, path string) error {
	target, err := filepath.Rel(filepath.Dir(path), blob)
	if err != nil {
		return err
	}
	return c.replace(path, func(tmp string) error {
		if os.Symlink(target, tmp) == nil || os.Link(blob, tmp) == nil {
			return nil
		}
		return os.Rename(blob, tmp)
	})
}

// replace has create make a temporary file and renames that to path, so that no
// reader sees a file that is half written.
func (c cache) replace(path string, create func(tmp string) error) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	tmp := filepath.Join(c.dir, "."+rand.Text()+".tmp")
	defer func() { _ = os.Remove(tmp) }()
	if err := create(tmp); err != nil {
		return err
	}
	return os.Rename(tmp, path)
}

// A snapshot is the cached files of one commit. The zero value has none.
type snapshot struct{ dir, commit string }

func (s snapshot) path(file string) string { return filepath.Join(s.dir, "snapshots", s.commit, file) }

func (s snapshot) marker(file string) string {
	return filepath.Join(s.dir, ".no_exist", s.commit, file)
}

func (s snapshot) has(file string) bool { return s.commit != "" && isFile(s.path(file)) }

// lacks reports whether the commit is known not to have the file.
func (s snapshot) lacks(file string) bool { return s.commit != "" && isFile(s.marker(file)) }

// settled reports whether the cache knows, without asking the server, if the commit has the file.
func (s snapshot) settled(file string) bool { return s.has(file) || s.lacks(file) }

func (s snapshot) hasAll(files []string) bool {
	for _, file := range files {
		if !s.has(file) {
			return false
		}
	}
	return true
}

func (s snapshot) markMissing(file string) error {
	if s.lacks(file) {
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(s.marker(file)), 0o777); err != nil {
		return err
	}
	return os.WriteFile(s.marker(file), nil, 0o666)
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
