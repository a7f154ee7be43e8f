//go:build !purego

package cpu

import (
	"math"

	"golang.org/x/sys/cpu"

	"github.com/weft/weft/internal/op"
)

// assemblyLoops has NEON only with the dot-product extension.
func assemblyLoops() []*loops {
	if !cpu.ARM64.HasASIMDDP {
		return nil
	}
	l := vectorLoops("neon", "NEON")
	l.softmax, l.transpose = softmaxNEON, transposeGo
	l.floatProduct = floatTiles{narrow: floatTileNEON, wide: wideTileNEON, wideRows: 1}.product
	l.delta = deltaPanels(deltaNEON).step
	l.integer = &integerLoops{
		quantise: quantise, dot: dotNEON,
		tiling: tiling{expand: expandNEON, tile: integerTileNEON, rows: 4, panels: 1, blocks: 16},
	}
	return []*loops{l}
}

func softmaxNEON(scores []float32) {
	sum := expSumVectors(scores, scores, largestVectors(scores), math.Ln2)
	mixVectors(scores, scores, 1/sum, 0)
}

func floatTileNEON(p *floatProduct, out, start, x *float32, w *byte, rows, tiles int, ahead uintptr)
func wideTileNEON(p *floatProduct, out, start, x *float32, w *byte, rows, tiles int, ahead uintptr)
func deltaNEON(d *deltaStep, panels int)
func integerTileNEON(t *tile)

var dotNEON = byFormat{
	op.Q8_0: dotQ80, op.Q4_0: dotQ40, op.Q4_1: dotQ41, op.Q5_0: dotQ50, op.Q5_1: dotQ51,
	op.Q2_K: dotQ2K, op.Q3_K: dotQ3K, op.Q4_K: dotQ4K, op.Q5_K: dotQ5K, op.Q6_K: dotQ6K,
	op.AWQ: dotAWQ, op.MXFP4: dotMXFP4, op.IQ4_NL: dotIQ4NL, op.IQ4_XS: dotIQ4XS,
}

var expandNEON = byFormat{
	op.Q8_0: expandQ80, op.Q4_0: expandQ40, op.Q4_1: expandQ41, op.Q5_0: expandQ50, op.Q5_1: expandQ51,
	op.Q2_K: expandQ2K, op.Q3_K: expandQ3K, op.Q4_K: expandQ4K, op.Q5_K: expandQ5K, op.Q6_K: expandQ6K,
	op.AWQ: expandAWQ, op.MXFP4: expandMXFP4, op.IQ4_NL: expandIQ4NL, op.IQ4_XS: expandIQ4XS,
}

func dotQ80(s *stretch)
func dotQ40(s *stretch)
func dotQ41(s *stretch)
func dotQ50(s *stretch)
func dotQ51(s *stretch)
func dotQ2K(s *stretch)
func dotQ3K(s *stretch)
func dotQ4K(s *stretch)
func dotQ5K(s *stretch)
func dotQ6K(s *stretch)
func dotAWQ(s *stretch)
func dotMXFP4(s *stretch)
func dotIQ4NL(s *stretch)
func dotIQ4XS(s *stretch)

func expandQ80(s *stretch)
func expandQ40(s *stretch)
func expandQ41(s *stretch)
func expandQ50(s *stretch)
func expandQ51(s *stretch)
func expandQ2K(s *stretch)
func expandQ3K(s *stretch)
func expandQ4K(s *stretch)
func expandQ5K(s *stretch)
func expandQ6K(s *stretch)
func expandAWQ(s *stretch)
func expandMXFP4(s *stretch)
func expandIQ4NL(s *stretch)
func expandIQ4XS(s *stretch)
