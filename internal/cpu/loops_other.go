package cpu

func assemblyLoops() []*loops { return nil }

func relax() {}
