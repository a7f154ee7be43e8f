package nn

import (
	"slices"

	"github.com/weft/weft/llm/internal/checkpoint"
	"github.com/weft/weft/llm/internal/config"
	"github.com/weft/weft/llm/internal/state"
)

// Builder makes blocks from a checkpoint, and notes what they need. Errors stay with the loader.
type Builder struct {
	*checkpoint.Loader
	Config *config.Decoder

	// These apply to the norms that are made from here on.
	Eps        float32 // that of Config, at first
	NormOffset float32 // added to each weight of the file

	needs Needs
	ropes map[config.Rope]rotation
	atEnd []func() // these divide what a family has added to its blocks
}

// Build runs a family's build function.
func Build(l *checkpoint.Loader, c *config.Decoder, build func(*Builder) Network) *Model {
	b := &Builder{Loader: l, Config: c, Eps: c.Eps, needs: Needs{Share: l.Share(), Vocab: c.Vocab}, ropes: map[config.Rope]rotation{}}
	b.CarriedBuffer("residual", c.Hidden)
	network := build(b)
	for _, finish := range b.atEnd {
		finish()
	}
	b.needs.reordered = l.ReorderedInputs()
	return &Model{Network: network, Needs: b.needs}
}

// isSet reports whether a spec has given an optional module a name.
func isSet(name checkpoint.Name) bool { return name != checkpoint.Name{} }

// Buffer declares working space. Blocks that give the same name and width share it.
func (b *Builder) Buffer(name string, width int) Buffer {
	return b.declare(buffer{name: name, width: width})
}

// CarriedBuffer is Buffer for values that are written before Pass.Narrow and read after it.
func (b *Builder) CarriedBuffer(name string, width int) Buffer {
	return b.declare(buffer{name: name, width: width, carried: true})
}

func (b *Builder) declare(wanted buffer) Buffer {
	if !slices.Contains(b.needs.buffers, wanted) {
		b.needs.buffers = append(b.needs.buffers, wanted)
	}
	return Buffer(slices.Index(b.needs.buffers, wanted))
}

// Cache declares that a layer keeps keys and values for each position of a sequence.
func (b *Builder) Cache(need state.CacheNeed) Cache {
	b.needs.State.Caches = append(b.needs.State.Caches, need)
	return Cache(len(b.needs.State.Caches) - 1)
}

// Slot declares that a layer keeps that many values for a sequence, whatever its length.
func (b *Builder) Slot(values int) Slot {
	b.MagnifiesRounding()
	b.needs.State.Slots = append(b.needs.State.Slots, values)
	return Slot(len(b.needs.State.Slots) - 1)
}
