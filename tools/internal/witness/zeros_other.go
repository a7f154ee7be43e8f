//go:build !linux

package witness

func (t *trial) zeros(n int) []byte { return make([]byte, n) }
