package checkpoint

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/weft/weft"
	"github.com/weft/weft/llm/internal/config"
)

// weightTypes lists what a matrix may be stored as. Both formats spell them as weft does.
var weightTypes = []weft.DType{
	weft.F32, weft.F16, weft.BF16, weft.Q8_0, weft.Q4_0, weft.Q4_1, weft.Q5_0, weft.Q5_1,
	weft.Q2_K, weft.Q3_K, weft.Q4_K, weft.Q5_K, weft.Q6_K,
}

// Loader hands an architecture its tensors, by GGUF's module names and with their shapes checked.
// It keeps the first error and returns nil from then on, so that a model reads as a plain list.
// During a survey it has no device and returns nil throughout.
type Loader struct {
	Config *config.Config

	ctx        context.Context
	checkpoint *Checkpoint
	device     *weft.Device
	usage      Usage
	loaded     func(tensor) // called once the device has a tensor
	err        error
}

// Fail makes the load fail with err, unless err is nil or an earlier error stands.
func (l *Loader) Fail(err error) { l.err = cmp.Or(l.err, err) }

func (l *Loader) find(module, part string) (tensor, bool) {
	t, ok := l.checkpoint.tensors[l.checkpoint.spell(module)+"."+part]
	return t, ok
}

// take returns a tensor that the model needs, and reports whether all is well.
func (l *Loader) take(module, part string, shape ...int) (tensor, bool) {
	t, ok := l.find(module, part)
	switch l.Fail(l.ctx.Err()); {
	case !ok:
		l.Fail(fmt.Errorf("tensor %s.%s is missing", l.checkpoint.spell(module), part))
	case !slices.Equal(t.shape, shape):
		l.Fail(fmt.Errorf("tensor %s has shape %v, but the model's configuration needs %v", t.name, t.shape, shape))
	}
	l.usage.tensors = append(l.usage.tensors, t)
	return t, l.err == nil
}

// Matrix loads the weight of a module with that many outputs and inputs.
func (l *Loader) Matrix(module string, rows, cols int) *weft.Weight {
	if t, packed := l.find(module, "qweight"); packed {
		if l.Config.AWQGroup == 0 {
			l.Fail(fmt.Errorf("tensor %s is quantised, but config.json has no quantization_config to say how", t.name))
			return nil
		}
		return l.awq(module, rows, cols)
	}
	t, ok := l.take(module, "weight", rows, cols)
	if !ok {
		return nil
	}
	i := slices.IndexFunc(weightTypes, func(d weft.DType) bool { return d.String() == t.dtype })
	if i < 0 {
		supported := strings.ReplaceAll(strings.Trim(fmt.Sprint(weightTypes), "[]"), " ", ", ")
		l.Fail(config.Unsupported(fmt.Sprintf("weight type %s, of tensor %s,", t.dtype, t.name), supported))
		return nil
	}
	return l.upload(weightTypes[i], rows, cols, func() (*weft.Weight, error) {
		return l.device.NewWeight(weightTypes[i], rows, cols, t.data)
	}, t)
}

func (l *Loader) awq(module string, rows, cols int) *weft.Weight {
	group := l.Config.AWQGroup
	if group < 0 {
		group = cols
	}
	if cols%group != 0 || group%32 != 0 || rows%8 != 0 {
		l.Fail(fmt.Errorf("%s is %d×%d, which AWQ cannot pack in groups of %d", l.checkpoint.spell(module), rows, cols, group))
	}
	values, _ := l.take(module, "qweight", cols, rows/8)
	zeros, _ := l.take(module, "qzeros", cols/group, rows/8)
	scales, ok := l.take(module, "scales", cols/group, rows)
	if !ok {
		return nil
	}
	if values.dtype != "I32" || zeros.dtype != "I32" {
		l.Fail(fmt.Errorf("tensors %s and %s are %s and %s; want I32", values.name, zeros.name, values.dtype, zeros.dtype))
	}
	halves, err := scales.halves()
	l.Fail(err)
	return l.upload(weft.AWQ, rows, cols, func() (*weft.Weight, error) {
		return l.device.NewAWQWeight(weft.AWQData{
			Rows: rows, Cols: cols, Group: group, QWeight: values.data, QZeros: zeros.data, Scales: halves,
		})
	}, values, zeros, scales)
}

func (l *Loader) upload(dtype weft.DType, rows, cols int, create func() (*weft.Weight, error), parts ...tensor) *weft.Weight {
	l.usage.Parameters += int64(rows) * int64(cols)
	for _, t := range parts {
		l.usage.Bytes += int64(len(t.data))
		l.usage.byType[dtype.String()] += int64(len(t.data))
	}
	if l.device == nil || l.err != nil {
		return nil
	}
	w, err := create()
	if err != nil {
		l.Fail(fmt.Errorf("tensor %s: %w", parts[0].name, err))
	}
	for _, t := range parts {
		l.loaded(t)
	}
	return w
}

