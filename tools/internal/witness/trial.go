package witness

import (
	"cmp"
	"errors"
	"fmt"
	"hash/fnv"
	"io"
	"math/rand/v2"
	"slices"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/ref"
)

// trial is the state of one case while it runs.
type trial struct {
	witness, name string

	target *Target
	dev    *weft.Device
	rand   *rand.Rand
	once   bool // run does not repeat the ops as a graph

	floors floor
	floor  float64
	// typical, if set, is the least that a row's size is taken to be. A row of a few values can be
	// near zero by chance, and its relative error then means nothing.
	typical float64

	stretch    stretch
	regrouping regrouping

	owned   []io.Closer
	buffers []*buffer

	checks        int
	worst, cosine float64
	failures      []string
}

func newTrial(target *Target, dev *weft.Device, witness, name string) *trial {
	seed := fnv.New64a()
	seed.Write([]byte(witness + "/" + name))
	t := &trial{witness: witness, name: name, target: target, dev: dev, floors: floors[witness], cosine: 1}
	t.rand = rand.New(rand.NewPCG(seed.Sum64(), 0))
	t.setCoarse(false)
	return t
}

// setCoarse chooses the floor for integer activations on the CPU, or for bfloat16 on a GPU.
func (t *trial) setCoarse(coarse bool) { t.floor = t.floors.of(t.target.Info.Backend, coarse) }

// abort carries an error out of a case, as testing's FailNow does.
type abort struct{ err error }

// must ends the case if err is not nil.
func (t *trial) must(err error) {
	if err != nil {
		panic(abort{err})
	}
}

// caught returns the error that ended do.
func caught(do func()) (err error) {
	defer func() {
		switch r := recover().(type) {
		case nil:
		case abort:
			err = r.err
		default:
			panic(r)
		}
	}()
	do()
	return nil
}

// attempt runs a case and frees what it made.
func (t *trial) attempt(body func(*trial)) error {
	err := caught(func() { body(t) })
	err = cmp.Or(err, t.dev.Sync())
	for _, resource := range slices.Backward(t.owned) {
		err = cmp.Or(err, resource.Close())
	}
	if err == nil && t.checks == 0 {
		return errors.New("the case checked nothing")
	}
	return err
}

// fail notes a failure and lets the case go on.
func (t *trial) fail(format string, args ...any) {
	t.checks++
	if len(t.failures) < 3 {
		t.failures = append(t.failures, fmt.Sprintf(format, args...))
	}
}

// require is fail unless ok.
func (t *trial) require(ok bool, format string, args ...any) {
	if t.checks++; !ok {
		t.fail(format, args...)
	}
}

// own takes the results of a constructor, and closes the resource when the case ends.
func (t *trial) own(resource io.Closer, err error) {
	t.must(err)
	t.owned = append(t.owned, resource)
}

// reopen moves the case to a device of its own, with more switches set. It comes before the first tensor.
func (t *trial) reopen(env map[string]string) { t.dev = t.another(env) }

func (t *trial) parallel(n int, do func(i int)) {
	t.must(ref.Parallel(n, func(i int) error { return caught(func() { do(i) }) }))
}

func (t *trial) record(ops func(*weft.Ops) error) *weft.Graph {
	graph, err := t.dev.Record(ops)
	t.own(graph, err)
	return graph
}

// run calls ops directly, and keeps the results in the case's buffers. It then starts again from
// the same contents and replays ops as a graph, which must give the same bits.
func (t *trial) run(ops func(*weft.Ops) error) {
	t.must(ops(&t.dev.Ops))
	results := make([][]uint32, len(t.buffers))
	for i, b := range t.buffers {
		results[i] = t.readChecked(b)
	}
	if !t.once {
		t.replay(ops, results)
	}
	if t.regrouping.rows > 0 {
		t.regroup(ops, results)
	}
	for i, b := range t.buffers {
		if b.writable {
			b.words = results[i]
		}
	}
}

func (t *trial) replay(ops func(*weft.Ops) error, results [][]uint32) {
	for _, b := range t.buffers {
		if b.writable {
			t.must(b.write())
		}
	}
	t.must(t.record(ops).Replay())
	for i, b := range t.buffers {
		if b.writable {
			t.sameBits(b.name+", replayed as a graph", b.inside(t.readChecked(b)), b.inside(results[i]), b.cols)
		}
	}
}
