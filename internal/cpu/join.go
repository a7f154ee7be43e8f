package cpu

import (
	"errors"

	"github.com/weft/weft/internal/op"
)

func (k *kernels) Join(*op.Join) error { return errors.ErrUnsupported }

func (k *kernels) Copy(*op.Copy) error { return errors.ErrUnsupported }
