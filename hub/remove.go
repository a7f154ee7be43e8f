package hub

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/weft/weft/internal/printable"
)

var errDownloading = errors.New("another process is downloading it; try again when that has ended")

// Remove deletes one model from the cache and returns the bytes that were freed.
//
// "org/repo:Q4_K_M" is that GGUF file with its parts, and "org/repo@revision" the model at
// that revision. "org/repo" is the model at every revision: the folder if there is one, or
// else the only GGUF model. It is an error if the name could mean several models, or if
// another process is downloading the model. Contents that another file links to are kept.
func (c *Client) Remove(ctx context.Context, name string) (freed int64, err error) {
	settings, err := c.withDefaults()
	if err != nil {
		return 0, err
	}
	n, err := parseCachedName(settings.onHub(name))
	if err != nil {
		return 0, err
	}
	r := &removal{cacheDir: settings.CacheDir, locked: map[string]func(){}}
	if err := r.run(ctx, n); err != nil {
		return r.freed, printable.Error(fmt.Errorf("%s: %w", name, err))
	}
	return r.freed, nil
}

// A removal deletes files one by one, and only those that it has seen: whatever
// another process adds meanwhile stays, and so do the folders that hold it.
type removal struct {
	inventory
	cacheDir string
	root     *os.Root          // the repository's folder, which no link can lead out of
	locked   map[string]func() // how to unlock each blob
	freed    int64
}

func (r *removal) run(ctx context.Context, n name) (err error) {
	if r.inventory, err = takeInventory(r.cacheDir, n.repo); err != nil {
		return err
	}
	if target, err := os.Readlink(r.dir); err == nil {
		return fmt.Errorf("%s is a link to %s, and nothing is removed through a link", r.dir, target)
	}
	selected, err := r.selectFiles(n)
	if err != nil {
		return err
	}
	blobs := r.linkedBlobs(selected)
	locks := lockNames(blobs)
	if wholeRepository := len(selected) == len(r.files); wholeRepository {
		locks = append(lockNames(r.under("blobs")), r.knownLocks()...)
	}
	defer r.unlockAll()
	if err := r.lockAll(ctx, locks); err != nil {
		return err
	}
	if r.root, err = os.OpenRoot(r.dir); err != nil {
		return err
	}
	err = r.removeFiles(ctx, selected, blobs)
	_ = r.root.Close()   // nothing was written through it
	_ = os.Remove(r.dir) // only if it is empty
	return err
}

// linkedBlobs returns the blobs that any of the paths is, or links to.
func (v inventory) linkedBlobs(paths []string) []string {
	targets := v.contents(paths)
	return slices.DeleteFunc(v.under("blobs"), func(blob string) bool { return !v.leadsTo(blob, targets) && !slices.Contains(paths, blob) })
}

// leadsTo reports whether a path is one of the files, or a link of either kind to one.
func (v inventory) leadsTo(name string, files []fs.FileInfo) bool {
	found := v.contents([]string{name})
	return len(found) > 0 && slices.ContainsFunc(files, func(file fs.FileInfo) bool { return os.SameFile(file, found[0]) })
}

// removeFiles runs with the blobs locked, so no new link to one of them can appear. The
// links go first: if it is stopped half way, none is left that leads nowhere.
func (r *removal) removeFiles(ctx context.Context, selected, blobs []string) (err error) {
	blobContents := r.contents(blobs)
	for _, file := range selected {
		if slices.Contains(blobs, file) {
			continue
		}
		isLink := r.leadsTo(file, blobContents)
		size, err := removeFile(r.root, file)
		if err != nil {
			return err
		}
		if !isLink && strings.HasPrefix(file, "snapshots/") {
			r.freed += size
		}
	}
	if r.inventory, err = takeInventory(r.cacheDir, r.repo); err != nil {
		return err
	}
	inUse := r.linkedBlobs(r.under("snapshots"))
	for _, blob := range blobs {
		if !slices.Contains(inUse, blob) {
			if err := r.removeBlob(ctx, blob); err != nil {
				return err
			}
		}
	}
	// A download that is under way needs its folders and its revision, empty though they are.
	if r.lockAll(ctx, r.knownLocks()) != nil {
		return nil
	}
	return r.tidy()
}

func (r *removal) removeBlob(ctx context.Context, blob string) error {
	target, _ := r.root.Readlink(blob) // "" unless it is a link
	size, err := removeFile(r.root, blob)
	r.freed += size
	if payload := sharedPayload(target); err == nil && payload != "" {
		size, err = releaseShared(ctx, r.cacheDir, payload)
		r.freed += size
	}
	return err
}

// removeFile returns the size of what it removed, which is 0 for a link or for a file that has gone already.
func removeFile(root *os.Root, file string) (size int64, err error) {
	info, err := root.Lstat(file)
	if err == nil {
		err = root.Remove(file)
	}
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return 0, nil
	case err != nil || !info.Mode().IsRegular():
		return 0, err
	}
	return info.Size(), nil
}

// tidy removes all record of each commit whose snapshot is empty, and then every empty folder.
func (r *removal) tidy() error {
	for _, commit := range r.commits() {
		if len(r.under("snapshots/"+commit)) > 0 {
			continue
		}
		records := slices.Concat(r.under(".no_exist/"+commit), []string{notesFolder + "/" + commit, "trees/" + commit + ".json"})
		for _, revision := range r.revisions(commit) {
			records = append(records, "refs/"+revision)
		}
		for _, file := range records {
			if _, err := removeFile(r.root, file); err != nil {
				return err
			}
		}
	}
	for _, folder := range slices.Backward(r.folders) {
		// Python takes a repository with no snapshots folder for a damaged one.
		if folder != "snapshots" || len(r.contents(r.under("blobs"))) == 0 {
			_ = r.root.Remove(folder) // only if it is empty
		}
	}
	return nil
}

// lockNames returns the names under which blobs, whole or partial, are locked.
func lockNames(blobs []string) (names []string) {
	for _, blob := range blobs {
		if name, _, _ := strings.Cut(path.Base(blob), "."); name != "" {
			names = append(names, name)
		}
	}
	return names
}

// knownLocks returns the name of every blob of the repository that any process has locked, now or before.
func (r *removal) knownLocks() (names []string) {
	entries, _ := os.ReadDir(r.locks) // there is no folder until the first download
	for _, entry := range entries {
		if name, ok := strings.CutSuffix(entry.Name(), ".lock"); ok && entry.Type().IsRegular() {
			names = append(names, name)
		}
	}
	return names
}

// lockAll does not wait, since a download may take hours.
func (r *removal) lockAll(ctx context.Context, names []string) error {
	ctx, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	for _, name := range names {
		if r.locked[name] != nil {
			continue
		}
		switch unlock, err := lock(ctx, r.lock(name), func() { giveUp(errDownloading) }); {
		case err == nil:
			r.locked[name] = unlock
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case !errors.Is(err, errors.ErrUnsupported):
			return err
		}
	}
	return nil
}

// unlockAll leaves the lock files: another process may have one open, and be about to lock it.
func (r *removal) unlockAll() {
	for _, unlock := range r.locked {
		unlock()
	}
}
