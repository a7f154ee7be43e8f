//go:build !purego

package cpu

import (
	"sync"

	"golang.org/x/sys/cpu"
)

const integerTileRows = 6

// assemblyLoops returns the sets that the processor has, the fastest last.
func assemblyLoops() []*loops {
	has := &cpu.X86
	if !has.HasAVX2 || !has.HasFMA || !hasF16C() {
		return nil
	}
	sets := []*loops{avx2Loops()}
	if has.HasAVXVNNI {
		sets = append(sets, avxVNNILoops())
	}
	if !has.HasAVX512F || !has.HasAVX512BW || !has.HasAVX512DQ || !has.HasAVX512VL || !has.HasAVX512VNNI {
		return sets
	}
	sets = append(sets, avx512Loops())
	if has.HasAMXTile && has.HasAMXInt8 && has.HasAMXBF16 && has.HasAVX512VBMI {
		sets = append(sets, amxLoops())
	}
	return sets
}

func avx2Loops() *loops {
	l := vectorLoops("avx2", "AVX2")
	l.softmax, l.transpose = softmaxAVX2, transposeAsm
	l.floatProduct = floatTiles{narrow: floatTileAVX2, wide: wideTileAVX2, wideRows: 1}.product
	l.delta = deltaPanels(deltaAVX2).step
	l.integer = &integerLoops{
		quantise: quantise, dot: dotAVX2,
		tiling: tiling{expand: expandAVX2, tile: integerTileAVX2, rows: integerTileRows, panels: 1, blocks: 16},
	}
	return l
}

func avxVNNILoops() *loops {
	l := avx2Loops()
	l.name, l.title = "avxvnni", "AVX-VNNI"
	l.integer.dot, l.integer.tile = dotAVXVNNI, integerTileAVXVNNI
	return l
}

// avx512Loops widen BF16 weights to float32. VDPBF16PS would need its inputs in bfloat16 too, and so three times the
// products for the same accuracy.
func avx512Loops() *loops {
	l := vectorLoops("avx512", "AVX-512")
	l.expSum, l.gate, l.gelu = expSumWide, gateWide, geluWide
	l.softmax, l.transpose = softmaxAVX512, transposeAsm
	l.floatProduct = floatTiles{narrow: floatTileAVX512, wide: wideTileAVX512, wideRows: floatTileRows}.product
	l.delta = deltaPanels(deltaAVX512).step
	l.integer = &integerLoops{
		quantise: quantise, dot: dotAVX512, wideDot: wideDotAVX512,
		tiling: tiling{expand: expandAVX512, tile: integerTileAVX512, rows: integerTileRows, panels: 2, blocks: 8},
	}
	return l
}

var amxPermitted = sync.OnceValue(permitAMX)

func amxLoops() *loops {
	l := avx512Loops()
	l.name, l.title, l.enable = "amx", "AMX", amxPermitted
	l.matrix = &matrixLoops{
		splitDigits: splitDigitsAMX, splitTerms: splitTermsAMX, pairTile: pairTileAMX,
		tiling: tiling{expand: expandBytesAMX, tile: digitTileAMX, rows: taskRows, panels: 1, blocks: 32},
	}
	return l
}

func transposeAsm(panel, x []float32, rows, stride int, factor float32) {
	cols := len(panel) / lanes
	if rows < lanes || cols%4 != 0 {
		transposeGo(panel, x, rows, stride, factor)
		return
	}
	_ = x[(lanes-1)*stride+cols-1]
	transposeAVX2(&panel[0], &x[0], stride, cols/4, factor)
}

// wideVector is vector for AVX-512, which gives each value the bits that AVX2 does.
const wideVector = 16

func expSumWide(out, x []float32, shift, factor float32) float32 {
	n := len(out) &^ (wideVector - 1)
	sum := expSumAVX512(out[:n], x[:n], shift, factor)
	if n < len(out) {
		sum += expSumAsm(out[n:], x[n:], shift, factor)
	}
	return sum
}

func gateWide(out, gate, up []float32, linear, cubic float32) {
	n := len(out) &^ (wideVector - 1)
	gateAVX512(out[:n], gate[:n], up[:n], linear, cubic)
	if n < len(out) {
		gateAsm(out[n:], gate[n:], up[n:], linear, cubic)
	}
}

func geluWide(out, x []float32) {
	n := len(out) &^ (wideVector - 1)
	geluAVX512(out[:n], x[:n])
	if n < len(out) {
		geluAsm(out[n:], x[n:])
	}
}

// digitTiles shapes the registers for quantised weights: four of sums, two of digits and two of weights.
//
//nolint:unused // the assembly reads it
var digitTiles = tileShapes{
	palette:  1,
	rowBytes: [16]uint16{cacheLine, cacheLine, cacheLine, cacheLine, blockCols, blockCols, cacheLine, cacheLine},
	rows:     [16]byte{matrixRows, matrixRows, matrixRows, matrixRows, matrixRows, matrixRows, blockCols / 4, blockCols / 4},
}
