//go:build (!unix && !windows) || aix

package hub

import (
	"errors"
	"os"
)

func systemLock(*os.File) (bool, error) { return false, errors.ErrUnsupported }
