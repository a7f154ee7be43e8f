package cpu

import (
	"errors"

	"github.com/weft/weft/internal/op"
)

func (k *kernels) ShortConv(*op.ShortConv) error { return errors.ErrUnsupported }

func (k *kernels) DeltaNet(*op.DeltaNet) error { return errors.ErrUnsupported }
