package hub

import (
	"context"
	"os"
	"path/filepath"
	"time"
)

// tryLock is a variable so that a test can play a file system without locks.
var tryLock = systemLock

// lock takes the kind of lock that Python's filelock takes, which the system
// drops if the process dies. It calls waiting while another holds it. On a file
// system without locks, the error is errors.ErrUnsupported.
func lock(ctx context.Context, path string, waiting func()) (unlock func(), err error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return nil, err
	}
	for {
		f, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o666)
		if err != nil {
			return nil, err
		}
		locked, err := tryLock(f)
		if locked && stillNamed(f, path) {
			return func() { _ = f.Close() }, nil
		}
		_ = f.Close()
		if err != nil {
			return nil, err
		}
		waiting()
		if err := sleep(ctx, 50*time.Millisecond); err != nil {
			return nil, err
		}
	}
}

// stillNamed guards against a holder that deletes the file on release, which
// would leave us with a lock that nobody else can see.
func stillNamed(f *os.File, path string) bool {
	held, err := f.Stat()
	if err != nil {
		return false
	}
	named, err := os.Stat(path)
	return err == nil && os.SameFile(held, named)
}
