//go:build cuda && cgo

package weft

import (
	"errors"

	"github.com/weft/weft/internal/op"
)

func (g *gpu) Join(*op.Join) error { return errors.ErrUnsupported }

func (g *gpu) Copy(*op.Copy) error { return errors.ErrUnsupported }
