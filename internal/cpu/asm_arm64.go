//go:build !purego

package cpu

import "golang.org/x/sys/cpu"

const assemblyName, assemblyTitle = "neon", "NEON"

func assemblyRuns() bool { return cpu.ARM64.HasASIMDDP }
