// Package hostmem tells how much memory the machine has.
package hostmem

// Sizes returns the memory that this process could use at most, and how much of it is free or
// reclaimable now. A container's limit counts. Both are 0 where the system does not say.
func Sizes() (total, free int64) { return sizes() }
