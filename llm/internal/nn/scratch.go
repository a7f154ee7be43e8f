package nn

// These follow the sorted experts of the cuda backend, which take more working space than those of any other.
const (
	expertsPassBytes          = 640 << 20 // the rows go through in passes that take about this much
	leastPadding, mostPadding = 16, 64    // an expert's rows are padded to whole blocks
)

// scratch is what the ops of a network ask of the backend's own working space.
type scratch struct {
	routedBytes, sharedBytes int64 // for a row that goes through an expert of that kind
	convolvedBytes           int64 // for a row of a delta net's prompt
}

// expertRowBytes counts an expert's input in 16 bits, and its sums and inner values in 32.
func expertRowBytes(hidden, width int) int64 { return int64(6*max(hidden, 2*width) + 4*width) }

// ScratchBytes estimates the working space that a backend keeps for the ops of experts and of delta nets.
func (n *Needs) ScratchBytes(size Size) int64 {
	// Recorded steps have a space of their own. It doubles as it grows, and the smaller ones stay.
	recorded := 4 * n.expertsBytes(size.Sequences)
	return recorded + max(n.expertsBytes(size.Rows), int64(size.Rows)*n.scratch.convolvedBytes)
}

func (n *Needs) expertsBytes(rows int) int64 {
	routed, s := n.Routed, n.scratch
	if routed.Count == 0 {
		return 0
	}
	choices := rows * routed.Active
	padding := routed.Count * min(max(2*choices/routed.Count, leastPadding), mostPadding)
	return min(int64(choices)*s.routedBytes+int64(rows)*s.sharedBytes, expertsPassBytes) + int64(padding)*s.routedBytes
}
