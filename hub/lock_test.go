//go:build unix

package hub

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/gofrs/flock"
)

func replaceTryLock(t *testing.T, replacement func(*flock.Flock) (bool, error)) {
	original := tryLock
	tryLock = replacement
	t.Cleanup(func() { tryLock = original })
}

func mustLock(t *testing.T, path string) {
	t.Helper()
	unlock, err := lock(t.Context(), path, func() {})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(unlock)
}

// wantHeld tries to take the lock, and cancels as soon as it has to wait.
func wantHeld(t *testing.T, path string) {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	if _, err := lock(ctx, path, cancel); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, want a wait that is cancelled", err)
	}
}

func TestWaitingForALockCanBeCancelled(t *testing.T) {
	path := filepath.Join(t.TempDir(), "a.lock")
	mustLock(t, path)
	wantHeld(t, path)
}

func TestALockOnADeletedFileIsTakenAgain(t *testing.T) {
	path := filepath.Join(t.TempDir(), "a.lock")
	deleted := false
	replaceTryLock(t, func(file *flock.Flock) (bool, error) {
		locked, err := file.TryLock()
		if !deleted {
			deleted = true
			err = errors.Join(err, os.Remove(path))
		}
		return locked, err
	})
	mustLock(t, path)
	wantHeld(t, path)
}

func TestOtherUsersCanOpenALockFile(t *testing.T) {
	defer syscall.Umask(syscall.Umask(0o002))
	path := filepath.Join(t.TempDir(), "a.lock")
	mustLock(t, path)
	info, err := os.Stat(path)
	if err != nil {
		t.Fatal(err)
	}
	if mode := info.Mode().Perm(); mode != 0o664 {
		t.Errorf("the mode is %o, want 664", mode)
	}
}

func TestALockFileThatCannotBeOpenedIsAnError(t *testing.T) {
	if _, err := lock(t.Context(), t.TempDir(), func() {}); !errors.Is(err, syscall.EISDIR) {
		t.Errorf("got %v", err)
	}
}

func TestConcurrentPullsWithoutLocks(t *testing.T) {
	replaceTryLock(t, func(*flock.Flock) (bool, error) { return false, syscall.ENOLCK })
	_, c := newHub(t, model())
	pullTogether(t, c)
	if blobs, err := os.ReadDir(newCache(c.CacheDir, repo).blob("")); len(blobs) != len(model()) {
		t.Errorf("the blobs are %v (%v)", blobs, err)
	}
}
