package checkpoint

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/mmap"
)

var errMissing = errors.New("is missing")

// Name is what each format calls a module. The module's tensors are its parts: Name + ".weight", ".bias" and so on.
type Name struct{ GGUF, Safetensors string }

// Loader hands a family its tensors, with their shapes checked. It keeps the first error and returns nil from then on,
// so that a model reads as a plain list. During a survey it has no device, and every weight and tensor is nil.
type Loader struct {
	ctx        context.Context
	checkpoint *Checkpoint
	device     *weft.Device
	onGPU      bool
	stager     *stager  // feeds a GPU a whole model
	surveyed   []matrix // those that are still to come, if a GPU gets a share
	elsewhere  bool     // another rank holds what is being taken: see OnLeader
	converted  []byte   // see zeroed

	sought, used map[string]bool // by the tensors' names
	zeros        map[string]bool // likewise: see allowZeros
	metQuantised bool            // a weight's tensors have shown that a folder is quantised
	usage        Usage
	err          error
}

func (c *Checkpoint) newLoader(ctx context.Context, share Share) *Loader {
	return &Loader{
		ctx: ctx, checkpoint: c, sought: map[string]bool{}, used: map[string]bool{}, zeros: map[string]bool{},
		usage: Usage{share: share, byType: map[string]int64{}, alike: map[int]int{}},
	}
}

// Fail makes the load fail with err, unless err is nil or an earlier error stands.
func (l *Loader) Fail(err error) { l.err = cmp.Or(l.err, err) }

// run calls build, which reads the mapped files.
func (l *Loader) run(build func(*Loader)) {
	l.Fail(mmap.Guard(func() error {
		build(l)
		return nil
	}))
}

// spell returns the name of a module's part in this checkpoint's format. The part "" is a tensor with the module's own name.
func (l *Loader) spell(module Name, part string) string {
	name := module.Safetensors
	if l.checkpoint.GGUF != nil {
		name = module.GGUF
	}
	if part == "" {
		return name
	}
	return name + "." + part
}

// Has reports whether the checkpoint holds a part of a module.
func (l *Loader) Has(module Name, part string) bool {
	_, ok := l.checkpoint.tensors[l.spell(module, part)]
	return ok
}

// find looks for a tensor that the model would use if it were there.
func (l *Loader) find(module Name, part string) (tensor, bool) {
	name := l.spell(module, part)
	l.sought[name] = true
	t, ok := l.checkpoint.tensors[name]
	return t, ok
}

// take returns a tensor that the model needs. It is good only if the load has not failed.
func (l *Loader) take(module Name, part string, shape ...int) tensor {
	l.Fail(l.ctx.Err())
	t, ok := l.find(module, part)
	switch {
	case !ok:
		l.Fail(fmt.Errorf("tensor %s %w", l.spell(module, part), errMissing))
	case !t.hasShape(shape):
		l.Fail(fmt.Errorf("tensor %s has shape %v, but the model's configuration needs %v", t.name, t.shape, shape))
	default:
		l.used[t.name] = true
		l.usage.tensors = append(l.usage.tensors, t)
	}
	return t
}

// Matrix loads a module's weight. The last of its dimensions is the inputs, and the others together are the outputs.
func (l *Loader) Matrix(module Name, shape ...int) *weft.Weight {
	s := l.source(module, shape...)
	return l.split(s, All(s.cols), All(s.rows))[0]
}

// Submatrix loads this rank's rows and columns of a module's weight.
func (l *Loader) Submatrix(module Name, rows, cols Part) *weft.Weight {
	return l.split(l.source(module, rows.size, cols.size), cols, rows)[0]
}

// Split loads a module's weight as several matrices that lie one after another, and takes this rank's rows of each.
func (l *Loader) Split(module Name, cols int, rows ...Part) []*weft.Weight {
	return l.split(l.source(module, Join(rows...).size, cols), All(cols), rows...)
}

