//go:build unix

package cpu

import (
	"errors"
	"io"
	"os"
	"testing"

	"github.com/weft/weft/internal/mmap"
	"github.com/weft/weft/internal/op"
	"github.com/weft/weft/tools/modeltest"
)

// Only the second half is lost, which is where the pool's helpers start.
func TestAWeightFromAFileThatWasCut(t *testing.T) {
	const rows, cols = 4096, 256
	path := modeltest.WriteFile(t, t.TempDir(), "weights", make([]byte, 4*rows*cols))
	file, err := mmap.Open(path)
	succeed(t, errors.Join(err, os.Truncate(path, 2*rows*cols)))
	defer func() { succeed(t, file.Close()) }()
	k := openBackend(t, Implementations()[0], 4)
	if _, err := k.NewWeight(op.WeightData{Type: op.F32, Rows: rows, Cols: cols, Data: file.Bytes()}); !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("got %v, want io.ErrUnexpectedEOF", err)
	}
	held(t)(k.NewWeight(op.WeightData{Type: op.F32, Rows: rows / 2, Cols: cols, Data: file.Bytes()[:2*rows*cols]}))
}
