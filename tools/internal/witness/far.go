package witness

import (
	"fmt"
	"strconv"

	"github.com/weft/weft"
	"github.com/weft/weft/cpuref"
)

// The far cases find offsets that are worked out in 32 bits. Each is an ordinary case whose few rows
// are the last of tensors of more than 2³¹ or 2³² values. The emulator gives memory only to what is
// touched, and runs only the last blocks of each grid, so such a case costs no more than the few rows.

// stretch says that every guarded tensor of `rows` rows is really the end of one of `total`.
type stretch struct{ rows, total int }

// stridedBlocks is the widest grid of a kernel that strides. Its last blocks get the last pieces of
// work if there is a multiple of this many.
const stridedBlocks = 1 << 20

// farSMs is so many that a kernel with a block for each SM has one for each piece of its work.
const farSMs = 1 << 20

// farCase runs body with its rows stretched. The last blocks of each grid must be those of these rows.
func farCase(name string, s stretch, lastBlocks int, body func(*trial)) testCase {
	return testCase{fmt.Sprintf("far/%s,last-of=%d", name, s.total), far, func(t *trial) {
		t.reopen(farEnv(lastBlocks))
		t.stretch = s
		body(t)
	}}
}

func farEnv(lastBlocks int) map[string]string {
	return map[string]string{envLastBlocks: strconv.Itoa(lastBlocks), envCuBLAS: "0"}
}

// farRows is farCase for an op with a block a row, on tensors of more than 2³² values.
func farRows(s shape, body func(*trial, shape)) testCase {
	return farCase(s.String(), stretch{s.rows, 1<<32/s.cols + stridedBlocks}, s.rows, func(t *trial) { body(t, s) })
}

// farGather takes rows from the end of a tensor.
func farGather() testCase {
	const rows, cols, few = 1<<22 + 2, 1024, 2
	return testCase{"far/source", far, func(t *trial) {
		x, want := t.tensor(weft.F32, rows, cols), t.normal(few*cols, 1)
		t.must(t.slice(x, rows-few, rows).WriteFloats(want))
		out, at := t.output(few, cols), t.ints(few, 1, []int32{rows - 2, rows - 1})
		t.run(func(o *weft.Ops) error { return o.Gather(out.Tensor, x, at) })
		t.compare("out", out.floats(), want, cols)
	}}
}

// farTable looks up the last row of a weight. Its other rows are zeros that are never written, so they take no memory.
func farTable(f format, rows, cols, lastBlocks int) testCase {
	return farCase(f.String(), stretch{total: rows}, lastBlocks, func(t *trial) {
		last := t.matrix(f, 1, cols)
		table := matrix{format: f, rows: rows, cols: cols, data: t.zeros(rows * len(last.data))}
		copy(run(table.data, rows-1, len(last.data)), last.data)
		out, id, weight := t.output(1, cols), t.ints(1, 1, []int32{int32(rows - 1)}), t.upload(table)
		t.run(func(o *weft.Ops) error { return o.Embed(out.Tensor, id, weight, weft.EmbedOptions{}) })
		t.compare("out", out.floats(), t.decoded(last), cols)
	})
}

func farProducts() []testCase {
	const rows = 3
	add := func(p product, total int) testCase {
		return farCase(p.String(), stretch{rows, total}, rows, func(t *trial) {
			if t.target.hasWgmma() {
				env := farEnv(rows)
				env[envSMs] = strconv.Itoa(farSMs)
				t.reopen(env)
			}
			p.check(t)
		})
	}
	wide := mul(f16, rows, 32, 2048).gated(f16)
	wide.lastCols = 64 // those of the last blocks
	var cases []testCase
	for _, c := range []testCase{
		add(mul(f16, rows, 2048, 16), 1<<20+1<<18),
		add(mul(f16, rows, 32, 128).with(withResidual), 1<<24+1<<21),
		add(wide, 1<<20+64),
	} {
		cases = append(cases, c, c.withoutWgmma())
	}
	return cases
}

// farAttention puts a long span before the scene's. With 128 heads, the last 128 blocks of each
// kernel are those of the last span of several rows.
func farAttention() testCase {
	s := scene{heads: 128, kvHeads: 128, dim: 8, spans: []span{{0, 2}, {0, 1}}}
	const lead = 1<<21 + 1
	return farCase(s.String(), stretch{s.rows(), lead + s.rows()}, 128, func(t *trial) {
		spans, pages := s.layout(t)
		cache := t.cache(s.shape(pages))
		unrun := weft.Span{Rows: lead, Pages: make([]int32, pagesFor(lead))}
		s.attend(t, cache, spans, t.batch(append([]weft.Span{unrun}, spans...)...))
	})
}

func farStoreKeys() testCase {
	const rows, keyCount, cols = 2, 3, 1024
	return farCase("x", stretch{rows, 1<<21 + 8}, 1, func(t *trial) {
		values, keys := t.keyValues(rows*cols), t.guarded(weft.BF16, keyCount, cols, nil, true)
		x, at := t.input(rows, cols, values), t.ints(rows, 1, []int32{1, 2})
		t.run(func(o *weft.Ops) error { return o.StoreKeys(keys.Tensor, x, at) })
		t.compare("keys", keys.floats()[cols:], values, cols)
	})
}

func farIndexCases() []testCase {
	tiled, plain := indexer{8, 8, 128, 1024}, indexer{4, 1, 65, 64}
	return []testCase{
		farCase(tiled.String(), stretch{tiled.rows, 1<<21 + 8}, 1, tiled.check),
		farCase(plain.String(), stretch{plain.rows, 1<<25 + 4*stridedBlocks}, 1, plain.check),
	}
}

func farSelectCases() (cases []testCase) {
	for _, s := range []selection{{2, 4096, 5}, {2, 9216, 5}} {
		cases = append(cases, farCase(s.String(), stretch{s.rows, 1<<32/s.cols + 3}, s.rows, func(t *trial) { s.check(t, scorePatterns[:1]) }))
	}
	return cases
}

func farLatentCases() []testCase {
	tiled, plain := latent{2, 16, 64, 64, 3, 9}, latent{2, 8, 65, 65, 3, 9}
	// On so many SMs a block's share of the far keys is short.
	keys := func(dim int) testCase {
		return testCase{fmt.Sprint("far/keys,dim=", dim), far, func(t *trial) {
			t.reopen(map[string]string{envLastBlocks: "1", envSMs: "1024"})
			checkFarKeys(t, 1<<24+1<<17, 8, dim)
		}}
	}
	return []testCase{
		farCase(tiled.String(), stretch{tiled.rows, 1<<21 + 2}, tiled.rows, tiled.check),
		farCase(plain.String(), stretch{plain.rows, 1<<22 + stridedBlocks}, plain.rows, plain.check),
		keys(128), keys(129),
	}
}

// checkHugeTensor doubles a tensor in place and gathers from its end. Only a few rows cross the bus.
func checkHugeTensor(t *trial) {
	const rows, cols, few = 1<<19 + 3, 4096, 5
	x, values := t.tensor(weft.F32, rows, cols), t.normal(few*cols, 1)
	t.must(t.slice(x, rows-few, rows).WriteFloats(values))
	t.must(t.dev.Add(x, x, x))
	out, at, want := t.output(few, cols), t.ints(few, 1, []int32{rows - 5, rows - 4, rows - 3, rows - 2, rows - 1}), make([]float32, few*cols)
	t.must(cpuref.Add(want, values, values))
	t.run(func(o *weft.Ops) error { return o.Gather(out.Tensor, x, at) })
	t.compare("out", out.floats(), want, cols)
}
