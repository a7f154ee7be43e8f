package witness

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/weft/weft"
	"github.com/weft/weft/cpuref"
)

// encoderBlock is a call of EncoderAttention if it has heads, and else of EncoderFeedForward.
type encoderBlock struct {
	texts   []int // the rows of each
	k       int
	formats []format // which the weights take in turn
	values  pattern
	bare    bool // nothing has a bias

	heads, reach int // a reach of 0 means no position bias
	width        int // of all the heads, or of the inner values
	activation   weft.Activation
}

const (
	// loudInner takes the inner values far along both tails of the activation.
	loudInner pattern = "loud-inner"
	// farFromZero gives rows a mean that is large beside their spread, which spoils a variance taken in one pass.
	farFromZero pattern = "far-from-zero"
)

var activationNames = [...]string{weft.GELUTanh: "gelu-tanh", weft.GELU: "gelu"}

func (b encoderBlock) String() string {
	name := fmt.Sprintf("%v/rows=%d,k=%d", b.formats, b.rows(), b.k)
	if b.heads == 0 {
		name += fmt.Sprintf(",width=%d,%s", b.width, activationNames[b.activation])
	} else {
		name += fmt.Sprintf(",texts=%d,heads=%d,reach=%d", len(b.texts), b.heads, b.reach)
		if b.width < b.k {
			name += fmt.Sprint(",width=", b.width)
		}
	}
	if b.bare {
		name += ",no-bias"
	}
	return strings.NewReplacer("[", "", "]", "", " ", "+").Replace(name) + b.values.suffix()
}

func (b encoderBlock) at(tier tier) testCase { return testCase{b.String(), tier, b.check} }

func (b encoderBlock) rows() (rows int) {
	for _, text := range b.texts {
		rows += text
	}
	return rows
}

// bias draws one, for the device and for cpuref. If the block has none, the second is zeros.
func (b encoderBlock) bias(t *trial, n int) (*weft.Tensor, []float32) {
	if b.bare {
		return nil, make([]float32, n)
	}
	values := t.normal(n, 0.2)
	return t.input(1, n, values), values
}

// norm draws a layer norm, and returns it with cpuref's result for x.
func (b encoderBlock) norm(t *trial, x []float32) (weft.LayerNorm, []float32) {
	weight, normed := t.normWeight(b.k), make([]float32, len(x))
	if b.values == loudInner {
		cpuref.Scale(weight, 6)
	}
	tensor, bias := b.bias(t, b.k)
	t.must(cmp.Or(cpuref.LayerNorm(normed, x, weight, normEps), cpuref.Add(normed, normed, bias)))
	return weft.LayerNorm{Weight: t.input(1, b.k, weight), Bias: tensor, Eps: normEps}, normed
}

// linear draws the block's layer number i, and returns it with cpuref's result for x.
func (b encoderBlock) linear(t *trial, i, outputs int, x []float32) (weft.Linear, []float32) {
	rows := b.rows()
	m := t.matrix(b.formats[i%len(b.formats)], outputs, len(x)/rows)
	weights, result := t.decoded(m), make([]float32, rows*outputs)
	t.parallel(rows, func(r int) {
		row := run(result, r, outputs)
		t.must(cpuref.MatMul(row[:m.distinct()], run(x, r, m.cols), weights, m.cols))
		repeat(row, m.distinct())
	})
	tensor, bias := b.bias(t, outputs)
	t.must(cpuref.Add(result, result, bias))
	return weft.Linear{Weight: t.upload(m), Bias: tensor}, result
}

// offCentre returns rows whose means are not near zero, and of which no two are alike.
func (t *trial) offCentre(rows, cols int, p pattern) []float32 {
	x := t.activations(rows, cols, p)
	for r := range rows {
		row := run(x, r, cols)
		if r >= inputPeriod {
			t.rand.Shuffle(cols, func(i, j int) { row[i], row[j] = row[j], row[i] })
		}
		shift := row[0]
		if p == farFromZero {
			shift += 40
		}
		t.must(cpuref.Add(row, row, []float32{shift}))
	}
	return x
}

// check judges what the block adds to the norm of x. That is smaller than the norm, which would hide its errors.
func (b encoderBlock) check(t *trial) {
	usesIntegers := slices.ContainsFunc(b.formats, func(f format) bool { return quantised(f.dtype) })
	t.setCoarse(usesIntegers && t.target.Info.Backend != "cuda")
	values := t.offCentre(b.rows(), b.k, b.values)
	x := t.inout(b.rows(), b.k, values)
	norm, normed := b.norm(t, values)
	prepare := b.feedForward
	if b.heads > 0 {
		prepare = b.attention
	}
	call, want := prepare(t, norm, normed)
	all := t.texts(b.texts, b.workCols())
	t.run(func(o *weft.Ops) error { return call(o, x.Tensor, all) })
	cpuref.Scale(normed, -1)
	t.must(cpuref.Add(normed, x.floats(), normed))
	t.compare("x less its norm", normed, want, b.k)
	if len(b.texts) > 1 {
		b.checkLastTextAlone(t, call, values, x.floats())
	}
}

