package checkpoint

import (
	"bytes"
	"errors"
	"io"
	"os"
	"runtime"
	"testing"

	"github.com/weft/weft/internal/mmap"
	"github.com/weft/weft/tools/modeltest"
)

// matricesOf cuts data into matrices of two tensors, and of sizes that differ.
func matricesOf(data []byte) (matrices []matrix) {
	for i := 0; len(data) > 1; i++ {
		size := min(len(data), []int{100, 3000, 2*pieceBytes + 1, 7}[i%4])
		matrices = append(matrices, matrix{{data: data[:1]}, {data: data[1:size]}})
		data = data[size:]
	}
	return matrices
}

func patterned(size int) []byte { return bytes.Repeat([]byte("0123456789abc"), size/13) }

func TestTheStagerHandsOutCopiesInOrder(t *testing.T) {
	matrices := matricesOf(patterned(10 * pieceBytes))
	for _, batchBytes := range []int{1, 5000, stageBytes} {
		s, err := startStager(matrices, batchBytes)
		check(t, err)
		for i, want := range matrices {
			got, err := s.next()
			check(t, err)
			runtime.Gosched() // lets the stager overwrite the copy, if it is going to
			for part := range want {
				if !bytes.Equal(got[part].data, want[part].data) || &got[part].data[0] == &want[part].data[0] {
					t.Fatalf("batches of %d bytes: part %d of matrix %d is no copy", batchBytes, part, i)
				}
			}
		}
		s.stop()
	}
}

func TestTheStagerReportsACutAndStopsEarly(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("a mapped file cannot be cut")
	}
	path := modeltest.WriteFile(t, t.TempDir(), "weights", patterned(10*pieceBytes))
	file, err := mmap.Open(path)
	check(t, errors.Join(err, os.Truncate(path, pieceBytes)))
	s, err := startStager(matricesOf(file.Bytes()), 1)
	check(t, err)
	for i, want := range []error{nil, nil, io.ErrUnexpectedEOF} {
		if _, err := s.next(); !errors.Is(err, want) {
			t.Errorf("matrix %d: got %v, want %v", i, err, want)
		}
	}
	s.stop()
	check(t, file.Close())
}
