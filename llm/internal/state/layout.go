package state

import (
	"maps"
	"slices"

	"github.com/weft/weft"
)

const (
	// MaxPages is the most pages of a weft.Cache, and of all the tables in a weft.Batch.
	MaxPages = 1 << 24
	// maxGroups bounds the page tables that a step sends to the device for one pool.
	maxGroups = 32
)

// Layout says where each layer's keys and values live.
//
// A pool is a few weft.Caches, and its page n is page n of each of them. The layers of a group take one of those caches
// each. Different groups use the same caches, and never the same page at once. With two full layers and four windowed:
//
//	                 cache 0   cache 1
//	full group       layer 2   layer 5    pages 0, 3, 6, 7, 8
//	window group A   layer 0   layer 1    pages 4, 9
//	window group B   layer 3   layer 4    pages 1, 5
type Layout struct {
	Pools  []Pool
	Groups []Group
	Places []Place // for each of Needs.Caches
	FP8    bool    // the format of the caches, for which the pools' PageBytes must have been worked out

	Slots     int // for sequences and snapshots together; 0 unless the network is recurrent
	SlotBytes int64
}

// Pool describes the pages of one shape.
type Pool struct {
	Shape
	Caches    int
	Pages     int
	PageBytes int64 // in all its caches together
}

// Group describes layers that share a page table.
type Group struct {
	Pool   int
	Window int // 0 if it keeps every page
}

// Place is where one layer's keys and values live: its group, and which cache of that group's pool.
type Place struct{ Group, Cache int }

// firstBlock returns the first block that the row at a position reads.
func (g Group) firstBlock(position int) int {
	if g.Window == 0 {
		return 0
	}
	return max(position+1-g.Window, 0) / weft.PageSize
}

// pagesFor returns the most pages that a sequence of that length holds while it computes that many rows in a step.
func (g Group) pagesFor(length, rows int) int {
	if g.Window == 0 || g.Window >= length {
		return BlocksFor(length)
	}
	// The step's last position may be the first of its page. The others that it reads then lie in the pages before.
	others := g.Window + rows - 2
	return min(BlocksFor(length), 1+BlocksFor(others))
}

// BlockBytes returns the size of one page in every group.
func (l *Layout) BlockBytes() (bytes int64) {
	for _, group := range l.Groups {
		bytes += l.Pools[group.Pool].PageBytes
	}
	return bytes
}

// bytesFor returns the most that a sequence of that length holds while it computes that many rows in a step.
func (l *Layout) bytesFor(length, rows int) (bytes int64) {
	for _, group := range l.Groups {
		bytes += int64(group.pagesFor(length, rows)) * l.Pools[group.Pool].PageBytes
	}
	return bytes
}

// PageBytesFunc gives the size of one layer's page on a device, as weft.Device.PageBytes does.
type PageBytesFunc func(kvHeads, headDim int) int64

// newLayout sorts layers into pools and groups. The pools have no pages yet.
func newLayout(layers []CacheNeed, pageBytes PageBytesFunc) Layout {
	layout := Layout{Places: make([]Place, len(layers))}
	for _, layer := range layers {
		known := slices.ContainsFunc(layout.Pools, func(pool Pool) bool { return pool.Shape == layer.Shape })
		if !known {
			layout.addPool(layer.Shape, layers, pageBytes(layer.KVHeads, layer.HeadDim))
		}
	}
	return layout
}

// addPool places the layers of one shape.
func (l *Layout) addPool(shape Shape, layers []CacheNeed, layerPageBytes int64) {
	byWindow := map[int][]int{}
	for i, layer := range layers {
		if layer.Shape == shape {
			byWindow[layer.Window] = append(byWindow[layer.Window], i)
		}
	}
	size, groups := groupSize(byWindow)
	if groups > maxGroups { // one full group serves them all, since a window is also a mask
		all := slices.Concat(slices.Collect(maps.Values(byWindow))...)
		slices.Sort(all)
		byWindow, size = map[int][]int{0: all}, len(all)
	}
	for _, window := range slices.Sorted(maps.Keys(byWindow)) {
		for members := range slices.Chunk(byWindow[window], size) {
			for cache, layer := range members {
				l.Places[layer] = Place{Group: len(l.Groups), Cache: cache}
			}
			l.Groups = append(l.Groups, Group{Pool: len(l.Pools), Window: window})
		}
	}
	l.Pools = append(l.Pools, Pool{Shape: shape, Caches: size, PageBytes: int64(size) * layerPageBytes})
}

// groupSize chooses how many layers make a group, and returns the number of groups that follows.
//
// Larger groups mean fewer page tables, but a group that is short of layers leaves a part of each of its pages unused.
// The size divides the count of the rarest kind of layer, which as a rule is the full ones, so that a long sequence
// wastes nothing. It is the largest such size with which a short sequence wastes at most a tenth.
func groupSize(byWindow map[int][]int) (size, groups int) {
	var counts []int
	total := 0
	for _, layers := range byWindow {
		counts = append(counts, len(layers))
		total += len(layers)
	}
	rarest := slices.Min(counts)
	for size = rarest; ; size-- { // a size of 1 wastes nothing
		groups = 0
		for _, count := range counts {
			groups += (count + size - 1) / size
		}
		unused := groups*size - total
		if rarest%size == 0 && 10*unused <= total {
			return size, groups
		}
	}
}
