package engine

import (
	"hash/maphash"
	"slices"

	"github.com/weft/weft"
	"github.com/weft/weft/llm/internal/state"
)

// hashing is an executor with the least invariance that weft.Options.BatchInvariant allows. In place of keys, values and
// states it keeps hashes: of a row's token, of all that the row reads, and of the kind of span that the row is in.
type hashing struct {
	layout state.Layout
	pages  map[pageOfPool]*[weft.PageSize]uint64
	slots  map[int32]uint64

	finals []float32 // of the last step's wanted rows; a state is one value
	ids    []int32
	drawn  [2]Drawn

	inFlight, idleLaunches int
}

type pageOfPool struct {
	pool   int
	number int32
}

var hashSeed = maphash.MakeSeed()

func mix(a, b uint64) uint64 { return maphash.Comparable(hashSeed, [2]uint64{a, b}) }

func newHashing(layout state.Layout) *hashing {
	return &hashing{layout: layout, pages: map[pageOfPool]*[weft.PageSize]uint64{}, slots: map[int32]uint64{}}
}

func (h *hashing) page(pool int, number int32) *[weft.PageSize]uint64 {
	at := pageOfPool{pool, number}
	if h.pages[at] == nil {
		h.pages[at] = new([weft.PageSize]uint64)
	}
	return h.pages[at]
}

// compute returns the final state of one position of a span.
func (h *hashing) compute(span state.Span, position int, token int32) float32 {
	arithmetic := 0
	if span.Rows > 1 {
		arithmetic = 1 + span.Start%weft.PageSize
	}
	hash := mix(uint64(token), uint64(2*arithmetic))
	if span.Long {
		hash++
	}
	if h.layout.Slots > 0 {
		if position > 0 {
			hash = mix(hash, h.slots[span.Slot])
		}
		h.slots[span.Slot] = hash
	}
	for g, group := range h.layout.Groups {
		h.page(group.Pool, span.Pages[g][position/weft.PageSize])[position%weft.PageSize] = hash
		seen := 0
		if group.Window > 0 {
			seen = max(position+1-group.Window, 0)
		}
		for seen < position {
			page := h.page(group.Pool, span.Pages[g][seen/weft.PageSize])
			for end := min(position, roundUp(seen+1, weft.PageSize)); seen < end; seen++ {
				hash = 31*hash + page[seen%weft.PageSize]
			}
		}
	}
	return float32(mix(hash, 0) >> 40)
}

func (h *hashing) Launch(plan *Plan) error {
	if h.inFlight++; h.inFlight == 1 {
		h.idleLaunches++
	}
	for _, c := range plan.Copies.Pages {
		*h.page(c.Pool, c.To) = *h.page(c.Pool, c.From)
	}
	for _, c := range plan.Copies.Slots {
		h.slots[c.To] = h.slots[c.From]
	}
	var tokens []int32
	for _, row := range plan.Ahead {
		tokens = append(tokens, h.ids[row])
	}
	tokens = append(tokens, plan.Tokens...)
	var all []float32
	for _, span := range plan.Spans {
		for i := range span.Rows {
			all = append(all, h.compute(span, span.Start+i, tokens[len(all)]))
		}
	}
	h.finals = nil
	for _, row := range plan.Picks {
		h.finals = append(h.finals, all[row])
	}
	h.finals = append(h.finals, plan.Recalled...)

	var drawn Drawn
	for row, final := range h.finals {
		drawn.IDs = append(drawn.IDs, (int32(final)+int32(50*plan.Draws[row].Uniform))%50)
		drawn.Logprobs = append(drawn.Logprobs, final)
	}
	for _, row := range plan.Keep {
		drawn.Finals = append(drawn.Finals, h.finals[row])
	}
	h.ids, h.drawn[plan.Turn] = drawn.IDs, drawn
	return nil
}

func (h *hashing) Wait(plan *Plan) (Drawn, error) {
	h.inFlight--
	return h.drawn[plan.Turn], nil
}

func (h *hashing) Profile(plan *Plan) ([]weft.Timing, error) { return nil, h.Launch(plan) }
func (h *hashing) Draw(*Plan) error                          { return nil }
func (h *hashing) Vocabulary() int                           { return 50 }
func (h *hashing) Logits(row int) ([]float32, error)         { return slices.Clone(h.finals[row : row+1]), nil }
func (h *hashing) MemoryInUse() (int64, error)               { return 0, nil }
