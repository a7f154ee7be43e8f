package witness

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"sync"

	"github.com/weft/weft"
)

var _ = register(Witness{Name: "collectives", Family: FamilyElementwise, cases: collectiveCases})

// groupCase is a group of ranks in this process, each of which has a tensor of rows × cols.
type groupCase struct {
	ranks, rows, cols int
	dropped           int // the columns that the all-gather's result lacks
	invariant         bool
	smallLimits       bool
}

func collectiveCases() (cases []testCase) {
	for _, c := range []groupCase{
		{ranks: 2, rows: 3, cols: 7, dropped: 1},
		{ranks: 1, rows: 1, cols: 5},
		{ranks: 1, rows: 3, cols: 5, dropped: 2, invariant: true},
		{ranks: 2, rows: 1, cols: 300, invariant: true},
		{ranks: 3, rows: 1, cols: 300, dropped: 301},
		{ranks: 3, rows: 2, cols: 1, invariant: true},
		{ranks: 4, rows: 5, cols: 131, dropped: 3, invariant: true},
		{ranks: 4, rows: 9, cols: 257, invariant: true, smallLimits: true},
	} {
		name := fmt.Sprintf("ranks=%d,rows=%d,cols=%d,dropped=%d", c.ranks, c.rows, c.cols, c.dropped)
		if c.invariant {
			name += ",invariant"
		}
		if c.smallLimits {
			name += ",small-limits"
		}
		cases = append(cases, testCase{name, severalDevices, c.check})
	}
	return cases
}

// check wants exact sums, since the CPU and the emulator add in the order of the ranks.
func (c groupCase) check(t *trial) {
	wide := c.ranks*c.cols - c.dropped
	parts := make([][]float32, c.ranks)
	sum, joined := make([]float32, c.rows*c.cols), make([]float32, c.rows*wide)
	for rank := range parts {
		parts[rank] = t.normal(c.rows*c.cols, 1)
		for i, value := range parts[rank] {
			sum[i] += value
			if row, col := i/c.cols, rank*c.cols+i%c.cols; col < wide {
				joined[row*wide+col] = value
			}
		}
	}
	c.onEachRank(t, func(t *trial, rank int, group *weft.Group) {
		own, gathered := t.input(c.rows, c.cols, parts[rank]), t.output(c.rows, wide)
		reduced, copied := t.inout(c.rows, c.cols, parts[rank]), t.inout(c.rows, c.cols, parts[rank])
		t.run(func(o *weft.Ops) error {
			return errors.Join(o.AllReduce(reduced.Tensor, group), o.AllGather(gathered.Tensor, own, group), o.Broadcast(copied.Tensor, group))
		})
		t.compare(fmt.Sprintf("the sum on rank %d", rank), reduced.floats(), sum, c.cols)
		t.compare(fmt.Sprintf("the joined rows on rank %d", rank), gathered.floats(), joined, wide)
		t.compare(fmt.Sprintf("the broadcast on rank %d", rank), copied.floats(), parts[0], c.cols)
	})
}

func (c groupCase) openRank(t *trial, rank int) *weft.Device {
	env := map[string]string{}
	maps.Copy(env, t.target.env)
	if c.smallLimits {
		env[envSmallLimits] = "1"
	}
	target := t.target.variant(t.target.Variant, env)
	target.options.GPU, target.options.BatchInvariant = rank, c.invariant
	dev, err := target.open()
	t.own(dev, err)
	return dev
}

// onEachRank runs body for all the ranks at once, each in a trial of its own. An error on one rank aborts the others.
func (c groupCase) onEachRank(t *trial, body func(t *trial, rank int, group *weft.Group)) {
	trials, links := make([]*trial, c.ranks), make([][]io.ReadWriteCloser, c.ranks)
	for rank := range trials {
		trials[rank] = newTrial(t.target, c.openRank(t, rank), "collectives", "")
		if rank > 0 {
			centre, end := net.Pipe()
			links[0], links[rank] = append(links[0], centre), []io.ReadWriteCloser{end}
		}
	}
	ctx, stop := context.WithCancelCause(context.Background())
	defer stop(nil)
	var running sync.WaitGroup
	for rank, own := range trials {
		running.Go(func() {
			if err := caught(func() {
				group, err := own.dev.JoinGroup(ctx, weft.GroupOptions{Rank: rank, Ranks: c.ranks, Links: links[rank]})
				own.must(err)
				context.AfterFunc(ctx, group.Abort)
				body(own, rank, group)
			}); err != nil {
				stop(err)
			}
		})
	}
	running.Wait()
	t.must(context.Cause(ctx))
	for _, own := range trials {
		t.checks += own.checks
		t.measure(own.worst)
		for _, failure := range own.failures {
			t.fail("%s", failure)
		}
	}
}
