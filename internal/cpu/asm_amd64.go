//go:build !purego

package cpu

import "golang.org/x/sys/cpu"

const assemblyName, assemblyTitle = "avx2", "AVX2"

func assemblyRuns() bool { return cpu.X86.HasAVX2 && cpu.X86.HasFMA && hasF16C() }

// hasF16C asks CPUID, since package cpu does not report this feature.
func hasF16C() bool
