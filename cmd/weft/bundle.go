//go:build weft_bundle

package main

import (
	"os"
	"path/filepath"

	"github.com/weft/weft/tools/witness/runner"
)

// In the archive that make cuda-bundle packs, weft and witness are two names of one file, since each would otherwise carry
// the whole library. No other build has this.
func init() {
	if filepath.Base(os.Args[0]) == "witness" {
		os.Exit(runner.Run(os.Args[1:], os.Stdout, os.Stderr))
	}
}
