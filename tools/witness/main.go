// Witness checks a backend against cpuref, or times its ops.
//
//	witness [-backend B] [-family F] [-variant V] [-run REGEXP] [-quick] [-large] [-v | -json | -tsv]
//	        [-jobs N] [-failfast] [-idle] [-list | -list-gpu | -info]
//	witness bench [-backend B] [-family F] [-variant V] [-run REGEXP] [-time D] [-json]
//	              [-baseline FILE] [-save [-passes N] | -tolerance SHARE | -compare=false]
//
// It exits 0 if every case passed, 1 on a failure, 2 on wrong usage, and 3 if there was no device
// or a case was skipped. A pass on the emulator exits 0 too, and says that it is not a GPU pass.
package main

import (
	"os"

	"github.com/weft/weft/tools/witness/runner"
)

func main() { os.Exit(runner.Run(os.Args[1:], os.Stdout, os.Stderr)) }
