// Package cpuref is the oracle that every Weft backend is held to.
//
// It is scalar Go over plain row-major slices. Each function computes in float64 and rounds once,
// to float32, at its end. Nothing is fused and nothing is tuned, and it shares no arithmetic with
// a backend, so that a fault in a kernel cannot also be a fault here.
//
// Slices whose lengths do not fit together are an error, and nothing is written.
package cpuref

import "fmt"

func errorf(format string, args ...any) error { return fmt.Errorf("cpuref: "+format, args...) }

// divides reports whether total is a whole number of runs of width values.
func divides(width, total int) bool { return width > 0 && total%width == 0 }
