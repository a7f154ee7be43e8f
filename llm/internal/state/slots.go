package state

import (
	"slices"
)

// worth says in which order snapshots give up their slots.
type worth int

const (
	// A minor snapshot saves little, or has served its purpose. It goes first, and displaces no other kind.
	minor worth = iota
	usual
	// A shared snapshot serves several requests, as that of a system prompt does. It goes last, unless most are shared.
	shared
)

// snapshot is a slot that no sequence owns, and that holds the state at the end of a prefix.
type snapshot struct {
	slot     int32
	prefix   *prefix
	position int // the length of the prefix
	worth    worth

	wanted  bool // a request has gone on from it, or is known to be coming
	oneShot bool // it is where a sequence stopped, from which only one is likely to go on
}

// slots hands out the slots of a layout. Each is owned by a sequence, is a snapshot or is free.
type slots struct {
	size     int
	retain   int // with more snapshots than this, one is recycled in preference to a slot that has never been written
	prefixes *prefixes

	written   int32 // the slots below this have been handed out at least once
	free      []int32
	snapshots []*snapshot // the least recently used first
}

// available returns how many more sequences could have a slot.
func (s *slots) available() int { return s.size - int(s.written) + len(s.free) + len(s.snapshots) }

// allocate takes a slot, if need be from a snapshot other than spared that is worth no more than most.
func (s *slots) allocate(spared *snapshot, most worth) (slot int32, ok bool) {
	hasUnwritten := int(s.written) < s.size
	if len(s.free) == 0 && (!hasUnwritten || len(s.snapshots) >= s.retain) {
		if victim := s.leastWanted(spared); victim != nil && victim.worth <= most {
			s.drop(victim)
		} else {
			hasUnwritten = hasUnwritten && most > minor
		}
	}
	if last := len(s.free) - 1; last >= 0 {
		slot, s.free = s.free[last], s.free[:last]
		return slot, true
	}
	if !hasUnwritten {
		return 0, false
	}
	s.written++
	return s.written - 1, true
}

// leastWanted returns the snapshot that is to go next, or nil if there is none but spared.
func (s *slots) leastWanted(spared *snapshot) *snapshot {
	var oldest [shared + 1]*snapshot
	var counts [shared + 1]int
	for _, snap := range slices.Backward(s.snapshots) {
		if snap != spared {
			oldest[snap.worth] = snap
			counts[snap.worth]++
		}
	}
	switch {
	case counts[minor] > 0:
		return oldest[minor]
	case counts[shared] > counts[usual]: // or those that were once popular would stay for ever
		return oldest[shared]
	}
	return oldest[usual]
}

// add lists a snapshot under its prefix, which must have none.
func (s *slots) add(snap *snapshot) {
	snap.prefix.snapshot = snap
	snap.prefix.holders++
	s.snapshots = append(s.snapshots, snap)
}

// drop frees a snapshot's slot.
func (s *slots) drop(snap *snapshot) {
	s.remove(snap)
	s.free = append(s.free, snap.slot)
	snap.prefix.snapshot = nil
	s.prefixes.letGo(snap.prefix)
}

func (s *slots) remove(snap *snapshot) {
	at := slices.Index(s.snapshots, snap)
	s.snapshots = slices.Delete(s.snapshots, at, at+1)
}

// refresh makes a snapshot the most recently used, and worth at least that much.
func (s *slots) refresh(snap *snapshot, least worth) {
	s.remove(snap)
	s.snapshots = append(s.snapshots, snap)
	snap.worth = max(snap.worth, least)
}

// use notes that a sequence goes on from a snapshot.
func (s *slots) use(snap *snapshot) {
	s.refresh(snap, minor)
	switch {
	case snap.wanted:
		snap.worth = shared
	case snap.oneShot:
		snap.worth = minor
	}
	snap.wanted = true
}