// Embeddings loads the token table and the output matrix, which are one Weight if they are tied.
func (l *Loader) Embeddings() (table, output *weft.Weight) {
	c := l.Config
	in, hasTable := l.find("token_embd", "weight")
	out, hasOutput := l.find("output", "weight")
	_, packedOutput := l.find("output", "qweight")
	switch {
	case c.Tied && !hasTable && hasOutput:
		output = l.Matrix("output", c.Vocab, c.Hidden)
		return output, output
	case c.Tied && !packedOutput && (!hasOutput || same(in, out)):
		table = l.Matrix("token_embd", c.Vocab, c.Hidden)
		return table, table
	}
	l.usage.LookupBytes = int64(len(in.data))
	return l.Matrix("token_embd", c.Vocab, c.Hidden), l.Matrix("output", c.Vocab, c.Hidden)
}

// same reports whether b is a copy of a. It compares in pieces, so that they do not both stay resident.
func same(a, b tensor) bool {
	if a.dtype != b.dtype || len(a.data) != len(b.data) {
		return false
	}
	for at := 0; at < len(a.data); at += 32 << 20 {
		end := min(at+32<<20, len(a.data))
		if !bytes.Equal(a.data[at:end], b.data[at:end]) {
			return false
		}
		a.release()
		b.release()
	}
	return true
}

// Norm loads an RMS norm of that width.
func (l *Loader) Norm(module string, width int) weft.Norm {
	values := l.floats(module, "weight", width)
	for i := range values {
		values[i] += l.Config.NormOffset
	}
	return weft.Norm{Weight: l.Vector(values), Eps: l.Config.Eps}
}

// Bias loads a module's bias, or returns nil if it has none.
func (l *Loader) Bias(module string, width int) *weft.Tensor {
	return l.Vector(l.Optional(module, "bias", width))
}

// Optional returns the values of a vector, or nil if the checkpoint lacks it.
func (l *Loader) Optional(module, part string, width int) []float32 {
	if _, ok := l.find(module, part); !ok {
		return nil
	}
	return l.floats(module, part, width)
}

func (l *Loader) floats(module, part string, width int) []float32 {
	t, ok := l.take(module, part, width)
	if !ok {
		return nil
	}
	l.usage.Parameters += int64(width)
	l.usage.Bytes += 4 * int64(width)
	values, err := t.floats()
	l.Fail(err)
	return values
}

// Vector puts values on the device as one row. It returns nil for none.
func (l *Loader) Vector(values []float32) *weft.Tensor {
	if l.device == nil || l.err != nil || values == nil {
		return nil
	}
	t, err := l.device.NewTensor(weft.F32, 1, len(values))
	if err == nil {
		err = t.WriteFloats(values)
	}
	l.Fail(err)
	return t
}

func (t tensor) floats() ([]float32, error) {
	var values []float32
	switch t.dtype {
	case "F32":
		for b := range slices.Chunk(t.data, 4) {
			values = append(values, math.Float32frombits(binary.LittleEndian.Uint32(b)))
		}
	case "BF16":
		for b := range slices.Chunk(t.data, 2) {
			values = append(values, math.Float32frombits(uint32(binary.LittleEndian.Uint16(b))<<16))
		}
	case "F16":
		for b := range slices.Chunk(t.data, 2) {
			values = append(values, fromHalf(binary.LittleEndian.Uint16(b)))
		}
	default:
		return nil, config.Unsupported(fmt.Sprintf("type %s, of tensor %s,", t.dtype, t.name), "F32, F16, BF16")
	}
	return values, nil
}

// halves returns the tensor as float16. Some AWQ checkpoints keep their scales in the model's own type.
func (t tensor) halves() ([]byte, error) {
	if t.dtype == "F16" {
		return t.data, nil
	}
	values, err := t.floats()
	data := make([]byte, 0, 2*len(values))
	for _, v := range values {
		if !(math.Abs(float64(v)) <= 65504) {
			return nil, fmt.Errorf("tensor %s holds %v, which is beyond float16", t.name, v)
		}
		data = binary.LittleEndian.AppendUint16(data, toHalf(v))
	}
	return data, err
}

func fromHalf(h uint16) float32 {
	sign, magnitude := uint32(h&0x8000)<<16, uint32(h&0x7fff)<<13
	if h&0x7c00 == 0x7c00 { // infinity or NaN
		return math.Float32frombits(sign | 0x7f800000 | magnitude)
	}
	return math.Float32frombits(sign|magnitude) * 0x1p112 // moves the exponent's bias from 127 to 15
}

// toHalf rounds a value that is within the range of float16.
func toHalf(v float32) uint16 {
	bits := math.Float32bits(v * 0x1p-112)
	magnitude := bits & 0x7fffffff
	return uint16(bits>>16&0x8000 | (magnitude+0xfff+magnitude>>13&1)>>13)
}
