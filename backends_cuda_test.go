//go:build cuda && cgo

package weft_test

func init() { builtBackends = append(builtBackends, "cuda") }
