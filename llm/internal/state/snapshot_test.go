package state

import (
	"slices"
	"testing"
)

func newRecurrentStore(slots, retain int) *Store {
	costs := NewCosts(Needs{Caches: layers(small, 0), Slots: []int{1 << 20}}, pageBytes)
	return NewStore(costs.Layout(4096*costs.BlockBytes(), 4096, slots), retain)
}

// turn computes a prompt and an answer, and stops there. It returns what it reused, and its slot.
func turn(t *testing.T, store *Store, prompt, answer []int32) (reused int, slot int32) {
	t.Helper()
	var table Table
	reuse, ok := store.Claim(&table, prompt, len(prompt), Margin{})
	for computed := reuse.Computed; ok && computed < len(prompt); {
		if computed = store.Stretch(&table, computed, len(prompt)); computed == len(prompt) {
			store.Remember(&table, prompt, false)
		}
		store.Advance(&table, prompt[:computed])
	}
	all := slices.Concat(prompt, answer)
	if !ok || !store.Grow(&table, len(all)) {
		t.Fatalf("no room for %d tokens", len(all))
	}
	store.Advance(&table, all)
	slot = table.Slot
	store.Suspend(&table, all)
	return reuse.Computed, slot
}

func TestSnapshotsLieWhereRequestsPart(t *testing.T) {
	store := newRecurrentStore(32, MaxPages)
	system, question, answer := repeated(1, 300), repeated(2, 214), repeated(3, 30)
	reuses := func(what string, want int, parts ...[]int32) {
		t.Helper()
		if got, _ := turn(t, store, slices.Concat(parts...), answer); got != want {
			t.Errorf("%s reused %d positions, want %d", what, got, want)
		}
	}
	reuses("the first turn", 0, system, question)
	reuses("a turn that extends the answer", 544, system, question, answer, repeated(4, 10))
	reuses("a repeat", 514, system, question)
	reuses("a turn that rewrites the answer", 514, system, question, repeated(5, 40))
	reuses("a turn that rewrites the end of the prompt", 448, system, question[:210], repeated(6, 40))
	reuses("a second chat", 0, system, repeated(7, 200))
	reuses("a third chat", 256, system, repeated(8, 200))
}

func TestOneSlotServesAChat(t *testing.T) {
	store, chat := newRecurrentStore(1, 0), repeated(1, 100)
	turn(t, store, chat, repeated(2, 10))
	if reused, _ := turn(t, store, slices.Concat(chat, repeated(2, 10), chat), nil); reused != 110 {
		t.Errorf("the second turn reused %d positions, want 110", reused)
	}
}

func TestASharedSnapshotOutlastsOthers(t *testing.T) {
	store, system := newRecurrentStore(4, MaxPages), repeated(1, 128)
	for i := range 30 {
		prompt := repeated(100+i, 200)
		usesSystem := i < 3 || i == 29
		if usesSystem {
			prompt = slices.Concat(system, prompt)
		}
		if reused, _ := turn(t, store, prompt, repeated(2, 10)); usesSystem && i >= 2 && reused != len(system) {
			t.Errorf("request %d reused %d positions", i, reused)
		}
	}
}

func TestFewSlotsAreEverWritten(t *testing.T) {
	store := newRecurrentStore(100, 10)
	for token := range 50 {
		if _, slot := turn(t, store, repeated(token, 200), repeated(2, 10)); slot > leastRetained {
			t.Fatalf("sequence %d got slot %d", token, slot)
		}
	}
}
