package main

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
