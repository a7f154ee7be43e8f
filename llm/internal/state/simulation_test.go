package state

import (
	"hash/maphash"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/weft/weft"
)

// simulation runs sequences through a store as the scheduler does. In place of keys and values, each position of a page
// records the whole prefix that it was computed from, and the layer that computed it. A slot records that prefix too.
type simulation struct {
	*testing.T
	needs  Needs
	layout Layout
	store  *Store
	memory map[cell]content
	slots  map[int32]uint64

	ended [][]int32 // the tokens of the latest sequences to stop

	reused, resumed, recalled, copied, cutShort int
}

type cell struct{ pool, cache, page, offset int }

type content struct {
	layer  int
	prefix uint64
}

type sequence struct {
	table    Table
	tokens   []int32
	prefixes []uint64 // a hash of the scope and the tokens up to each position
	computed int
}

var seed = maphash.MakeSeed()

func (seq *sequence) extend(tokens []int32) {
	for _, token := range tokens {
		before := maphash.Comparable(seed, seq.table.scope())
		if len(seq.prefixes) > 0 {
			before = seq.prefixes[len(seq.prefixes)-1]
		}
		seq.tokens = append(seq.tokens, token)
		seq.prefixes = append(seq.prefixes, maphash.Comparable(seed, [2]uint64{before, uint64(token)}))
	}
}

func (seq *sequence) final() []float32 {
	return []float32{float32(seq.prefixes[len(seq.prefixes)-1] >> 40)}
}

func (s *simulation) cellOf(seq *sequence, layer, position int) cell {
	place := s.layout.Places[layer]
	page := seq.table.Pages[place.Group][position/weft.PageSize]
	return cell{s.layout.Groups[place.Group].Pool, place.Cache, int(page), position % weft.PageSize}
}

// check reads what the rows from start up to end attend to.
func (s *simulation) check(seq *sequence, start, end int) {
	for layer, need := range s.needs.Caches {
		first := 0
		if need.Window > 0 {
			first = max(start+1-need.Window, 0)
		}
		for position := first; position < end; position++ {
			if s.memory[s.cellOf(seq, layer, position)] != (content{layer, seq.prefixes[position]}) {
				s.Fatalf("layer %d reads another's keys at position %d, for the rows from %d", layer, position, start)
			}
		}
	}
}

// step computes up to that many positions. It reports false if the sequence has to be preempted.
func (s *simulation) step(seq *sequence, rows int, isPrompt bool) bool {
	if !s.store.Grow(&seq.table, len(seq.tokens)) {
		return false
	}
	wanted := min(seq.computed+rows, len(seq.tokens))
	end := s.store.Stretch(&seq.table, seq.computed, wanted)
	if end <= seq.computed {
		s.Fatalf("after Grow there is no page for position %d", seq.computed)
	}
	if end < wanted {
		s.cutShort++
	}
	s.makeCopies()
	if s.layout.Slots > 0 {
		if seq.computed > 0 && s.slots[seq.table.Slot] != seq.prefixes[seq.computed-1] {
			s.Fatalf("slot %d holds another state than that of position %d", seq.table.Slot, seq.computed)
		}
		s.slots[seq.table.Slot] = seq.prefixes[end-1]
	}
	for layer := range s.needs.Caches {
		for position := seq.computed; position < end; position++ {
			s.memory[s.cellOf(seq, layer, position)] = content{layer, seq.prefixes[position]}
		}
	}
	s.check(seq, seq.computed, end)
	if isPrompt && end == len(seq.tokens) {
		if final := s.store.Remember(&seq.table, seq.tokens, len(seq.tokens)%64 == 0); final != nil && final.Values == nil {
			final.Values = seq.final()
		}
	}
	seq.computed = end
	s.store.Advance(&seq.table, seq.tokens[:end])
	return true
}

func (s *simulation) admit(seq *sequence) bool {
	reuse, ok := s.store.Claim(&seq.table, seq.tokens, len(seq.tokens), Margin{})
	if !ok {
		return false
	}
	seq.computed = reuse.Computed
	s.reused += reuse.Computed
	if reuse.Final == nil && reuse.Computed%weft.PageSize != 0 {
		s.resumed++
	}
	if reuse.Final != nil {
		s.recalled++
		if !slices.Equal(reuse.Final.Values, seq.final()) || reuse.Computed != len(seq.tokens) {
			s.Fatalf("a prompt of %d tokens was given %+v, the state of another", len(seq.tokens), reuse)
		}
	}
	return true
}

// makeCopies comes only with a step, so a sequence may have been admitted and have left again since the last.
func (s *simulation) makeCopies() {
	copies := s.store.TakeCopies()
	for _, c := range copies.Pages {
		s.copyPage(c)
	}
	for _, c := range copies.Slots {
		s.slots[c.To] = s.slots[c.From]
	}
}

