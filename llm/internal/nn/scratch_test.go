package nn

import (
	"testing"

	"github.com/weft/weft"
)

func TestADeltaNetsWorkingSpaceAllowsForShortPrompts(t *testing.T) {
	chunked := weft.DeltaShape{KeyHeads: 16, ValueHeads: 32, KeyDim: 128, ValueDim: 128, Taps: 4}
	scanned := chunked
	scanned.Taps = 3
	const rowBytes, chunkBytes = 4 * 8192, 16*keyRecordBytes + 32*valueRecordBytes
	for _, c := range []struct {
		name  string
		shape weft.DeltaShape
		size  Size
		want  int64
	}{
		{"one prompt", chunked, Size{Rows: 4096, Sequences: 1}, 4096 * rowBytes},
		{"short prompts", chunked, Size{Rows: 64, Sequences: 256}, (2 + 32) * chunkBytes},
		{"more than a pass", chunked, Size{Rows: 512, Sequences: 256}, chunksPassBytes},
		{"another shape", scanned, Size{Rows: 512, Sequences: 256}, 512 * rowBytes},
	} {
		if got := deltaBytes(c.shape, c.size); got != c.want {
			t.Errorf("%s: %d bytes; want %d", c.name, got, c.want)
		}
	}
}
