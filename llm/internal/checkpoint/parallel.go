package checkpoint

import (
	"cmp"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/weft/weft/internal/mmap"
)

// inParallel shares out tasks, which may read the mapped files, among up to so many workers.
func inParallel(workers, tasks int, do func(task int) error) error {
	errs := make([]error, min(workers, tasks))
	var next atomic.Int64
	var working sync.WaitGroup
	for worker := range errs {
		working.Go(func() {
			errs[worker] = mmap.Guard(func() error {
				for task := next.Add(1) - 1; task < int64(tasks); task = next.Add(1) - 1 {
					if err := do(int(task)); err != nil {
						return err
					}
				}
				return nil
			})
		})
	}
	working.Wait()
	return cmp.Or(errs...)
}

// eachPiece has all the cores go through data, which is not in a file.
func eachPiece(data []byte, do func(piece []byte)) {
	pieces := slices.Collect(slices.Chunk(data, pieceBytes))
	_ = inParallel(runtime.GOMAXPROCS(0), len(pieces), func(i int) error { // it reads no file, so it cannot fail
		do(pieces[i])
		return nil
	})
}
