// Package hub downloads models from the Hugging Face Hub into the cache that
// Python's huggingface_hub uses, so that each finds what the other fetched.
//
// A model's name has one of these forms:
//
//	org/repo                the safetensors model, or a GGUF repository's Q4_K_M file
//	org/repo@revision       the same at a branch, tag or commit
//	org/repo:Q8_0           the GGUF file of that quantisation
//	org/repo:file.gguf      that GGUF file
//	org/repo@revision:Q8_0
//
// A download resumes where an earlier one stopped, retries with back-off, is
// checked against the size and hash that the server gave, and enters the cache
// only when it is whole. Any number of processes may share a cache. A mirror
// needs to serve only the resolve/ URLs, with their ETag and X-Repo-Commit headers.
package hub

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/weft/weft/internal/sniff"
)

// Errors that a download's error may wrap.
var (
	// ErrNotFound means that there is no such model, revision or file. The Hub
	// answers so for a private model too.
	ErrNotFound = errors.New("not found")
	// ErrDenied means that the model is gated, or that the token was refused.
	ErrDenied = errors.New("access denied")
	// ErrOffline means that the cache lacks something and the network may not be used.
	ErrOffline = errors.New("not in the cache, and offline mode (HF_HUB_OFFLINE) is on")
)

// A Client downloads models. The zero value takes its settings from the
// environment, as huggingface_hub does. Its methods may be called concurrently.
type Client struct {
	// Endpoint is the server. The default is $HF_ENDPOINT, then https://huggingface.co.
	Endpoint string
	// Token is sent to Endpoint, and never to another host or port on a redirect.
	// The default is $HF_TOKEN, then the file that `hf auth login` writes.
	Token string
	// CacheDir is the cache. The default is $HF_HUB_CACHE, then $HF_HOME/hub,
	// then huggingface/hub under $XDG_CACHE_HOME or ~/.cache.
	CacheDir string
	// Offline forbids the network, as does HF_HUB_OFFLINE=1.
	Offline bool
	// Refresh asks the server for the revision's latest commit and checks cached
	// files against their hashes, replacing any that are damaged. Without it, a
	// cached model is used with no network request.
	Refresh bool
	// HTTPClient makes the requests. The default is [http.DefaultClient].
	HTTPClient *http.Client
	// Progress, if set, is called on the caller's goroutine at the start and the
	// end of each file's download, and about ten times a second in between.
	Progress func(Progress)

	backOff time.Duration // the first wait before a retry; tests shorten it
	stall   time.Duration // how long a server may stay silent
}

// Progress is the state of one file's download.
type Progress struct {
	File  string // its name in the repository
	Done  int64  // bytes on disk, counting those of an earlier attempt
	Total int64
}

// Pull makes sure that the named model is in the cache and returns its path: a
// folder with config.json, the tokenizer and the safetensors weights, or a GGUF
// file (the first part of a split one, with the others beside it).
func (c *Client) Pull(ctx context.Context, name string) (string, error) {
	return c.with(name, func(r *remote) (string, error) { return r.pull(ctx) })
}

// File makes sure that one file of a repository, named "org/repo" or
// "org/repo@revision", is in the cache and returns its path.
func (c *Client) File(ctx context.Context, repo, file string) (string, error) {
	return c.with(repo, func(r *remote) (string, error) {
		if r.name.tag != "" {
			return "", errors.New("a repository's name takes no :tag when the file is given")
		}
		if !sniff.IsLocalName(file) {
			return "", fmt.Errorf("%q is not a path inside the repository", file)
		}
		if cached := r.cache.lookup(r.name.revision); cached.has(file) && !r.Refresh {
			return cached.path(file), nil
		}
		if err := r.require(ctx, file); err != nil {
			return "", err
		}
		return r.snapshot.path(file), r.publish()
	})
}

func (c *Client) with(text string, do func(*remote) (string, error)) (string, error) {
	name, err := parseName(text)
	if err != nil {
		return "", err
	}
	settings, err := c.withDefaults()
	if err != nil {
		return "", err
	}
	path, err := do(&remote{Client: settings, name: name, cache: newCache(settings.CacheDir, name.repo)})
	if err != nil {
		return "", fmt.Errorf("%s: %w", text, err)
	}
	return path, nil
}
