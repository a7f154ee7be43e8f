//go:build (!amd64 && !arm64) || purego

package cpu

func assemblyLoops() []*loops { return nil }

func relax() {}
