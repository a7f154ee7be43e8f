// Package iqgrid has the grids of GGUF's IQ2 and IQ3 types: the lists of magnitudes that their indices pick from.
//
// A word holds the magnitudes of four consecutive weights, the first in its low byte, in eighths. An entry of an IQ2
// grid is two words, and one of an IQ3 grid is one. This is data alone, so the oracle and the cpu backend both read it.
package iqgrid
