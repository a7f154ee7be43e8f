package checkpoint

import (
	"fmt"
	"runtime"
	"slices"
	"sync"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/mmap"
)

const (
	stageBytes = 128 << 20 // a batch has at most this much, unless one matrix is larger
	pieceBytes = 2 << 20   // what one core copies at a time: a huge page
	maxCopiers = 8         // unless they convert as well
)

// stager copies matrices out of the files, ahead of the one thread that feeds a GPU. That thread then meets no page
// faults, and the C library never reads a mapping, where a file that is cut short would end the process.
//
// There are two buffers. Other cores fill one with the next batch of matrices while the GPU is fed from the other.
type stager struct {
	buffers [2][]byte
	// filled has no room, so a batch is handed over only when the one before it is used up, and its buffer is free.
	filled   chan batch
	current  batch // what is left of it
	stopping chan struct{}
	filling  sync.WaitGroup
}

// batch is the copies in one buffer, which are good only if err is nil.
type batch struct {
	matrices []matrix
	err      error
}

// startStager begins to copy matrices, in batches of about that many bytes.
func startStager(matrices []matrix, batchBytes int) (*stager, error) {
	s := &stager{filled: make(chan batch), stopping: make(chan struct{})}
	batches, sizes := inBatches(matrices, batchBytes)
	for i, size := range sizes[:min(len(sizes), len(batches))] {
		var err error
		if s.buffers[i], err = mmap.Allocate(size, true); err != nil {
			s.stop()
			return nil, fmt.Errorf("%w: the system refused %d MB to copy the weights through: %w", weft.ErrOutOfMemory, size>>20, err)
		}
	}
	s.filling.Go(func() {
		for i, matrices := range batches {
			select {
			case s.filled <- fill(s.buffers[i%len(s.buffers)], matrices):
			case <-s.stopping:
				return
			}
		}
	})
	return s, nil
}

// inBatches cuts matrices into runs of at most limit bytes, or of one matrix. The two buffers take turns, and sizes
// says what each must hold, so that one huge matrix makes only one of them huge.
func inBatches(matrices []matrix, limit int) (batches [][]matrix, sizes [2]int) {
	for len(matrices) > 0 {
		count, bytes := 1, matrices[0].size()
		for count < len(matrices) && bytes+matrices[count].size() <= limit {
			bytes += matrices[count].size()
			count++
		}
		turn := len(batches) % len(sizes)
		sizes[turn] = max(sizes[turn], bytes)
		batches = append(batches, matrices[:count])
		matrices = matrices[count:]
	}
	return batches, sizes
}

// piece is what one core copies at a time.
type piece struct {
	to, from   []byte
	becomesF16 bool
}

// fill copies matrices into buffer, end to end.
func fill(buffer []byte, matrices []matrix) (b batch) {
	var pieces []piece
	for _, m := range matrices {
		copied := slices.Clone(m)
		for i, t := range m {
			becomesF16 := t.becomesF16 != nil && t.becomesF16()
			if becomesF16 {
				copied[i].dtype = "F16"
			}
			copied[i].data = buffer[:len(t.data)]
			for from := range slices.Chunk(t.data, pieceBytes) {
				pieces, buffer = append(pieces, piece{buffer[:len(from)], from, becomesF16}), buffer[len(from):]
			}
		}
		b.matrices = append(b.matrices, copied)
	}
	b.err = copyPieces(pieces)
	return b
}

// copyPieces uses several cores, but leaves one to the thread that feeds the GPU.
func copyPieces(pieces []piece) error {
	workers := max(1, runtime.GOMAXPROCS(0)-1)
	if !slices.ContainsFunc(pieces, func(p piece) bool { return p.becomesF16 }) {
		workers = min(workers, maxCopiers)
	}
	return inParallel(workers, len(pieces), func(i int) error {
		p := pieces[i]
		copy(p.to, p.from)
		if p.becomesF16 {
			toHalves(p.to)
		}
		return nil
	})
}

// next returns the copy of the next matrix, which lasts until next is called again.
func (s *stager) next() (matrix, error) {
	if len(s.current.matrices) == 0 {
		s.current = <-s.filled
	}
	m := s.current.matrices[0]
	s.current.matrices = s.current.matrices[1:]
	return m, s.current.err
}

// stop ends the copying and frees the buffers.
func (s *stager) stop() {
	close(s.stopping)
	s.filling.Wait()
	for _, buffer := range s.buffers {
		if buffer != nil {
			_ = mmap.Free(buffer) // it fails only for memory that was not allocated
		}
	}
}
