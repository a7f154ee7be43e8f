package engine

import "sync/atomic"

// A Profiler holds the function that gets the profile of every step. It may be set while steps run.
type Profiler struct {
	f atomic.Pointer[func(Profile)]
}

// Set replaces the function. Nil turns profiling off.
func (p *Profiler) Set(f func(Profile)) { p.f.Store(&f) }

// Get returns the function, or nil if profiling is off.
func (p *Profiler) Get() func(Profile) {
	if f := p.f.Load(); f != nil {
		return *f
	}
	return nil
}
