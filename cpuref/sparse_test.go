package cpuref_test

import (
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/weft/weft/cpuref"
)

func TestRoundBF16(t *testing.T) {
	for bits, want := range map[uint32]uint32{
		0x3f808000: 0x3f80, 0x3f808001: 0x3f81, 0x3f818000: 0x3f82, 0xbfffffff: 0xc000, 0x80000000: 0x8000,
		0x00008000: 0, 0x00018000: 2, 0x007fffff: 0x0080, 0x7f7f7fff: 0x7f7f, 0x7f7f8000: 0x7f80, 0xff800000: 0xff80,
	} {
		if got := math.Float32bits(cpuref.RoundBF16(math.Float32frombits(bits))); got != want<<16 {
			t.Errorf("%#08x became %#08x; want %#04x0000", bits, got, want)
		}
	}
}

func TestTopKOrder(t *testing.T) {
	nan, inf, minusZero := float32(math.NaN()), float32(math.Inf(1)), float32(math.Copysign(0, -1))
	for _, c := range []struct {
		scores []float32
		want   []int32
	}{
		{[]float32{1, 3, 2, 5}, []int32{1, 3}},
		{[]float32{2, 2, 3, 2}, []int32{0, 2}},
		{[]float32{-1, minusZero, 0}, []int32{1}},
		{[]float32{inf, -nan, 4, nan}, []int32{1, 3}},
		{[]float32{-inf, 1}, []int32{0, 1, -1}},
		{nil, []int32{-1}},
	} {
		got := make([]int32, len(c.want))
		if cpuref.TopK(got, c.scores); !slices.Equal(got, c.want) {
			t.Errorf("%v: got %v; want %v", c.scores, got, c.want)
		}
	}
}

func TestSparseLengthsAreChecked(t *testing.T) {
	values := func(n int) []float32 { return make([]float32, n) }
	for name, err := range map[string]error{
		"weights has 3":     cpuref.IndexScores(values(1), values(4), values(3), values(2)),
		"weights has 0":     cpuref.IndexScores(values(1), values(4), nil, values(2)),
		"keys has 3":        cpuref.IndexScores(values(1), values(4), values(2), values(3)),
		"dim is 0":          cpuref.AttendSelected(values(2), values(4), values(4), 0, nil, 1),
		"q (0)":             cpuref.AttendSelected(nil, nil, values(4), 2, nil, 1),
		"out (3)":           cpuref.AttendSelected(values(3), values(4), values(4), 2, nil, 1),
		"out (6)":           cpuref.AttendSelected(values(6), values(4), values(4), 2, nil, 1),
		"selected[1] is 2":  cpuref.AttendSelected(values(2), values(4), values(4), 2, []int32{-1, 2}, 1),
		"selected[0] is -2": cpuref.AttendSelected(values(2), values(4), values(4), 2, []int32{-2}, 1),
	} {
		if err == nil || !strings.Contains(err.Error(), name) {
			t.Errorf("got %v; want an error that names %q", err, name)
		}
	}
}
