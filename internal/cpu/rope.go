package cpu

import (
	"math"
	"slices"

	"github.com/weft/weft/internal/op"
)

// turn is the rotation of one pair of values, times the rope's scale.
type turn struct{ cos, sin float32 }

// knownTurns remembers the rotations that it last worked out.
type knownTurns struct {
	turns    []turn
	freqs    []float32
	scale    float32
	position int
}

// at returns the rotations for a position: none if the rope is off.
func (k *knownTurns) at(rope *op.Rope, position int) []turn {
	if position == k.position && rope.Scale == k.scale && slices.Equal(rope.Freqs.F32, k.freqs) {
		return k.turns
	}
	k.position, k.scale = position, rope.Scale
	copy(resize(&k.freqs, len(rope.Freqs.F32)), rope.Freqs.F32)
	resize(&k.turns, len(k.freqs))
	for i, freq := range k.freqs {
		sin, cos := math.Sincos(float64(float32(float32(position) * freq)))
		k.turns[i] = turn{float32(cos) * rope.Scale, float32(sin) * rope.Scale}
	}
	return k.turns
}

func (t turn) apply(a, b float32) (float32, float32) { return a*t.cos - b*t.sin, a*t.sin + b*t.cos }

func rotate(heads []float32, headDim int, turns []turn, interleaved bool) {
	for head := range slices.Chunk(heads, headDim) {
		if interleaved {
			for i, t := range turns {
				pair := (*[2]float32)(head[2*i : 2*i+2])
				pair[0], pair[1] = t.apply(pair[0], pair[1])
			}
			continue
		}
		front, back := head[:len(turns)], head[len(turns):][:len(turns)]
		for i, t := range turns {
			front[i], back[i] = t.apply(front[i], back[i])
		}
	}
}
