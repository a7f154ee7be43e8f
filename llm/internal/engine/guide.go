package engine

// A Guide says which tokens one sequence may draw. It is called from one goroutine at a time, while the device works on
// the step that it is asked about. An error ends the sequence's job.
type Guide interface {
	// Allow reports whether the next token is restricted and, if so, writes the whole mask: bit id%32 of mask[id/32] is set
	// for each id that is allowed. It may be called more than once for a position.
	Allow(mask []uint32) (restricted bool, err error)
	// Take is given each token of the answer in turn, but for one of StopIDs.
	Take(id int32) error
}
