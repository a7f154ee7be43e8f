//go:build !unix

package witness

import "errors"

func (r *rank) freeze() error { return errors.ErrUnsupported }
