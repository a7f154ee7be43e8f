package checkpoint

import "github.com/weft/weft"

// Kernel loads the weight of a convolution that keeps its channels apart, as a row of taps for each of this rank's channels.
func (l *Loader) Kernel(module Name, channels Part, taps int) *weft.Tensor {
	shape := []int{channels.size, taps}
	if t, _ := l.find(module, "weight"); len(t.shape) == 3 { // PyTorch has a dimension for the channel's one input
		shape = []int{channels.size, 1, taps}
	}
	return l.Table(l.FloatsOf(channels.Times(taps), module, "weight", shape...), channels.Len())
}
