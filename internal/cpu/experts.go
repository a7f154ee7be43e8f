package cpu

import (
	"errors"

	"github.com/weft/weft/internal/op"
)

func (k *kernels) Experts(*op.Experts) error { return errors.ErrUnsupported }
