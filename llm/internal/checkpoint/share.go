package checkpoint

// Share is the part of a model that one rank of a group holds. The zero value is the whole model.
type Share struct{ Rank, Ranks int }

// IsWhole reports whether there are no other ranks.
func (s Share) IsWhole() bool { return s.Ranks <= 1 }

// Leads reports whether this is the leader's share, which holds all that is not divided or repeated.
func (s Share) Leads() bool { return s.Rank == 0 }

// Share returns the share that is being surveyed or loaded.
func (l *Loader) Share() Share { return l.usage.share }
