package weft

import (
	"context"

	"github.com/weft/weft/internal/op"
)

// hostGroup is the collectives of the CPU backends. Every rank sends its values to rank 0, which puts them together in the
// order of the ranks and sends the result back.
type hostGroup struct {
	*links
	arrived []float32 // on rank 0, what one of the others has sent
}

func (h *host) joinGroup(_ context.Context, l *links) (group, error) {
	return &hostGroup{links: l}, nil
}

// collective is the kind of a call, as the ranks tell it to each other.
type collective int32

const (
	allReduce collective = iota
	allGather
	broadcast
)

var collectiveNames = [...]string{allReduce: "AllReduce", allGather: "AllGather", broadcast: "Broadcast"}

// collect brings rank 0 the values of each other rank in turn, which take gets there. It first checks that they make the
// same call, since a link would otherwise be read out of step from then on.
func (g *hostGroup) collect(kind collective, out, x *op.Tensor, values []float32, take func(rank int, values []float32)) error {
	name := collectiveNames[kind]
	if err := g.checkOpen(name); err != nil {
		return err
	}
	own := [...]int32{int32(kind), int32(x.Rows), int32(x.Cols), int32(out.Cols)}
	if g.rank > 0 {
		if err := g.send(name, 0, asBytes(own[:])); err != nil || len(values) == 0 {
			return err
		}
		return g.send(name, 0, asBytes(values))
	}
	if len(values) > len(g.arrived) {
		g.arrived = make([]float32, len(values))
	}
	arrived := g.arrived[:len(values)]
	for rank := 1; rank < g.ranks; rank++ {
		theirs := own
		if err := g.receive(name, rank, asBytes(theirs[:])); err != nil {
			return err
		}
		if theirs != own {
			g.close()
			return errorf(ErrDevice, "%s: rank %d calls another collective, or this one with other shapes than %d×%d", name, rank, x.Rows, x.Cols)
		}
		if err := g.receive(name, rank, asBytes(arrived)); err != nil {
			return err
		}
		take(rank, arrived)
	}
	return nil
}

func (g *hostGroup) allReduce(x *op.Tensor) error {
	err := g.collect(allReduce, x, x, x.F32, func(_ int, values []float32) {
		for i, value := range values {
			x.F32[i] += value
		}
	})
	if err != nil {
		return err
	}
	return g.spread(collectiveNames[allReduce], asBytes(x.F32))
}

func (g *hostGroup) allGather(out, x *op.Tensor) error {
	place := func(rank int, values []float32) {
		first := min(rank*x.Cols, out.Cols)
		for row := range x.Rows {
			copy(out.F32[row*out.Cols:][first:out.Cols], values[row*x.Cols:][:x.Cols])
		}
	}
	if err := g.collect(allGather, out, x, x.F32, place); err != nil {
		return err
	}
	if g.rank == 0 {
		place(0, x.F32)
	}
	return g.spread(collectiveNames[allGather], asBytes(out.F32))
}

func (g *hostGroup) broadcast(x *op.Tensor) error {
	if err := g.collect(broadcast, x, x, nil, func(int, []float32) {}); err != nil {
		return err
	}
	return g.spread(collectiveNames[broadcast], asBytes(x.F32))
}

// Closing the links, which Group.Abort does, is all that these two would have to do.
func (g *hostGroup) abort()      {}
func (g *hostGroup) free() error { return nil }
