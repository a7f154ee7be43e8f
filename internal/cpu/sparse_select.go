package cpu

import (
	"math"

	"github.com/weft/weft/internal/op"
)

const signBit, infinityBits = 0x80000000, 0x7f800000

// scoreRank maps the bits of a score to an integer in TopK's order.
func scoreRank(bits uint32) uint32 {
	size, negative := bits&^signBit, uint32(int32(bits)>>31)
	if size > infinityBits {
		return math.MaxUint32
	}
	return signBit + ((size ^ negative) - negative)
}

func (k *kernels) TopK(args *op.TopK) error {
	j := k.sparseState()
	j.top = args
	k.pool.run(args.Scores.Rows, (*selectRows)(j))
	return nil
}

// selectRows is the job that selects for one row.
type selectRows sparse

func (j *selectRows) do(r, _ int) {
	scores := view[uint32](row(&j.top.Scores, r))[:j.top.Positions.I32[r]+1]
	selected := j.top.Selected.I32[r*j.top.Selected.Cols:][:j.top.Selected.Cols]
	cut, ties := lowestSelected(scores, min(len(selected), len(scores)))
	taken := 0
	for i, bits := range scores {
		rank := scoreRank(bits)
		if rank < cut || rank == cut && ties == 0 {
			continue
		}
		if rank == cut {
			ties--
		}
		selected[taken] = int32(i)
		taken++
	}
	for ; taken < len(selected); taken++ {
		selected[taken] = -1
	}
}

// lowestSelected returns the rank of the k-th best score, found a byte at a time, and how many of
// the best k have that very rank.
func lowestSelected(scores []uint32, k int) (cut uint32, ties int) {
	for shift, known := 24, uint32(0); shift >= 0; shift, known = shift-8, known|0xff<<shift {
		var counts [256]int32
		for _, bits := range scores {
			if rank := scoreRank(bits); rank&known == cut {
				counts[uint8(rank>>shift)]++
			}
		}
		digit := 255
		for ; int(counts[digit]) < k; digit-- {
			k -= int(counts[digit])
		}
		cut |= uint32(digit) << shift
	}
	return cut, k
}