// checkLastTextAlone requires that a text has the bits that it had after the others, from the same values.
func (b encoderBlock) checkLastTextAlone(t *trial, call blockCall, values, result []float32) {
	rows := b.texts[len(b.texts)-1]
	first := len(values) - rows*b.k
	x := t.plain(rows, b.k, values[first:])
	t.must(call(&t.dev.Ops, x, t.texts([]int{rows}, b.workCols())))
	t.sameRows("the last text alone", t.read(x), result[first:], b.k)
}

func (b encoderBlock) workCols() int {
	if b.heads > 0 {
		return 4 * b.k
	}
	return b.width
}

// blockCall runs a block on x.
type blockCall func(o *weft.Ops, x *weft.Tensor, of packedTexts) error

// packedTexts is what a block needs beside x and its weights.
type packedTexts struct {
	batch *weft.Batch
	work  *weft.Tensor
}

// texts gives the spans starts and pages that mean nothing. Their working space is the end of its tensor, and so is not
// always aligned.
func (t *trial) texts(lengths []int, workCols int) packedTexts {
	var spans []weft.Span
	rows := 0
	for i, length := range lengths {
		spans = append(spans, weft.Span{Start: i % 2, Rows: length, Pages: make([]int32, pagesFor(1+length))})
		rows += length
	}
	return packedTexts{batch: t.batch(spans...), work: t.slice(t.tensor(weft.F32, 1+rows, workCols), 1, 1+rows)}
}

func (b encoderBlock) feedForward(t *trial, norm weft.LayerNorm, normed []float32) (call blockCall, want []float32) {
	block := weft.EncoderFeedForward{Norm: norm, Activation: b.activation}
	var inner []float32
	block.Up, inner = b.linear(t, 0, b.width, normed)
	curves := [...]func(float64) float64{weft.GELUTanh: cpuref.GELUTanh, weft.GELU: cpuref.GELU}
	cpuref.Activate(inner, curves[b.activation])
	block.Down, want = b.linear(t, 1, b.k, inner)
	return func(o *weft.Ops, x *weft.Tensor, of packedTexts) error {
		return o.EncoderFeedForward(x, of.work, block)
	}, want
}

func (b encoderBlock) attention(t *trial, norm weft.LayerNorm, normed []float32) (call blockCall, want []float32) {
	block := weft.EncoderAttention{Norm: norm, Heads: b.heads}
	var q, k, v []float32
	block.Q, q = b.linear(t, 0, b.width, normed)
	block.K, k = b.linear(t, 1, b.width, normed)
	block.V, v = b.linear(t, 2, b.width, normed)
	positionBias := make([]float32, b.heads)
	if b.reach > 0 {
		positionBias = b.drawPositionBias(t)
		block.PositionBias = t.input(b.heads, 2*b.reach+1, positionBias)
	}
	block.Out, want = b.linear(t, 3, b.k, b.attend(t, q, k, v, positionBias))
	return func(o *weft.Ops, x *weft.Tensor, of packedTexts) error {
		return o.EncoderAttention(x, of.work, of.batch, block)
	}, want
}

// drawPositionBias is also how a case gets scores that are far apart, or all low.
func (b encoderBlock) drawPositionBias(t *trial) []float32 {
	bias := t.normal(b.heads*(2*b.reach+1), 1.5)
	switch b.values {
	case loudKeys:
		cpuref.Scale(bias, 4)
	case lowScores:
		t.must(cpuref.Add(bias, bias, []float32{-25}))
	}
	return bias
}

// attend returns cpuref's attention within each text.
func (b encoderBlock) attend(t *trial, q, k, v, positionBias []float32) []float32 {
	dim, out, first := b.width/b.heads, make([]float32, len(q)), 0
	for _, rows := range b.texts {
		t.parallel(b.heads, func(head int) {
			headOf := func(all []float32, row int) []float32 { return run(all, (first+row)*b.heads+head, dim) }
			keys, values, bias := make([][]float32, rows), make([][]float32, rows), make([]float32, rows)
			for row := range rows {
				keys[row], values[row] = headOf(k, row), headOf(v, row)
			}
			for row := range rows {
				for key := range bias {
					bias[key] = run(positionBias, head, 2*b.reach+1)[b.reach+max(-b.reach, min(key-row, b.reach))]
				}
				t.must(cpuref.AttendWithBias(headOf(out, row), headOf(q, row), keys, values, float32(1/math.Sqrt(float64(dim))), bias))
			}
		})
		first += rows
	}
	return out
}
