package hub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"regexp"
	"strconv"
	"strings"

	"github.com/weft/weft/internal/printable"
)

// A remote is the state of one call's work on a repository. The first response
// that names a commit pins it: all later files come from that commit, even if
// the branch moves meanwhile.
type remote struct {
	Client
	label    string // the name as the caller wrote it
	name     name
	cache    cache
	snapshot snapshot // empty until pinned
	optional bool     // the cached files are enough to run the model, so a failed request is not retried

	answers      map[string]answer // by file, so that none is asked about twice
	required     map[string]bool   // the files that have been put into the snapshot, or found there
	listing      *listing          // nil until the server has given one or refused for good
	triedListing bool
}

// An answer is the outcome of stat: a file's description, or errNoFile.
type answer struct {
	info fileInfo
	err  error
}

func (c *Client) remote(text string) (*remote, error) {
	settings, err := c.withDefaults()
	if err != nil {
		return nil, err
	}
	name, err := parseName(settings.onHub(text))
	if err != nil {
		return nil, err
	}
	return &remote{
		Client: settings, label: text, name: name, cache: newCache(settings.CacheDir, name.repo),
		answers: map[string]answer{}, required: map[string]bool{},
	}, nil
}

// fail prepares an error, or nil, for the caller. A server's words may be anywhere in it.
func (r *remote) fail(err error) error {
	if err == nil {
		return nil
	}
	return printable.Error(fmt.Errorf("%s: %w", r.label, err))
}

// A fileInfo is what the server says of a file before it is downloaded.
type fileInfo struct {
	name, url    string
	commit, etag string
	size         int64 // -1 if unknown
}

var etagPattern = regexp.MustCompile(`^\w[!-~]{0,255}$`)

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
	if known, ok := r.answers[file]; ok {
		return known.info, known.err
	}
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
	if err == nil || errors.Is(err, errNoFile) {
		r.answers[file] = answer{info, err}
	}
	return info, err
}

// require puts files into the snapshot. It is an error if the repository lacks one.
func (r *remote) require(ctx context.Context, files ...string) error {
	for _, file := range files {
		if checked := !r.Refresh || r.required[file]; !checked || !r.snapshot.has(file) {
			info, err := r.stat(ctx, file)
			if err == nil {
				err = r.store(ctx, info)
			}
			if err != nil {
				return aboutFile(file, err)
			}
		}
		r.required[file] = true
		if r.snapshot.marked(file) {
			_ = os.Remove(r.snapshot.marker(file)) // it is wrong, and Python would believe it
		}
	}
	return nil
}

// aboutFile names the file in an error, unless that is nil or about the whole model.
func aboutFile(file string, err error) error {
	if err == nil || errors.Is(err, ErrOffline) || errors.Is(err, ErrDenied) || errors.Is(err, ErrNotFound) && !errors.Is(err, errNoFile) {
		return err
	}
	return fmt.Errorf("%s: %w", file, err)
}

// fetch is require for a file that the repository may lack.
func (r *remote) fetch(ctx context.Context, file string) error {
	if found, err := r.exists(ctx, file); !found {
		return err
	}
	return r.require(ctx, file)
}

// publish points the revision at the snapshot. It comes last, so that a failed
// update leaves the earlier commit in use.
func (r *remote) publish() error {
	r.markMissing()
	return r.cache.setRef(r.name.revision, r.snapshot.commit)
}
