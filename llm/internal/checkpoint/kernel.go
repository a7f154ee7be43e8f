package checkpoint

import "github.com/weft/weft"

// Kernel loads the weight of a convolution that keeps its channels apart, as a row of taps for each channel.
func (l *Loader) Kernel(module Name, channels, taps int) *weft.Tensor {
	shape := []int{channels, taps}
	if t, _ := l.find(module, "weight"); len(t.shape) == 3 { // PyTorch has a dimension for the channel's one input
		shape = []int{channels, 1, taps}
	}
	return l.Table(l.Floats(module, "weight", shape...), channels)
}
