package cpu

import (
	"errors"

	"github.com/weft/weft/internal/op"
)

func (k *kernels) LayerNorm(*op.LayerNorm) error                   { return errors.ErrUnsupported }
func (k *kernels) EncoderAttention(*op.EncoderAttention) error     { return errors.ErrUnsupported }
func (k *kernels) EncoderFeedForward(*op.EncoderFeedForward) error { return errors.ErrUnsupported }
func (k *kernels) Pool(*op.Pool) error                             { return errors.ErrUnsupported }
