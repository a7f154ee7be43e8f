//go:build cuda && cgo

package weft_test

func init() { backends = append(backends, "cuda") }
