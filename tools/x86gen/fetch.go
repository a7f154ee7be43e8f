package main

import "github.com/mmcloughlin/avo/operand"

// fetchWeights prefetches what a tile will not read itself. A large second-level cache may as well keep it until then.
func (g *gen) fetchWeights(from mem) {
	if g.zmm {
		g.PREFETCHT1(from)
	} else {
		g.PREFETCHT0(from)
	}
}

// A fetcher does what package cpu's prefetching describes.
type fetcher struct {
	*gen
	field          func(name string) mem
	ahead, counter general
	second         general // the distance to a second panel, if there is one
}

// fetchBlock does a block's share.
func (f fetcher) fetchBlock() {
	f.MOVQ(f.field("fetches"), f.counter)
	f.repeat(f.counter, func() {
		f.fetchWeights(at(f.ahead, 0))
		if f.second != nil {
			f.fetchWeights(indexed(f.ahead, f.second, 1))
		}
		f.ADDQ(f.field("step"), f.ahead)
	})
}

// newFetcher takes the field of a tile's struct that holds its prefetching, and the registers to use.
func (g *gen) newFetcher(plan mem, ahead, counter, second general) fetcher {
	field := func(name string) mem {
		inside := plan
		inside.Symbol.Name = "(" + plan.Symbol.Name + "+prefetching_" + name + ")"
		return inside
	}
	g.MOVQ(field("ahead"), ahead)
	if second != nil {
		g.MOVQ(field("panelBytes"), second)
	}
	return fetcher{g, field, ahead, counter, second}
}

// save leaves the next call to go on from here.
func (f fetcher) save() { f.MOVQ(f.ahead, f.field("ahead")) }

// A lookahead is how a dot prefetches its weights, into one level of the cache.
type lookahead struct {
	prefetch func(operand.Op)
	bytes    int
	jump     general // for several panels, what is added to the addresses
}

// lookaheads has two levels for AVX-512. A Xeon's memory is so far away that the first-level cache cannot ask for enough at once.
func (g *gen) lookaheads(panels int) []lookahead {
	all := []lookahead{{prefetch: g.PREFETCHT0, bytes: 2048}}
	if g.zmm {
		all = []lookahead{{prefetch: g.PREFETCHT1, bytes: 4096}, {prefetch: g.PREFETCHT0, bytes: 1024}}
	}
	for i := 0; panels > 1 && i < len(all); i++ {
		all[i].jump = g.GP64()
		g.XORQ(all[i].jump, all[i].jump)
	}
	return all
}

// aimLookaheads has each of several panels, near its end, prefetch the start of the one that takes its place in the next call.
func (d dotWalk) aimLookaheads() {
	for _, l := range d.lookaheads {
		if l.jump != nil {
			d.CMPQ(d.left, operand.U8((l.bytes+d.format.blockBytes()/2)/d.format.blockBytes()))
			d.CMOVQLE(d.lastStride, l.jump)
		}
	}
}

// prefetch does a quad's share of as many lines as a block and a header take.
func (d dotWalk) prefetch(quad int) {
	lines := (d.format.blockBytes() + d.format.headerBytes() + line - 1) / line
	for i := quad * lines / quads; i < (quad+1)*lines/quads; i++ {
		for _, block := range d.blocks {
			for _, l := range d.lookaheads {
				address := at(block, 0)
				if l.jump != nil {
					address = indexed(block, l.jump, 1)
				}
				l.prefetch(address.Offset(l.bytes + i*line))
			}
		}
	}
}
