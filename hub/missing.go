package hub

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
)

// A marker in the cache says for good that a commit lacks a file, so it is written only on the hub's own word. A bare
// 404 is not that: a proxy or a mirror that is out of step answers so for a file that exists.
var (
	// errNoFile means that the server did not have the file that was asked for.
	errNoFile = fmt.Errorf("%w in the repository", ErrNotFound)
	// errBare404 is errNoFile with none of the hub's headers.
	errBare404 = fmt.Errorf("%w", errNoFile)
)

// markerText tells our markers from the empty ones of other programs, some of which believe a bare 404.
const markerText = "confirmed by the hub\n"

func (s snapshot) marker(file string) string {
	return filepath.Join(s.dir, ".no_exist", s.commit, file)
}

// marked reports whether any program has recorded that the commit lacks the file.
func (s snapshot) marked(file string) bool { return s.commit != "" && isFile(s.marker(file)) }

// lacks reports whether the hub is known to have said so.
func (s snapshot) lacks(file string) bool {
	info, err := os.Stat(s.marker(file))
	return s.commit != "" && err == nil && info.Size() == int64(len(markerText))
}

// settled reports whether the cache knows, without asking the server, if the commit has the file.
func (s snapshot) settled(file string) bool { return s.has(file) || s.lacks(file) }

// exists reports whether the repository has a file that it may lack.
func (r *remote) exists(ctx context.Context, file string) (bool, error) {
	if r.snapshot.settled(file) && !r.Refresh {
		return r.snapshot.has(file), nil
	}
	_, askedBefore := r.answers[file]
	_, err := r.stat(ctx, file)
	if errors.Is(err, errBare404) && !askedBefore && r.mayExist(ctx, file) {
		delete(r.answers, file)
		_, err = r.stat(ctx, file)
	}
	if errors.Is(err, errNoFile) {
		return false, nil
	}
	return err == nil, aboutFile(file, err)
}

// mayExist says whether a file that got a bare 404 is worth a second request.
func (r *remote) mayExist(ctx context.Context, file string) bool {
	if files := r.listIfCheap(ctx).files; len(files) > 0 {
		return slices.Contains(files, file)
	}
	return r.snapshot.commit != "" // the server has the repository, at least
}

// markMissing records which of the files that were asked for the commit lacks.
func (r *remote) markMissing() {
	for _, file := range slices.Concat(modelFiles, r.snapshot.allSBERTFiles()) {
		err := r.answers[file].err
		unlisted := r.listing != nil && r.listing.commit == r.snapshot.commit && len(r.listing.files) > 0 &&
			!slices.Contains(r.listing.files, file)
		if errors.Is(err, errNoFile) && (unlisted || !errors.Is(err, errBare404)) && !r.snapshot.settled(file) {
			// A failure is harmless: the cache may be read-only, and without the marker
			// the next run merely asks for the file again.
			_ = r.cache.write(r.snapshot.marker(file), markerText)
		}
	}
}
