package cpu

import (
	"encoding/binary"
	"fmt"
	"maps"
	"math"
	"strings"
	"testing"

	"github.com/weft/weft/internal/op"
	"github.com/weft/weft/internal/ref"
)

func TestTypeWithNoFormatIsRefused(t *testing.T) {
	_, err := openBackend(t, "portable", 1).NewWeight(op.WeightData{Type: op.I32, Rows: 1, Cols: 1, Data: make([]byte, 4)})
	if err == nil || !strings.Contains(err.Error(), "no format for I32") {
		t.Errorf("got %v", err)
	}
}

// The format of this test is unlike any in the table: its codes index a list, its header is one
// byte, and it has no assembly. It borrows the name and the block size of Q4_0.
func TestARowAndADecoderMakeAFormat(t *testing.T) {
	levels := [16]float32{0, 0.5, 1, 1.5, 2, 3, 4, 6, -7, -0.5, -1, -1.5, -2, -3, -4, -6}
	weightOf := func(exponent, code byte) float32 { return levels[code] * float32(int(1)<<(exponent%4)) }
	decode := func(f *format, out *[blockCols]float32, header, block []byte, lane int) {
		var q codes
		f.getCodes(&q, block, lane)
		for i := range out {
			out[i] = weightOf(header[lane], byte(q[i/8]>>(i%8*8)))
		}
	}
	original := formats[op.Q4_0]
	t.Cleanup(func() { formats[op.Q4_0] = original })
	formats[op.Q4_0] = &format{scheme: &scheme{headerSize: 1, decode: decode}, low: 4, codes: codesQ40, scaleAt: 1}

	const rows, cols, blockBytes = 21, 576, 18
	s := seeded(7)
	packed := op.WeightData{Type: op.Q4_0, Rows: rows, Cols: cols, Data: s.bytes(rows * cols / blockCols * blockBytes)}
	plain := op.WeightData{Type: op.F32, Rows: rows, Cols: cols}
	for i := range rows * cols {
		block, col := packed.Data[i/blockCols*blockBytes:], i%blockCols
		code := block[2+col%16] >> (col / 16 * 4) & 15
		plain.Data = binary.LittleEndian.AppendUint32(plain.Data, math.Float32bits(weightOf(block[1], code)))
	}

	eachImplementation(t, func(t *testing.T, name string) {
		k := openBackend(t, name, 2)
		if integer := k.(*kernels).loops.integer; integer != nil {
			all := maps.Clone(integer.dot)
			t.Cleanup(func() { maps.Copy(integer.dot, all) })
			delete(integer.dot, op.Q4_0)
		}
		for _, batch := range []int{1, 7} {
			x := s.tensor(batch, cols)
			near(t, fmt.Sprint(batch, " rows"), matMulOf(t, k, x, packed).F32, matMulOf(t, ref.New(), x, plain).F32, 3e-6)
		}
		e := &op.Embed{Out: poisoned(1, cols), IDs: column(rows - 1), Table: held(t)(k.NewWeight(packed)), Scale: 1}
		succeed(t, k.Embed(e))
		identical(t, "the last row", e.Out.F32, view[float32](plain.Data)[(rows-1)*cols:])
	})
}
