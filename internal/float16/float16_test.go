package float16_test

import (
	"encoding/binary"
	"math"
	"testing"

	"github.com/weft/weft/cpuref"
	"github.com/weft/weft/internal/float16"
)

const sign = 0x8000

var formats = []struct {
	name     string
	widen    func(uint16) float32
	narrow   func(float32) uint16
	largest  uint16 // finite
	overflow uint16 // what a value too large to hold becomes
}{
	{name: "F16", widen: float16.FromHalf, narrow: float16.ToHalf, largest: 0x7bff, overflow: 0x7bff},
	{name: "BF16", widen: float16.FromBFloat, narrow: float16.ToBFloat, largest: 0x7f7f, overflow: 0x7f80},
}

func isNaN(v float32) bool { return math.IsNaN(float64(v)) }

func TestEveryValueWidensAsTheOracleDoes(t *testing.T) {
	want := make([]float32, 1)
	for _, format := range formats {
		for i := range 1 << 16 {
			if err := cpuref.Decode(want, format.name, binary.LittleEndian.AppendUint16(nil, uint16(i))); err != nil {
				t.Fatal(err)
			}
			got := format.widen(uint16(i))
			if isNaN(got) && isNaN(want[0]) {
				continue
			}
			if math.Float32bits(got) != math.Float32bits(want[0]) {
				t.Fatalf("%s %#04x is %v, want %v", format.name, i, got, want[0])
			}
		}
	}
}

// Between each two neighbours, the result may change only at the midpoint.
func TestEveryGapRoundsToNearestEven(t *testing.T) {
	for _, format := range formats {
		expect := func(v float32, want uint16) {
			if got, negated := format.narrow(v), format.narrow(-v); got != want || negated != sign|want {
				t.Fatalf("±%v becomes %s %#04x and %#04x, want ±%#04x", v, format.name, got, negated, want)
			}
		}
		for below := range format.largest {
			above := below + 1
			low, high := format.widen(below), format.widen(above)
			middle := float32((float64(low) + float64(high)) / 2)
			expect(low, below)
			expect(math.Nextafter32(low, high), below)
			expect(math.Nextafter32(middle, low), below)
			expect(middle, above&^1)
			expect(math.Nextafter32(middle, high), above)
			expect(math.Nextafter32(high, low), above)
			expect(high, above)
		}
		expect(math.MaxFloat32, format.overflow)
		expect(float32(math.Inf(1)), format.overflow)
	}
}

func TestHalvesClampWhereTheyWouldOverflow(t *testing.T) {
	for _, v := range []float32{float16.MaxHalf, 65519, 65520, 65536, 1e9} {
		if got := float16.FromHalf(float16.ToHalf(v)); got != float16.MaxHalf {
			t.Errorf("%v becomes %v", v, got)
		}
	}
}

func TestNaNStaysNaN(t *testing.T) {
	for _, format := range formats {
		for _, bits := range []uint32{0x7f800001, 0x7fc00000, 0x7fffffff, 0xff800001, 0xffffffff} {
			if got := format.widen(format.narrow(math.Float32frombits(bits))); !isNaN(got) {
				t.Errorf("the NaN %#x becomes %s %v", bits, format.name, got)
			}
		}
	}
}

func TestE4M3RoundsToTheNearestAndTiesToEven(t *testing.T) {
	const largest = 0x7e
	check := func(v float32, want byte) {
		t.Helper()
		if got, negative := float16.ToE4M3(v), float16.ToE4M3(-v); got != want || negative != want|0x80 {
			t.Errorf("±%g became %#x and %#x, want %#x", v, got, negative, want)
		}
	}
	for code := range byte(largest) {
		value := float16.FromE4M3(code)
		tie := (value + float16.FromE4M3(code+1)) / 2
		check(value, code)
		check(math.Nextafter32(tie, 0), code)
		check(tie, code+code%2)
		check(math.Nextafter32(tie, 1000), code+1)
	}
	check(470, largest)
	check(float32(math.Inf(1)), largest)
}
