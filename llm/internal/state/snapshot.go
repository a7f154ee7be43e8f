package state

import (
	"slices"

	"github.com/weft/weft"
)

// A recurrent state cannot be rewound, so with slots a prefix is reused only up to a snapshot. They are taken where
// requests are likely to part:
//
//	system prompt │ earlier turns, question   │ start of the answer │ answer │
//	              branch                      near end              prompt end   stop
//
//	branch      the last block boundary that a prompt has in common with an earlier one
//	near end    the last boundary before the tokens that a template may rewrite in the next turn
//	prompt end  for further choices, and repeats
//	stop        where a sequence ends or gives up its place. Its own slot becomes the snapshot, so this one is not copied

// rewrittenTokens is how many of a prompt's last tokens the next turn may lack. Qwen3.5 drops up to four.
const rewrittenTokens = 8

// findSnapshot returns the start that the furthest usable snapshot gives tokens, whose known blocks are chain.
func (s *Store) findSnapshot(in scope, chain []*prefix, tokens []int32, limit int) (best start) {
	var found *snapshot
	for _, snap := range s.slots.snapshots {
		isFurther := found == nil || snap.position > found.position
		leavesLogits := snap.position < len(tokens) || snap.prefix.final != nil
		if isFurther && snap.position <= limit && leavesLogits && snap.begins(in, chain, tokens) && s.hasPages(chain, snap.prefix, snap.position) {
			found = snap
		}
	}
	if found == nil {
		return start{}
	}
	return start{blocks: chain[:BlocksFor(found.position)-1], last: found.prefix, computed: found.position}
}

// begins reports whether a snapshot's prefix is the beginning of tokens, which are at least as long.
func (snap *snapshot) begins(in scope, chain []*prefix, tokens []int32) bool {
	k, before := &snap.prefix.key, BlocksFor(snap.position)-1
	return before <= len(chain) && k.parent == lastOf(chain[:before]) && k.scope == in.upTo(snap.position) &&
		slices.Equal(k.tokens[:k.length], tokens[before*weft.PageSize:snap.position])
}

// claimSlot gives a table a slot, with the state of a snapshot unless that is nil. A slot must be available.
func (s *Store) claimSlot(t *Table, from *snapshot) {
	slot, ok := s.slots.allocate(from, shared)
	switch {
	case !ok: // the snapshot has the only one
		s.slots.drop(from)
		slot, _ = s.slots.allocate(nil, shared)
	case from != nil:
		s.slots.use(from)
		s.copies.Slots = append(s.copies.Slots, SlotCopy{To: slot, From: from.slot})
	}
	t.Slot, t.hasSlot = slot, true
}

// planSnapshots chooses the positions past computed at which a table's steps end, so that its state can be kept there.
// A position past limit would not even serve a repeat of the same request.
func (s *Store) planSnapshots(t *Table, computed, limit int) {
	if t.Private || s.layout.Slots < 2 {
		return
	}
	nearEnd := max(t.promptEnd-rewrittenTokens, 0) / weft.PageSize * weft.PageSize
	for _, position := range []int{min(t.branch, nearEnd), nearEnd} {
		if computed < position && position <= limit {
			t.planned = append(t.planned, position)
			computed = position
		}
	}
}

// takePlanned takes the snapshot that was planned for the end of computed, if one was. The blocks must be published.
func (s *Store) takePlanned(t *Table, computed []int32) {
	if len(t.planned) > 0 && t.planned[0] == len(computed) {
		t.planned = t.planned[1:]
		s.copyState(t, snapshot{prefix: t.prefix, position: len(computed), worth: usual, wanted: len(computed) <= t.branch})
	}
}

// copyState makes a snapshot of a table's state, if a slot can be found for it.
func (s *Store) copyState(t *Table, snap snapshot) {
	if known := snap.prefix.snapshot; known != nil {
		s.slots.refresh(known, snap.worth)
		return
	}
	mayDisplace := shared
	if snap.worth == minor {
		mayDisplace = minor
	}
	var ok bool
	if snap.slot, ok = s.slots.allocate(nil, mayDisplace); ok {
		s.slots.add(&snap)
		s.copies.Slots = append(s.copies.Slots, SlotCopy{To: snap.slot, From: t.Slot})
	}
}

// Suspend is Release for a table whose slot holds the state after computed, or will once the steps under way are done.
// It keeps that state for a sequence that goes on from there.
func (s *Store) Suspend(t *Table, computed []int32) {
	defer s.Release(t)
	if !t.hasSlot || t.Private || len(computed) == 0 {
		return
	}
	s.publish(t, computed)
	end := t.prefix
	if len(computed)%weft.PageSize != 0 {
		end = s.holdEnding(t, computed)
		defer s.prefixes.letGo(end)
	}
	if end.snapshot != nil {
		s.slots.refresh(end.snapshot, usual)
		return
	}
	s.slots.add(&snapshot{slot: t.Slot, prefix: end, position: len(computed), worth: usual, oneShot: true})
	t.hasSlot = false
}

// DropSnapshots forgets every snapshot. It follows a step that failed, whose copies may not have been made.
func (s *Store) DropSnapshots() {
	for len(s.slots.snapshots) > 0 {
		s.slots.drop(s.slots.snapshots[0])
	}
}
