package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/weft/weft/llm"
	"github.com/weft/weft/openai"
)

// A servedModel is one -m of weft serve.
type servedModel struct {
	name   string // empty unless the flag gave one
	source string
	info   llm.Info   // once it is inspected
	model  *llm.Model // once it is open
}

// modelList is the flag -m of weft serve. Each NAME=MODEL adds a model. A plain MODEL replaces the plain one before it,
// as a repeated flag does.
type modelList struct {
	models   []*servedModel
	replaced []string
}

// servedName leaves out what would make a path or an address of a name: a leading dot or slash, a backslash and "?".
var servedName = regexp.MustCompile(`^[\pL\pN_][\pL\pN_.:/@+-]*$`)

func (l *modelList) String() string { return "" }

func (l *modelList) Set(value string) error {
	name, source, named := strings.Cut(value, "=")
	if _, err := os.Stat(value); err == nil || !named || !servedName.MatchString(name) {
		name, source = "", value
	} else if source == "" {
		return errors.New("no model follows the name")
	}
	if i := slices.IndexFunc(l.models, func(m *servedModel) bool { return m.name == name }); i >= 0 {
		if name != "" {
			return fmt.Errorf("two models are named %s", name)
		}
		l.replaced = append(l.replaced, l.models[i].source)
		l.models = slices.Delete(l.models, i, i+1)
	}
	l.models = append(l.models, &servedModel{name: name, source: source})
	return nil
}

func (l *modelList) hasNames() bool {
	return slices.ContainsFunc(l.models, func(m *servedModel) bool { return m.name != "" })
}

// fail says which of the flags an error is about.
func (m *servedModel) fail(err error) error {
	if m.name == "" || errors.As(err, new(usageError)) {
		return err
	}
	return fmt.Errorf("-m %s=%s: %w", m.name, m.source, err)
}

func (m *servedModel) generates() bool { return m.info.Task == llm.TaskGenerate }

func (m *servedModel) lacksPooling() bool {
	return m.info.Task == llm.TaskEmbed && m.info.Pooling == ""
}

// open loads the models. The caller closes the list, even after an error.
func (l *modelList) open(ctx context.Context, c *console, flags *modelFlags) error {
	if len(l.models) == 0 {
		l.models = []*servedModel{{source: llm.DefaultModel}}
	}
	if len(l.models) > 1 {
		if err := l.plan(ctx, c, flags); err != nil {
			return err
		}
	}
	for _, m := range l.models {
		var err error
		if m.model, err = l.flagsFor(m, *flags).open(ctx, c); err != nil {
			return m.fail(err)
		}
		if !m.model.Info().HasTokenizer {
			return m.fail(errors.New("the model has no tokenizer, so it cannot serve text"))
		}
	}
	return nil
}

// plan inspects several models before any is downloaded, checks the flags against them, and puts them in the order of
// loading. Those that generate come last, the largest first, since each sizes its cache from the memory that is left.
func (l *modelList) plan(ctx context.Context, c *console, flags *modelFlags) (err error) {
	if err := flags.check(); err != nil {
		return err
	}
	var encoders, generators []*servedModel
	for _, m := range l.models {
		if m.info, err = llm.Inspect(ctx, m.source, llm.Options{NoTokenizer: true, Hub: c.hub()}); err != nil {
			return m.fail(err)
		}
		if m.name == "" && slices.ContainsFunc(l.models, func(other *servedModel) bool { return other.name == m.info.Name }) {
			return usagef("two models are named %s", m.info.Name)
		}
		if m.generates() {
			generators = append(generators, m)
		} else {
			encoders = append(encoders, m)
		}
	}
	switch {
	case flags.options.MemoryShare > 0 && len(generators) > 1:
		return usagef("-memory-share cannot be divided among %d models that generate: give each a cache of -cache-mb", len(generators))
	case flags.group.isSet() && len(generators) != 1:
		return usagef("among several models, -gpus and -ranks divide the one that generates, and there are %d", len(generators))
	case flags.template != "" && len(generators) != 1:
		return usagef("-template is for one model that generates, and there are %d", len(generators))
	case flags.options.Pooling != "" && !slices.ContainsFunc(encoders, (*servedModel).lacksPooling):
		return usagef("among several models, -pooling is for an encoder whose files name none, and there is no such model")
	}
	slices.SortStableFunc(generators, func(a, b *servedModel) int { return cmp.Compare(b.info.WeightBytes, a.info.WeightBytes) })
	l.models = slices.Concat(encoders, generators)
	return nil
}

// flagsFor returns the flags that apply to a model. A lone model takes them all.
func (l *modelList) flagsFor(m *servedModel, flags modelFlags) *modelFlags {
	flags.name = m.source
	if len(l.models) == 1 {
		return &flags
	}
	o := &flags.options
	if !m.lacksPooling() {
		o.Pooling = ""
	}
	if !m.generates() {
		flags.template, flags.cacheMB = "", 0
		o.Context, o.MemoryShare, o.FP8Cache, o.MaxBatch = 0, 0, false, 0
		if len(flags.group.GPUs) > 0 { // it runs whole, beside the leader
			o.GPU = flags.group.GPUs[0]
		}
		flags.group = groupFlags{}
	}
	if o.MemoryShare > 0 {
		const least = 1e-9 // 0 would mean no share; this has Open say how much the model needs
		o.MemoryShare = max(o.MemoryShare-l.shareTaken(), least)
	}
	return &flags
}

// shareTaken returns the fraction of the device's memory that the open models have.
func (l *modelList) shareTaken() (share float64) {
	for _, m := range l.models {
		if m.model != nil && m.model.Device().TotalMemory > 0 {
			share += float64(m.model.Stats().DeviceBytes) / float64(m.model.Device().TotalMemory)
		}
	}
	return share
}

func (l *modelList) handler(options openai.Options) (*openai.Handler, error) {
	if !l.hasNames() {
		return openai.NewHandler(l.models[0].model, options), nil
	}
	byName := map[string]llm.Service{}
	for _, m := range l.models {
		byName[cmp.Or(m.name, m.model.Info().Name)] = m.model
	}
	return openai.NewMultiHandler(byName, options)
}

// running returns how many requests the models have in their batches.
func (l *modelList) running() (n int) {
	for _, m := range l.models {
		n += m.model.Stats().Running
	}
	return n
}

func (l *modelList) close() (err error) {
	for _, m := range l.models {
		if m.model != nil {
			err = errors.Join(err, m.model.Close())
		}
	}
	return err
}
