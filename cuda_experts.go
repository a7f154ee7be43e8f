//go:build cuda && cgo

package weft

import (
	"errors"

	"github.com/weft/weft/internal/op"
)

func (g *gpu) Experts(*op.Experts) error { return errors.ErrUnsupported }
