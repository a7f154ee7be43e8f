package main

// These repeat sizes that package cpu defines. The generated Go file does not compile if one differs.
const (
	lanes           = 16
	blockCols       = 32
	inputLimit      = 1<<14 - 1
	floatTileRows   = 6
	integerTileRows = 6
	widePanels      = 4
	matrixRows      = 16
	bf16Terms       = 3
	powerTerms      = 6
	geluTerms       = 9

	inputBytes     = 80 // an inputBlock
	inputScale     = 64
	inputSums      = 68
	expandedBytes  = 1088 // an expandedBlock
	expandedScales = 1024
)

// shared pairs each of those with its expression in package cpu.
var shared = []struct {
	expression string
	value      int
}{
	{"lanes", lanes}, {"blockCols", blockCols}, {"inputLimit", inputLimit},
	{"floatTileRows", floatTileRows}, {"integerTileRows", integerTileRows}, {"widePanels", widePanels}, {"matrixRows", matrixRows},
	{"bf16Terms", bf16Terms}, {"len(powerSeries)", powerTerms}, {"len(geluSeries)", geluTerms},
	{"unsafe.Sizeof(inputBlock{})", inputBytes},
	{"unsafe.Offsetof(inputBlock{}.scale)", inputScale},
	{"unsafe.Offsetof(inputBlock{}.sums)", inputSums},
	{"unsafe.Sizeof(expandedBlock{})", expandedBytes},
	{"unsafe.Offsetof(expandedBlock{}.scales)", expandedScales},
}

// structs are the types of package cpu that signatures point to. Their fields' offsets come from go_asm.h.
var structs = []string{"deltaStep", "digitBlock", "floatProduct", "inputBlock", "pairTile", "stretch", "termBlock", "tile"}

// line is the bytes of a cache line, of a row of 16 words, and of a row of an AMX tile.
const line = 64

// pairedColumn returns the place of a column among the codes of an input block.
//
// VPMADDWD multiplies pairs of 16-bit codes. Splitting a quad of weights into its even and odd bytes pairs columns 0 and
// 2, then 1 and 3, so input blocks and expanded blocks keep their codes in that order.
func pairedColumn(col int) int { return col&^3 + [4]int{0, 2, 1, 3}[col%4] }
