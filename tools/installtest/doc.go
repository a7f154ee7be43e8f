// Package installtest installs Weft as its users do, into modules outside the
// checkout, and runs what comes of it. It holds only tests.
//
//	WEFT_TEST_INSTALL=1        runs those of the pure-Go build; they need git
//	WEFT_TEST_INSTALL=cuda     runs those of -tags cuda as well; they need the toolkit, and no GPU
//	WEFT_TESTDATA              holds stories260K.gguf, which the consumer embeds
//	WEFT_INSTALL_OUT=FOLDER    keeps the consumer's cuda binary there, to be run on a GPU
//
// Modules come from a copy of the working tree and from the module cache, never
// from the network. The README's example downloads the default model unless it
// is cached. Set WEFT_CUDA_ARCH to one target to spare nvcc the release set.
package installtest
