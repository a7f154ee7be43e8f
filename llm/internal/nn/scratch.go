package nn

import "github.com/weft/weft"

// These follow the sorted experts of the cuda backend, which take more working space than those of any other.
const (
	expertsPassBytes          = 640 << 20 // the rows go through in passes that take about this much
	leastPadding, mostPadding = 16, 256   // an expert's rows are padded to whole blocks
)

// These follow the chunks in which the cuda backend takes a delta net's prompt, at the one size that it does so.
const (
	chunkedDim, chunkedTaps          = 128, 4
	chunkRows                        = 32
	keyRecordBytes, valueRecordBytes = 32768, 8576 // for a head of a chunk
	chunksPassBytes                  = 160 << 20
)

// scratch is what the ops of a network ask of the backend's own working space.
type scratch struct {
	routedBytes, sharedBytes int64 // for a row that goes through an expert of that kind
	delta                    weft.DeltaShape
}

// expertRowBytes counts an expert's input in 16 bits, and its sums and inner values in 32.
func expertRowBytes(hidden, width int) int64 { return int64(6*max(hidden, 2*width) + 4*width) }

// ScratchBytes estimates the working space that a backend keeps for the ops of experts and of delta nets.
func (n *Needs) ScratchBytes(size Size) int64 {
	// Recorded steps have a space of their own. It doubles as it grows, and the smaller ones stay.
	recorded := 4 * n.expertsBytes(size.Sequences)
	return recorded + max(n.expertsBytes(size.Rows), deltaBytes(n.scratch.delta, size))
}

// deltaBytes allows for both ways to take a prompt: row by row, from all its convolved rows, and in chunks.
func deltaBytes(s weft.DeltaShape, size Size) int64 {
	convolved := 4 * int64(s.Channels()) * int64(size.Rows)
	if s.KeyDim != chunkedDim || s.ValueDim != chunkedDim || s.Taps != chunkedTaps {
		return convolved
	}
	chunks := size.Rows/chunkRows + min(size.Sequences, size.Rows/2) // each prompt's last may be short
	chunkBytes := int64(s.KeyHeads*keyRecordBytes + s.ValueHeads*valueRecordBytes)
	return max(convolved, min(int64(chunks)*chunkBytes, chunksPassBytes))
}

func (n *Needs) expertsBytes(rows int) int64 {
	routed, s := n.Routed, n.scratch
	if routed.Count == 0 {
		return 0
	}
	choices := rows * routed.Active
	padding := routed.Count * min(max(choices/routed.Count+8, leastPadding), mostPadding)
	return min(int64(choices)*s.routedBytes+int64(rows)*s.sharedBytes, expertsPassBytes) + int64(padding)*s.routedBytes
}
