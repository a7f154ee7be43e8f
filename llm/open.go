package llm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/weft/weft"
	"github.com/weft/weft/hub"
	"github.com/weft/weft/llm/internal/arch"
	"github.com/weft/weft/llm/internal/checkpoint"
	"github.com/weft/weft/llm/internal/engine"
)

// source is a model that has been found.
type source struct {
	fsys  fs.FS
	path  string // within fsys
	label string // as the caller wrote it, for errors
	name  string // for Info
}

// find resolves a path, or else a hub name, downloading the model if need be.
func find(ctx context.Context, name string, client *hub.Client) (source, error) {
	name = cmp.Or(name, DefaultModel)
	s, local := source{label: name}, name
	info, err := os.Stat(local)
	if errors.Is(err, fs.ErrNotExist) && !hub.IsName(name) {
		return s, s.fail(fs.ErrNotExist)
	}
	if err != nil && hub.IsName(name) { // Windows has another error for a name with a colon
		if local, err = cmp.Or(client, &hub.Client{}).Pull(ctx, name); err != nil {
			return s, err
		}
		s.name = name
		info, err = os.Stat(local)
	}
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

func (s source) fail(err error) error { return fmt.Errorf("model %s: %w", s.label, err) }

// Open loads a model. name is the path of a GGUF file or a Hugging Face folder or, if there is no
// such path, a name on the hub such as "org/repo" or "org/repo:Q4_K_M". An empty name means
// [DefaultModel]. ctx covers the download and the load, not the life of the model.
//
// The model's files must not be changed until it is closed.
func Open(ctx context.Context, name string, opt Options) (*Model, error) {
	return open(ctx, opt, func() (source, error) { return find(ctx, name, opt.Hub) })
}

// OpenFS is [Open] for a GGUF file or a folder of fsys, such as an [embed.FS]. "." is its root.
func OpenFS(ctx context.Context, fsys fs.FS, name string, opt Options) (*Model, error) {
	if fsys == nil {
		return nil, invalid("OpenFS was given a nil file system")
	}
	s := source{fsys: fsys, path: name, label: name, name: path.Base(name)}
	if name == "." {
		s.name = "model"
	}
	return open(ctx, opt, func() (source, error) { return s, nil })
}

func open(ctx context.Context, opt Options, locate func() (source, error)) (*Model, error) {
	if err := opt.check(); err != nil {
		return nil, err
	}
	started := time.Now()
	// The device comes first, so that a missing GPU is not reported after a long download.
	device, err := weft.Open(weft.Options{Backend: opt.Backend, GPU: opt.GPU, Threads: opt.Threads})
	if err != nil {
		return nil, err
	}
	m := &Model{device: device, log: cmp.Or(opt.Logger, slog.New(slog.DiscardHandler))}
	s, err := locate()
	if err == nil {
		if err = m.load(ctx, s, opt); err != nil {
			err = s.fail(err)
		}
	}
	if err != nil {
		_ = m.Close() // the first error is the cause
		return nil, err
	}
	if m.deviceInfo.Fallback != "" {
		m.log.Info("using the CPU", "reason", m.deviceInfo.Fallback)
	}
	m.log.Info("model loaded", "model", m.info.Name, "backend", m.deviceInfo.Backend, "device", m.deviceInfo.Name,
		"context", m.info.Context, "cache_pages", m.limits.Pages, "took", time.Since(started))
	return m, nil
}

func (m *Model) load(ctx context.Context, s source, opt Options) (err error) {
	if m.deviceInfo, err = m.device.Info(); err != nil {
		return err
	}
	if m.files, err = checkpoint.Open(s.fsys, s.path); err != nil {
		return err
	}
	var network arch.Network
	build := func(l *checkpoint.Loader) { network = arch.Load(l) }
	usage, err := m.files.Survey(ctx, build)
	if err != nil {
		return err
	}
	c := m.files.Config
	pageBytes := int64(c.Layers) * m.device.PageBytes(c.KVHeads, c.HeadDim)
	if m.limits, err = chooseLimits(c, opt, m.deviceInfo, usage.Bytes, pageBytes); err != nil {
		return err
	}

	var reading sync.WaitGroup
	var textErr error
	reading.Go(func() { m.text, textErr = readText(m.files, opt) })
	err = m.files.Load(ctx, m.device, m.deviceInfo.Backend == "cuda", usage, build)
	reading.Wait()
	if err := cmp.Or(err, textErr); err != nil {
		return err
	}

	m.info = describe(s, m.files, usage, m.text)
	m.info.Context, m.cacheLimited = m.limits.Context, m.limits.Context < cmp.Or(opt.Context, c.Context)
	if opt.Context > c.Context {
		m.log.Warn("the context is longer than the model was trained for", "context", opt.Context, "trained", c.Context)
	}
	m.stopIDs = c.EOS
	if m.text.tokenizer != nil {
		m.stopIDs = slices.Concat(c.EOS, m.text.tokenizer.StopIDs())
	}
	m.engine, err = engine.New(m.device, network, c, m.limits, m.log)
	return err
}

// Inspect finds a model as [Open] does, checks all its tensors' names, shapes and types, and
// describes it without loading it. Of opt it uses Hub, ChatTemplate and NoTokenizer.
func Inspect(ctx context.Context, name string, opt Options) (Info, error) {
	s, err := find(ctx, name, opt.Hub)
	if err != nil {
		return Info{}, err
	}
	files, err := checkpoint.Open(s.fsys, s.path)
	if err != nil {
		return Info{}, s.fail(err)
	}
	defer func() { _ = files.Close() }() // they were only read
	usage, err := files.Survey(ctx, func(l *checkpoint.Loader) { arch.Load(l) })
	if err != nil {
		return Info{}, s.fail(err)
	}
	t, err := readText(files, opt)
	if err != nil {
		return Info{}, s.fail(err)
	}
	return describe(s, files, usage, t), nil
}

func describe(s source, files *checkpoint.Checkpoint, usage *checkpoint.Usage, t text) Info {
	c, format := files.Config, "safetensors"
	if files.GGUF != nil {
		format = "gguf"
	}
	return Info{
		Name: s.name, Format: format, Architecture: c.Architecture,
		Layers: c.Layers, Hidden: c.Hidden, FeedForward: c.FeedForward,
		Heads: c.Heads, KVHeads: c.KVHeads, HeadDim: c.HeadDim, Vocabulary: c.Vocab, Context: c.Context,
		Parameters: usage.Parameters, WeightTypes: usage.Types(), WeightBytes: usage.Bytes, StepBytes: usage.Bytes - usage.LookupBytes,
		CacheBytesPerToken: 2 * 2 * int64(c.Layers) * int64(c.KVHeads) * int64(c.HeadDim),
		HasTokenizer:       t.tokenizer != nil, HasChatTemplate: t.hasTemplate(),
	}
}
