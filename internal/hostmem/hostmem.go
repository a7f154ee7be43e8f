// Package hostmem tells how much memory the machine has.
package hostmem

// Sizes returns the memory that this process could use at most, and how much of it is free or
// reclaimable now. The limit of a container or a service counts. Both are 0 where the system does not say.
func Sizes() (total, free int64) { return withinLimits(machineSizes()) }

// MachineFree returns how much of the whole machine's memory is free or reclaimable now, whatever
// limit this process has. It is 0 where the system does not say.
func MachineFree() int64 {
	_, free := machineSizes()
	return free
}
