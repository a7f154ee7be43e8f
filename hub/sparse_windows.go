package hub

import (
	"crypto/rand"
	"os"
	"path/filepath"

	"golang.org/x/sys/windows"
)

// createSparse makes a file in dir that may have holes, and that goes once it is closed and unmapped.
func createSparse(dir string) (*os.File, error) {
	const flags = os.O_RDWR | os.O_CREATE | os.O_EXCL | windows.O_FILE_FLAG_DELETE_ON_CLOSE
	f, err := os.OpenFile(filepath.Join(dir, "weft-"+rand.Text()+".tmp"), flags, 0o600)
	if err != nil {
		return nil, err
	}
	var returned uint32
	if err := windows.DeviceIoControl(windows.Handle(f.Fd()), windows.FSCTL_SET_SPARSE, nil, 0, nil, 0, &returned, nil); err != nil {
		_ = f.Close()
		return nil, &os.PathError{Op: "make sparse", Path: f.Name(), Err: err}
	}
	return f, nil
}
