package hub

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

// Python may keep a large file once for all repositories, and make each one's blob a link to it:
//
//	blobs/AB/HASH         the payload
//	blobs/AB/HASH.refs    the blobs that have linked to it, one a line, starting from the cache's folder
//	blobs/AB/HASH.lock    held while either changes
var sharedLink = regexp.MustCompile(`^\.\./\.\./(blobs/[0-9a-f]{2}/[0-9a-f]{64})$`)

// sharedPayload returns the path in the cache of the payload that a blob's link leads to, or "" if it leads elsewhere.
func sharedPayload(target string) string {
	if m := sharedLink.FindStringSubmatch(filepath.ToSlash(target)); m != nil {
		return m[1]
	}
	return ""
}

// releaseShared removes a payload if no blob links to it any more. Without its list of blobs that is not known, so it stays.
func releaseShared(ctx context.Context, cacheDir, payload string) (freed int64, err error) {
	root, err := os.OpenRoot(cacheDir)
	if err != nil {
		return 0, err
	}
	defer func() { _ = root.Close() }() // nothing was written through it
	if _, err := root.Stat(payload + ".refs"); err != nil {
		return 0, nil
	}
	unlock, err := lock(ctx, filepath.Join(cacheDir, payload+".lock"), func() {})
	if err == nil {
		defer unlock()
	} else if !errors.Is(err, errors.ErrUnsupported) {
		return 0, err
	}
	blobs, err := root.ReadFile(payload + ".refs")
	if errors.Is(err, fs.ErrNotExist) {
		return 0, nil // another process has just removed it
	}
	if err != nil {
		return 0, err
	}
	for blob := range strings.FieldsSeq(string(blobs)) {
		if _, err := root.Lstat(blob); !errors.Is(err, fs.ErrNotExist) {
			return 0, nil
		}
	}
	if freed, err = removeFile(root, payload); err == nil {
		_, err = removeFile(root, payload+".refs")
	}
	return freed, err
}
