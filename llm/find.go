package llm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/weft/weft/hub"
	"github.com/weft/weft/internal/printable"
	"github.com/weft/weft/llm/internal/checkpoint"
)

// source is a model that has been found.
type source struct {
	fsys  fs.FS
	path  string // within fsys
	label string // as the caller wrote it, for errors
	name  string // for Info

	preview *hub.Preview // nil unless the model is on the hub
}

// fail names the model in an error, which may quote its files.
func (s source) fail(err error) error {
	return printable.Error(fmt.Errorf("model %s: %w", s.label, err))
}

// find resolves a path, or else a hub name. It downloads no weights, so the source may be good only for inspection.
func find(ctx context.Context, name string, opt Options) (source, error) {
	s, onHub, err := findOnDisk(name)
	if !onHub {
		return s, err
	}
	client := hubClient(opt)
	s.preview, err = client.Preview(ctx, s.label)
	switch {
	case errors.Is(err, hub.ErrNotFound):
		return s, cmp.Or(s.refuseAdapter(ctx, client), err)
	case err != nil:
		return s, err
	}
	s.fsys, s.path = s.preview.FS, s.preview.Path
	return s, nil
}

// refuseAdapter returns the error for a repository that has an adapter in place of a model, or nil.
func (s source) refuseAdapter(ctx context.Context, client *hub.Client) error {
	if file, err := client.File(ctx, s.label, checkpoint.AdapterFile); err == nil {
		if refusal := checkpoint.RefuseAdapter(os.DirFS(filepath.Dir(file))); refusal != nil {
			return s.fail(refusal)
		}
	}
	return nil
}

// findTokenizer is find for a caller that reads only the tokenizer.
func findTokenizer(ctx context.Context, name string, opt Options) (source, error) {
	s, onHub, err := findOnDisk(name)
	if onHub {
		s.fsys, s.path, err = hubClient(opt).PreviewTokenizer(ctx, s.label)
	}
	return s, err
}

// download is find for a caller that runs the model. Before it fetches the weights, it refuses a model that would not load,
// or that check refuses.
func download(ctx context.Context, name string, opt Options, check func(Info) error) (source, error) {
	s, err := find(ctx, name, opt)
	if err != nil || s.preview == nil {
		return s, err
	}
	if !s.preview.Cached {
		// A file that could not be previewed says nothing of the model, and may yet download.
		info, err := s.inspect(ctx, opt)
		if err != nil && !errors.As(err, new(*fs.PathError)) {
			return s, err
		}
		if err := check(info); err != nil {
			return s, s.fail(err)
		}
	}
	local, err := s.preview.Pull(ctx)
	if err != nil {
		return s, err
	}
	return s.at(local)
}

// findOnDisk returns the model at a path. If there is none and the name is for the hub, the source has no files yet.
func findOnDisk(name string) (s source, onHub bool, err error) {
	name = cmp.Or(name, DefaultModel)
	s = source{label: name}
	_, err = os.Stat(name)
	switch {
	case err == nil:
		s, err = s.at(name)
		return s, false, err
	case hub.IsName(name), strings.Contains(name, "://"): // the hub says what is wrong with an address
		s.name = name
		return s, true, nil
	case !errors.Is(err, fs.ErrNotExist) && !ollamaName.MatchString(name): // Windows has another error for a colon
		return s, false, err
	case plainlyAPath.MatchString(name):
		return s, false, s.fail(fs.ErrNotExist)
	}
	return s, false, s.fail(unknownName{})
}

var (
	ollamaName   = regexp.MustCompile(`^[\w./-]{2,}:[\w.-]+$`)
	plainlyAPath = regexp.MustCompile(`(?i)^[./~]|\\|^[a-z]:/|^[^:]*\.(gguf|safetensors|bin|json)$`)
)

// unknownName is fs.ErrNotExist for what may have been meant as a name, such as one of ollama's.
type unknownName struct{}

func (unknownName) Unwrap() error { return fs.ErrNotExist }

func (unknownName) Error() string {
	return "no file or folder has this name, and a model on huggingface.co is named org/repo or org/repo:Q4_K_M, as in " + DefaultModel
}

// at points s to a file or a folder on disk.
func (s source) at(local string) (source, error) {
	info, err := os.Stat(local)
	if err != nil {
		return s, err
	}
	if local, err = filepath.Abs(local); err != nil {
		return s, err
	}
	s.name = cmp.Or(s.name, filepath.Base(local))
	if s.fsys, s.path = os.DirFS(local), "."; !info.IsDir() {
		s.fsys, s.path = os.DirFS(filepath.Dir(local)), filepath.Base(local)
	}
	return s, nil
}

// hubClient returns opt.Hub, with its waits logged unless it reports them itself.
func hubClient(opt Options) *hub.Client {
	client := *cmp.Or(opt.Hub, &hub.Client{})
	if client.Waiting == nil && opt.Logger != nil {
		client.Waiting = func(wait time.Duration, reason string) {
			opt.Logger.Warn("waiting for the hub", "wait", wait, "reason", reason)
		}
	}
	return &client
}
