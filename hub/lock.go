package hub

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/gofrs/flock"
)

const lockPollInterval = 50 * time.Millisecond

// tryLock is a variable so that a test can imitate a file system without locks.
var tryLock = (*flock.Flock).TryLock

// lock takes the kind of lock that Python's filelock takes, which the system
// drops if the process dies. It calls waiting while another holds it. On a file
// system without locks, the error is errors.ErrUnsupported.
func lock(ctx context.Context, path string, waiting func()) (unlock func(), err error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return nil, err
	}
	// NFS locks only a file that is open for writing. The mode leaves it to the
	// umask whether other users of a shared cache can open the file too.
	file := flock.New(path, flock.SetFlag(os.O_RDWR|os.O_CREATE), flock.SetPermissions(0o666))
	unlock = func() { _ = file.Unlock() } // the system drops the lock at exit in any case
	for {
		locked, err := tryLock(file)
		if err != nil && !errors.Is(err, syscall.EINTR) {
			return nil, lockError(err)
		}
		if locked && stillAtItsPath(file) {
			return unlock, nil
		}
		unlock()
		waiting()
		if err := sleep(ctx, lockPollInterval); err != nil {
			return nil, err
		}
	}
}

// lockError tells a file that cannot be opened from one that opens but cannot
// be locked, as on NFS without its lock service.
func lockError(err error) error {
	if _, cannotOpen := errors.AsType[*fs.PathError](err); cannotOpen {
		return err
	}
	return errors.ErrUnsupported
}

// stillAtItsPath reports whether the locked file is the one that others will
// open. The previous holder may have deleted it on release, and a lock on a
// deleted file keeps nobody out.
func stillAtItsPath(file *flock.Flock) bool {
	held, err := file.Stat()
	if err != nil {
		return false
	}
	atPath, err := os.Stat(file.Path())
	return err == nil && os.SameFile(held, atPath)
}
