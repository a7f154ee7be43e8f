//go:build unix && !aix

package hub

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

func systemLock(f *os.File) (bool, error) {
	err := unix.Flock(int(f.Fd()), unix.LOCK_EX|unix.LOCK_NB)
	switch {
	case errors.Is(err, unix.EWOULDBLOCK), errors.Is(err, unix.EINTR):
		return false, nil
	case errors.Is(err, unix.ENOLCK):
		return false, errors.ErrUnsupported // NFS without its lock service
	}
	return err == nil, err
}
