//go:build !weft_checkout

package cuda

import "embed"

//go:embed *.h *.cu spill-budget.txt kernels runtime emulator
var sources embed.FS
