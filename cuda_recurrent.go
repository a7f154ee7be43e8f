//go:build cuda && cgo

package weft

import (
	"errors"

	"github.com/weft/weft/internal/op"
)

func (g *gpu) ShortConv(*op.ShortConv) error { return errors.ErrUnsupported }

func (g *gpu) DeltaNet(*op.DeltaNet) error { return errors.ErrUnsupported }
