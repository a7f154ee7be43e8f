//go:build !amd64 || purego

package cpu

func assemblyLoops() []*loops { return nil }

func relax() {}
