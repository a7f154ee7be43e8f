package state

import (
	"hash/maphash"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/weft/weft"
)

// simulation runs sequences through a store as the scheduler does. In place of keys and values, each position of a page
// records the whole prefix that it was computed from, and the layer that computed it.
type simulation struct {
	*testing.T
	needs  Needs
	layout Layout
	store  *Store
	memory map[cell]content
	slots  map[int32]*sequence

	reused, recalled, copied, cutShort int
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
		before := uint64(seq.table.Scope)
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
	if s.layout.Slots > 0 && s.slots[seq.table.Slot] != seq {
		s.Fatalf("slot %d was given away", seq.table.Slot)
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
	for layer := range s.needs.Caches {
		for position := seq.computed; position < end; position++ {
			s.memory[s.cellOf(seq, layer, position)] = content{layer, seq.prefixes[position]}
		}
	}
	s.check(seq, seq.computed, end)
	if isPrompt && end == len(seq.tokens) {
		s.store.Remember(&seq.table, seq.tokens, seq.final())
	}
	seq.computed = end
	s.store.Advance(&seq.table, seq.tokens[:end])
	return true
}

func (s *simulation) admit(seq *sequence) bool {
	reuse, ok := s.store.Claim(&seq.table, seq.tokens, len(seq.tokens), 0)
	if !ok {
		return false
	}
	seq.computed = reuse.Computed
	s.slots[seq.table.Slot] = seq
	s.reused += reuse.Computed
	if reuse.Final != nil {
		s.recalled++
		if !slices.Equal(reuse.Final, seq.final()) || reuse.Computed != len(seq.tokens) {
			s.Fatalf("a prompt of %d tokens was given %+v, the state of another", len(seq.tokens), reuse)
		}
	}
	for _, c := range reuse.Copies {
		s.copyPage(c)
	}
	s.check(seq, seq.computed, seq.computed)
	return true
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
			seq := &sequence{table: Table{Scope: random.Uint32N(2), Private: random.IntN(9) == 0}}
			seq.extend(slices.Concat(run(64), run(192), run([]int{1, 32, 64, 96}[random.IntN(4)])))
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
			seq.extend(run(32))
		}
		goesOn := len(seq.tokens) <= context && random.IntN(8) > 0
		if goesOn && s.step(seq, []int{1, 50, 200, 400}[random.IntN(4)], len(seq.tokens) == prompts[seq]) {
			continue
		}
		if goesOn && len(running) == 1 {
			s.Fatalf("a sequence on its own was preempted at %d tokens", len(seq.tokens))
		}
		s.store.Release(&seq.table)
		running = slices.Delete(running, i, i+1)
	}
	for _, seq := range running {
		s.store.Release(&seq.table)
	}
}

func TestNoSequenceSeesAnothersState(t *testing.T) {
	const context = 512
	for name, needs := range map[string]Needs{
		"full":       {Caches: layers(small, 0, 0)},
		"window":     {Caches: layers(small, 70, 70)},
		"mixed":      {Caches: layers(small, 24, 24, 0, 24, 24, 0)},
		"two shapes": {Caches: slices.Concat(layers(small, 64, 0, 129), layers(large, 1, 0))},
		"recurrent":  {Caches: layers(small, 0, 24), Slots: []int{8}},
	} {
		t.Run(name, func(t *testing.T) {
			costs := NewCosts(needs, pageBytes)
			cutShort := 0
			for _, contexts := range []int64{1, 3, 30} {
				layout := costs.Layout(contexts*costs.Bytes(context, 1), context, 4)
				s := &simulation{
					T: t, needs: needs, layout: layout, store: NewStore(layout, 4*int(contexts)),
					memory: map[cell]content{}, slots: map[int32]*sequence{},
				}
				s.run(rand.New(rand.NewPCG(1, uint64(contexts))), context)
				cutShort += s.cutShort
				if shares := layout.Slots == 0; contexts == 30 && (s.reused > 0 != shares || s.recalled > 0 != shares || s.copied > 0 != shares) {
					t.Errorf("with room for %d contexts, %d positions were reused, %d prompts recalled and %d pages copied",
						contexts, s.reused, s.recalled, s.copied)
				}
				checkNothingIsLeft(t, s.store)
			}
			if cutShort > 0 != (name != "full") {
				t.Errorf("%d steps were cut short for lack of pages", cutShort)
			}
		})
	}
}

// checkNothingIsLeft recycles every idle page, after which no prefix may remain.
func checkNothingIsLeft(t *testing.T, store *Store) {
	t.Helper()
	if usage := store.Usage(); usage.InUse != 0 || len(store.freeSlots) != store.layout.Slots {
		t.Errorf("with no sequence left: %+v, and %d free slots", usage, len(store.freeSlots))
	}
	for _, p := range store.pools {
		for p.idle() > 0 {
			p.evict()
		}
	}
	if left := len(store.prefixes.byKey); left > 0 {
		t.Errorf("%d prefixes outlive every page", left)
	}
}
