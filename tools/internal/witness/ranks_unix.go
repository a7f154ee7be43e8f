//go:build unix

package witness

import "syscall"

// freeze leaves the process alive, with its connections open, but lets it do nothing.
func (r *rank) freeze() error { return r.process.Signal(syscall.SIGSTOP) }