func (s *simulation) copyPage(c PageCopy) {
	s.copied++
	for cache := range s.layout.Pools[c.Pool].Caches {
		for offset := range weft.PageSize {
			s.memory[cell{c.Pool, cache, int(c.To), offset}] = s.memory[cell{c.Pool, cache, int(c.From), offset}]
		}
	}
}

func (s *simulation) run(random *rand.Rand, context int) {
	// Two kinds of token and few lengths make prefixes and whole prompts recur.
	run := func(n int) []int32 { return slices.Repeat([]int32{random.Int32N(2)}, n) }
	var running []*sequence
	prompts := map[*sequence]int{}
	for range 1000 {
		i := random.IntN(min(len(running)+1, 6))
		if i == len(running) {
			seq := &sequence{table: Table{Scope: random.Uint32N(5) / 4, Long: random.IntN(5) == 0, Private: random.IntN(9) == 0}}
			start := slices.Concat(run(64), run(192))
			if turn := random.IntN(8); turn < len(s.ended) && len(s.ended[turn]) < context-96 { // it goes on from an earlier one
				start = s.ended[turn]
			}
			seq.extend(slices.Concat(start, run([]int{1, 32, 64, 96}[random.IntN(4)])))
			if s.admit(seq) {
				running = append(running, seq)
				prompts[seq] = len(seq.tokens)
			} else if len(running) == 0 {
				s.Fatal("an empty store has no room for a prompt")
			}
			continue
		}
		seq := running[i]
		if seq.computed == len(seq.tokens) {
			seq.extend(run([]int{5, 32}[random.IntN(2)]))
		}
		goesOn := len(seq.tokens) <= context && random.IntN(8) > 0
		if goesOn && s.step(seq, []int{1, 50, 200, 400}[random.IntN(4)], len(seq.tokens) == prompts[seq]) {
			continue
		}
		if goesOn && len(running) == 1 {
			s.Fatalf("a sequence on its own was preempted at %d tokens", len(seq.tokens))
		}
		s.store.Suspend(&seq.table, seq.tokens[:seq.computed])
		s.ended = slices.Insert(s.ended[:min(len(s.ended), 3)], 0, seq.tokens)
		running = slices.Delete(running, i, i+1)
	}
	for _, seq := range running {
		s.store.Release(&seq.table)
	}
}

func TestNoSequenceSeesAnothersState(t *testing.T) {
	const context = 512
	for name, needs := range map[string]Needs{
		"full":         {Caches: layers(small, 0, 0)},
		"window":       {Caches: layers(small, 70, 70)},
		"mixed":        {Caches: layers(small, 24, 24, 0, 24, 24, 0)},
		"two shapes":   {Caches: slices.Concat(layers(small, 64, 0, 129), layers(large, 1, 0))},
		"recurrent":    {Caches: layers(small, 0, 24), Slots: []int{8}},
		"no attention": {Slots: []int{8}},
	} {
		t.Run(name, func(t *testing.T) {
			costs := NewCosts(needs, pageBytes)
			cutShort := 0
			for _, contexts := range []int64{1, 3, 30} {
				layout := costs.Layout(contexts*costs.Bytes(context, 1), context, int(contexts))
				s := &simulation{
					T: t, needs: needs, layout: layout, store: NewStore(layout, 4*int(contexts)),
					memory: map[cell]content{}, slots: map[int32]uint64{},
				}
				s.run(rand.New(rand.NewPCG(1, uint64(contexts))), context)
				cutShort += s.cutShort
				if contexts == 30 && (s.reused == 0 || s.recalled == 0 || s.copied > 0 != (needs.Caches != nil) || s.resumed > 0 != (needs.Slots != nil)) {
					t.Errorf("with room for %d contexts, %d positions were reused, %d prompts recalled, %d resumed within a page and %d pages copied",
						contexts, s.reused, s.recalled, s.resumed, s.copied)
				}
				checkNothingIsLeft(t, s.store)
			}
			if cutShort > 0 != (name != "full") {
				t.Errorf("%d steps were cut short for lack of pages, or for a snapshot", cutShort)
			}
		})
	}
}

// checkNothingIsLeft recycles every snapshot and idle page, after which no prefix may remain.
func checkNothingIsLeft(t *testing.T, store *Store) {
	t.Helper()
	if usage := store.Usage(); usage.InUse != 0 || store.slots.available() != store.layout.Slots {
		t.Errorf("with no sequence left: %+v, and %d available slots", usage, store.slots.available())
	}
	store.DropSnapshots()
	for _, p := range store.pools {
		for p.idle() > 0 {
			p.evict()
		}
	}
	if left := len(store.prefixes.byKey); left > 0 {
		t.Errorf("%d prefixes outlive every page", left)
	}
}
