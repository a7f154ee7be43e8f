// Package goflags holds the flags of the Go builds that the tools make in temporary folders.
package goflags

// Throwaway is a value for GOFLAGS. Without -trimpath, Go would compile each package again for every new folder.
// Debugging data would add a seventh to the time. .ci/run sets the same flags, so that all share one set of objects.
const Throwaway = "-trimpath -gcflags=all=-dwarf=false"
