//go:build !windows

package hub

import "os"

// createSparse makes a file in dir that may have holes, and that goes once it is closed and unmapped.
func createSparse(dir string) (*os.File, error) {
	f, err := os.CreateTemp(dir, "weft-*.tmp")
	if err == nil {
		_ = os.Remove(f.Name()) // at worst it is left with the other temporary files
	}
	return f, err
}
