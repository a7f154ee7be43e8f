// Package sample is the host's part in sampling: the random numbers, and the account of what each sequence's penalties
// apply to. All that reads a row of logits runs on the device.
package sample

// Uniform returns the nth random number of a seed, in [0, 1). It keeps no state, so that a step
// that is dropped or recomputed leaves the answer as it was. The mixing is SplitMix64's.
func Uniform(seed uint64, n int) float32 {
	return float32(mix(mix(seed)+uint64(n+1)*0x9e3779b97f4a7c15)>>40) / (1 << 24)
}

func mix(z uint64) uint64 {
	z = (z ^ z>>30) * 0xbf58476d1ce4e5b9
	z = (z ^ z>>27) * 0x94d049bb133111eb
	return z ^ z>>31
}

// Scored is an id and its log-probability.
type Scored struct {
	ID      int32
	Logprob float64
}
