// Package weft holds the devices, tensors, weights and ops that language models are written over.
// To run a model, use package llm.
//
// A [Device] is the pure-Go CPU backend, the slow reference backend or, in a program built with
// -tags cuda, an NVIDIA GPU. All three run the same [Ops]. Ops run in the order of their calls and
// may return before their work is done; reading a tensor waits for it. A run of ops can be
// recorded once as a [Graph] and replayed with new contents in its tensors. Devices compute together in a [Group].
//
// Every method may be called from any goroutine. Close frees; no finalizer does.
package weft
