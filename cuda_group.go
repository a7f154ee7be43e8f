//go:build cuda && cgo

package weft

import "context"

func (g *gpu) joinGroup(context.Context, *links) (group, error) {
	return nil, errorf(ErrUnavailable, "JoinGroup: the kernel library has no groups")
}
