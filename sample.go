package weft

import (
	"math"

	"github.com/weft/weft/internal/op"
)

// Draw says how to pick an id from one row of logits. The zero Draw is greedy.
//
// The probabilities are softmax(logits / Temperature). TopK, TopP and MinP each drop the least
// likely ids in turn, keeping together ids that tie. Going through what is left in order of id,
// the pick is the first at which the running sum passes Uniform times the total.
type Draw struct {
	Temperature float32 // 0 is greedy, and the other fields are then unused
	TopK        int     // keep this many ids; 0 keeps all
	TopP        float32 // keep the fewest ids that hold this share of what TopK left; 0 or 1 keeps all
	MinP        float32 // keep the ids at least this fraction as likely as the best
	Uniform     float32 // the caller's random number, in [0, 1)
}

// Sampler holds a Draw for each row on the device, so a recorded step follows its latest contents.
type Sampler struct {
	settings *Tensor
	values   []float32
}

// NewSampler makes a sampler for up to rows rows, all greedy.
func (d *Device) NewSampler(rows int) (*Sampler, error) {
	const limit = 1 << 20
	if rows < 1 || rows > limit {
		return nil, errorf(ErrInvalid, "NewSampler: rows is %d; it must be from 1 to %d", rows, limit)
	}
	settings, err := d.NewTensor(F32, rows, op.SampleColumns)
	if err != nil {
		return nil, err
	}
	return &Sampler{settings, make([]float32, rows*op.SampleColumns)}, nil
}

func (s *Sampler) resource() *resource {
	if s == nil {
		return nil
	}
	return s.settings.resource()
}

// Set replaces the draws, after the ops called so far. Rows past the last draw become greedy.
func (s *Sampler) Set(draws []Draw) error {
	if err := s.resource().lock("Sampler.Set", "sampler"); err != nil {
		return err
	}
	defer s.resource().unlock()
	if rows := s.settings.data.Rows; len(draws) > rows {
		return errorf(ErrInvalid, "Sampler.Set: draws has %d rows; the sampler holds %d", len(draws), rows)
	}
	clear(s.values)
	for i, d := range draws {
		if !d.valid() {
			return errorf(ErrInvalid, "Sampler.Set: draws[%d] is %+v; want a finite Temperature and a TopK of 0 or more, "+
				"TopP and MinP in [0, 1] and Uniform in [0, 1)", i, d)
		}
		row := s.values[i*op.SampleColumns:]
		row[op.SampleTemperature], row[op.SampleTopK] = d.Temperature, float32(min(d.TopK, maxDim))
		row[op.SampleTopP], row[op.SampleMinP], row[op.SampleUniform] = d.TopP, d.MinP, d.Uniform
	}
	return s.settings.res.device.backend.write(&s.settings.data, asBytes(s.values))
}

func (d Draw) valid() bool {
	within := func(v, hi float32) bool { return v >= 0 && v <= hi }
	return within(d.Temperature, math.MaxFloat32) && d.TopK >= 0 && within(d.TopP, 1) && within(d.MinP, 1) &&
		d.Uniform >= 0 && d.Uniform < 1
}

// Close frees the sampler. Closing twice does nothing.
func (s *Sampler) Close() error { return s.resource().close() }

// Argmax sets ids[r] to the column of the largest value in row r of logits, the lowest on a tie,
// or to -1 if the row holds a NaN. ids is I32, rows×1.
func (o *Ops) Argmax(ids, logits *Tensor) error {
	return o.do("Argmax", func(c *checker) { c.sample(ids, logits) })
}

// Sample is Argmax with row r picked by the sampler's draw r. A row whose largest value is
// infinite is picked greedily.
func (o *Ops) Sample(ids, logits *Tensor, sampler *Sampler) error {
	return o.do("Sample", func(c *checker) {
		s := c.sample(ids, logits)
		if c.use("sampler", sampler.resource()) {
			s.Settings = sampler.settings.data
			c.require(s.Settings.Rows >= s.IDs.Rows, "sampler holds %d rows; logits has %d", s.Settings.Rows, s.IDs.Rows)
			s.Settings.Rows = min(s.Settings.Rows, s.IDs.Rows)
			s.Settings.F32 = cut(s.Settings.F32, 0, s.Settings.Rows*op.SampleColumns)
		}
	})
}

func (c *checker) sample(ids, logits *Tensor) *op.Sample {
	s := &op.Sample{Logits: c.tensor("logits", logits, F32, anySize, anySize)}
	s.IDs = c.tensor("ids", ids, I32, s.Logits.Rows, 1)
	c.run = func(k op.Kernels) error { return k.Sample(s) }
	return s
}