func (l *Loader) split(s source, cols Part, rows ...Part) []*weft.Weight {
	cuts, first := make([]cut, len(rows)), 0
	for i, part := range rows {
		cuts[i] = cut{starts: []start{{row: first}}, rows: part, stride: part.Len()}
		first += part.size
	}
	return l.weights([]source{s}, cols, cuts...)
}

// count adds a matrix to the usage, of which the share takes so many bytes on a device. label names its type.
func (l *Loader) count(label string, rows, cols, bytes int, m matrix) {
	l.usage.Parameters += int64(rows) * int64(cols)
	if l.elsewhere {
		return
	}
	l.usage.Bytes += int64(bytes)
	l.usage.byType[label] += int64(bytes)
	l.usage.matrices = append(l.usage.matrices, m)
}

func (l *Loader) uploading() bool { return l.device != nil && l.err == nil && !l.elsewhere }

// upload has newWeight put a matrix on the device, unless this is a survey or the load has failed.
func (l *Loader) upload(m matrix, newWeight func(matrix) error) {
	if !l.uploading() {
		return
	}
	var err error
	switch { // the survey met the matrices in the same order
	case l.stager != nil:
		m, err = l.stager.next()
	case l.onGPU:
		m, l.surveyed = l.surveyed[0], l.surveyed[1:]
	default:
		defer m.release()
	}
	if err == nil {
		err = newWeight(m)
	}
	if err != nil {
		l.Fail(fmt.Errorf("tensor %s: %w", m[0].name, err))
	}
}

// mustCopy reports whether the device may not be given a matrix's tensors as they are, since they lie in the files: see stager.
func (l *Loader) mustCopy() bool { return l.onGPU && l.stager == nil }

// Floats returns the values of a part of a module, which may be quantised. A survey checks their type alone, and gets nil.
func (l *Loader) Floats(module Name, part string, shape ...int) []float32 {
	return l.FloatsOf(All(product(shape)), module, part, shape...)
}

// FloatsOf is Floats for a tensor that is divided: it returns what held picks.
func (l *Loader) FloatsOf(held Part, module Name, part string, shape ...int) []float32 {
	taken := len(l.used)
	var read func() ([]float32, error)
	if part == "weight" && l.isQuantised(module) {
		read = l.source(module, shape...).floats
	} else {
		t := l.take(module, part, shape...)
		l.Fail(t.checkIsReadable())
		read = t.floats
	}
	if len(l.used) > taken { // a tensor that is read twice counts once
		l.usage.Parameters += int64(product(shape))
		if !l.elsewhere {
			l.usage.Bytes += 4 * int64(product(shape)/max(held.size, 1)) * int64(held.Len())
		}
	}
	if !l.uploading() {
		return nil
	}
	values, err := read()
	l.Fail(err)
	return held.Pick(values)
}

// OptionalFloats is Floats, but returns nil if the checkpoint lacks the tensor.
func (l *Loader) OptionalFloats(module Name, part string, shape ...int) []float32 {
	if !l.Has(module, part) {
		return nil
	}
	return l.Floats(module, part, shape...)
}

// Bias loads this rank's part of a module's bias, or returns nil if it has none.
func (l *Loader) Bias(module Name, outputs Part) *weft.Tensor {
	if !l.Has(module, "bias") {
		return nil
	}
	return l.Vector(l.FloatsOf(outputs, module, "bias", outputs.size))
}

// Vector puts values on the device as one row. It returns nil for none.
func (l *Loader) Vector(values []float32) *weft.Tensor { return l.Table(values, 1) }

// Table is Vector for that many rows.
func (l *Loader) Table(values []float32, rows int) *weft.Tensor {
	if !l.uploading() || values == nil {
		return nil
	}
	t, err := l.device.NewTensor(weft.F32, rows, len(values)/rows)
	if err == nil {
		err = t.WriteFloats(values)
	}
	l.Fail(err)
	return t
}
