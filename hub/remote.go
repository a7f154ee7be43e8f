package hub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strconv"
	"strings"
)

// A remote is the state of one call's work on a repository. The first response
// that names a commit pins it: all later files come from that commit, even if
// the branch moves meanwhile.
type remote struct {
	Client
	name     name
	cache    cache
	snapshot snapshot // empty until pinned
	missing  []string // files that the server lacks
	optional bool     // the cached files are enough to run the model, so a failed request is not retried
}

// A fileInfo is what the server says of a file before it is downloaded.
type fileInfo struct {
	name, url    string
	commit, etag string
	size         int64 // -1 if unknown
}

// etagPattern allows only what is safe as a file name, since a blob is named by its ETag.
var etagPattern = regexp.MustCompile(`^\w[\w-]{0,127}$`)

// absorb fills in what is still unknown from one response of a redirect chain.
// The earliest wins: a CDN's ETag is not the file's hash.
func (f *fileInfo) absorb(h http.Header, etagKey, sizeKey string) {
	f.commit = cmp.Or(f.commit, h.Get("X-Repo-Commit"))
	f.etag = cmp.Or(f.etag, strings.Trim(strings.TrimPrefix(h.Get(etagKey), "W/"), `"`))
	if size, err := strconv.ParseInt(h.Get(sizeKey), 10, 64); err == nil && f.size < 0 {
		f.size = size
	}
}

func (f *fileInfo) complete() bool { return f.commit != "" && f.etag != "" && f.size >= 0 }

func (r *remote) head(ctx context.Context, revision, file string) (fileInfo, error) {
	info := fileInfo{name: file, url: r.fileURL(revision, file), size: -1}
	resp, err := r.send(ctx, request{method: http.MethodHead, url: info.url, redirected: func(h http.Header) bool {
		info.absorb(h, "X-Linked-Etag", "X-Linked-Size")
		return !info.complete()
	}})
	if err != nil {
		return info, err
	}
	_ = resp.Body.Close()
	info.absorb(resp.Header, "X-Linked-Etag", "X-Linked-Size")
	if resp.StatusCode >= 400 {
		return info, r.statusError(resp)
	}
	info.absorb(resp.Header, "Etag", "Content-Length")
	if !commitPattern.MatchString(info.commit) || !etagPattern.MatchString(info.etag) || info.size < 0 {
		return info, fmt.Errorf("%s does not answer as a Hugging Face hub does (no valid X-Repo-Commit, ETag and size): check HF_ENDPOINT and any proxy",
			resp.Request.URL.Host)
	}
	return info, nil
}

// stat asks the server about a file. It asks by the revision's name, since some
// mirrors do not serve commits, and by the pinned commit only if the revision has moved.
func (r *remote) stat(ctx context.Context, file string) (info fileInfo, err error) {
	err = r.retry(ctx, func() error {
		info, err = r.head(ctx, r.name.revision, file)
		if pinned := r.snapshot.commit; pinned != "" && info.commit != "" && info.commit != pinned {
			info, err = r.head(ctx, pinned, file)
		}
		return err
	})
	if r.snapshot.commit == "" && commitPattern.MatchString(info.commit) {
		r.snapshot = snapshot{r.cache.dir, info.commit}
	}
	return info, err
}

// require puts files into the snapshot. It is an error if the repository lacks one.
func (r *remote) require(ctx context.Context, files ...string) error {
	for _, file := range files {
		if r.snapshot.has(file) && !r.Refresh {
			continue
		}
		info, err := r.stat(ctx, file)
		if err == nil {
			err = r.store(ctx, info)
		}
		if errors.Is(err, ErrOffline) || errors.Is(err, ErrDenied) || errors.Is(err, ErrNotFound) && !errors.Is(err, errNoFile) {
			return err // the error is about the whole model, so it names no file
		}
		if err != nil {
			return fmt.Errorf("%s: %w", file, err)
		}
	}
	return nil
}

// fetch is require for a file that the repository may lack.
func (r *remote) fetch(ctx context.Context, file string) (found bool, err error) {
	if r.snapshot.lacks(file) && !r.Refresh {
		return false, nil
	}
	if err = r.require(ctx, file); errors.Is(err, errNoFile) {
		r.missing = append(r.missing, file)
		return false, nil
	}
	return err == nil, err
}

// publish points the revision at the snapshot. It comes last, so that a failed
// update leaves the earlier commit in use.
func (r *remote) publish() error {
	for _, file := range r.missing {
		// A failure is harmless: the cache may be read-only, and without the marker
		// the next run merely asks for the file again.
		_ = r.snapshot.markMissing(file)
	}
	return r.cache.setRef(r.name.revision, r.snapshot.commit)
}
