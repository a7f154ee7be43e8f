package hub

import (
	"context"
	"io/fs"
	"os"
	"slices"
	"sync"
	"testing/fstest"

	"github.com/weft/weft/internal/printable"
	"github.com/weft/weft/internal/sniff"
)

// A view is the file system of a Preview. It fetches a file when that is first opened, so a
// reader that gives up after config.json has cost no more than that.
type view struct {
	ctx     context.Context
	remote  *remote
	weights string // as findWeights gives it, or "" for a view of the small files alone

	// skeleton answers for folders, which list only the files known to exist, and for what is not there.
	skeleton        fstest.MapFS
	fetchCompanions func() error

	mu       sync.Mutex // guards remote too
	outlines map[string]*outline
}

func newView(ctx context.Context, r *remote, weights string, fetchCompanions func(context.Context) error) *view {
	v := &view{ctx: ctx, remote: r, weights: weights, skeleton: fstest.MapFS{}, outlines: map[string]*outline{}}
	v.fetchCompanions = sync.OnceValue(func() error { return fetchCompanions(ctx) })
	if weights != "" {
		v.skeleton[weights] = &fstest.MapFile{}
	}
	if r.snapshot.has(configFile) {
		v.skeleton[configFile] = &fstest.MapFile{}
	}
	return v
}

func (v *view) Open(name string) (fs.File, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	f, err := v.openFile(name)
	if err != nil {
		return nil, &fs.PathError{Op: "fetch", Path: name, Err: printable.Error(err)}
	}
	if f == nil {
		return v.skeleton.Open(name)
	}
	return f, nil
}

// openFile returns nil if name is not one of the model's files.
func (v *view) openFile(name string) (fs.File, error) {
	sbertSettings, denseWeights := v.remote.snapshot.sbertFiles()
	switch isFolder := !sniff.IsGGUFName(v.weights); {
	case isFolder && (slices.Contains(companionFiles, name) || slices.Contains(olderTokenizerFiles, name)):
		if err := v.fetchCompanions(); err != nil {
			return nil, err
		}
	case name == configFile:
	case name == "." || v.weights == "":
		return nil, nil
	case isFolder && (name == modelOptFile || slices.Contains(sbertSettings, name)):
		if err := v.remote.fetch(v.ctx, name); err != nil {
			return nil, err
		}
	case slices.Contains(denseWeights, name):
		if found, err := v.remote.exists(v.ctx, name); !found {
			return nil, err
		}
		return v.openOrOutline(name)
	default:
		return v.openWeights(name)
	}
	if !v.remote.snapshot.has(name) {
		return nil, nil
	}
	return os.Open(v.remote.snapshot.path(name))
}

// openWeights is openFile for the weights and their index.
func (v *view) openWeights(name string) (fs.File, error) {
	parts, err := v.remote.partsOf(v.ctx, v.weights)
	if err != nil || name != v.weights && !slices.Contains(parts, name) {
		return nil, err
	}
	return v.openOrOutline(name)
}

// openOrOutline opens a file of weights if it is cached, and else its outline.
func (v *view) openOrOutline(name string) (_ fs.File, err error) {
	r := v.remote
	if r.snapshot.has(name) {
		return os.Open(r.snapshot.path(name))
	}
	if v.outlines[name] == nil {
		if v.outlines[name], err = r.outline(v.ctx, name); err != nil {
			return nil, err
		}
	}
	return v.outlines[name].Open(name)
}
