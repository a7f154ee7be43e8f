// Package hub downloads models from the Hugging Face Hub into the cache that
// Python's huggingface_hub uses, so that each finds what the other fetched.
//
// A model's name has one of these forms:
//
//	org/repo                the safetensors model, or a GGUF repository's default file
//	org/repo@revision       the same at a branch, tag or commit
//	org/repo:Q8_0           the GGUF file of that quantisation
//	org/repo:file.gguf      that GGUF file
//	org/repo@revision:Q8_0
//
// It may follow "hf.co/", or be the address of a repository or a file on huggingface.co.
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
	// The default is $HF_TOKEN, then the file that `hf auth login` writes, or
	// none if HF_HUB_DISABLE_IMPLICIT_TOKEN=1.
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
	// Waiting, if set, is called on the caller's goroutine before a wait that the
	// server imposes, as by a rate limit. The reason is a phrase to show.
	Waiting func(wait time.Duration, reason string)

	backOff    time.Duration // the first wait before a retry; tests shorten it
	stall      time.Duration // how long a server may stay silent
	headStall  time.Duration // the same, when it is asked about a file
	noSymlinks bool
	noLogin    bool // the environment's token is not to be sent
}

// Progress is the state of one file's download.
type Progress struct {
	File  string // its name in the repository
	Done  int64  // bytes on disk, counting those of an earlier attempt
	Total int64
}

// Pull makes sure that the named model is in the cache and returns its path: a
// folder with config.json, the tokenizer, the safetensors weights and any files
// of sentence-transformers, or a GGUF file (the first part of a split one, with
// the others beside it).
func (c *Client) Pull(ctx context.Context, name string) (string, error) {
	p, err := c.Preview(ctx, name)
	if err != nil {
		return "", err
	}
	return p.Pull(ctx)
}

// File makes sure that one file of a repository, named "org/repo" or
// "org/repo@revision", is in the cache and returns its path.
func (c *Client) File(ctx context.Context, repo, file string) (string, error) {
	r, err := c.remote(repo)
	if err != nil {
		return "", err
	}
	if r.name.tag != "" {
		return "", r.fail(errors.New("a repository's name takes no :tag when the file is given"))
	}
	if !sniff.IsLocalName(file) {
		return "", r.fail(fmt.Errorf("%q is not a path inside the repository", file))
	}
	if cached := r.cache.lookup(r.name.revision); cached.has(file) && !r.Refresh {
		return cached.path(file), nil
	}
	if err = r.require(ctx, file); err == nil {
		err = r.publish()
	}
	if err != nil {
		return "", r.fail(err)
	}
	return r.snapshot.path(file), nil
}
