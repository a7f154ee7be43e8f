package cpu

import (
	"fmt"
	"strings"
	"testing"
)

func TestUseRefusesAnUnknownName(t *testing.T) {
	if _, err := Use("mmx"); err == nil || !strings.Contains(err.Error(), `"mmx"`) || !strings.Contains(err.Error(), "portable") {
		t.Errorf("got %v", err)
	}
}

func TestAVariableCapsTheSet(t *testing.T) {
	asked := false
	set := func(name string) *loops { return &loops{name: name, title: name} }
	amx := set("amx")
	defer func(was []*loops) { hostLoops = was }(hostLoops)
	hostLoops = []*loops{set("portable"), set("avx2"), set("avx512"), amx} // a host with no AVX-VNNI
	for _, c := range []struct {
		limit, want     string
		permitted, asks bool
	}{
		{"", "amx", true, true}, {"", "avx512", false, true}, {"amx", "avx512", false, true}, {"neon", "amx", true, true},
		{" AVX512\r", "avx512", true, false}, {"avxvnni", "avx2", true, false}, {"portable", "portable", true, false},
	} {
		asked, amx.enable = false, func() bool { asked = true; return c.permitted }
		t.Setenv(capVariable, c.limit)
		k, err := New(1)
		succeed(t, err)
		if names := Implementations(); k.Name() != c.want+", 1 thread" || names[len(names)-1] != c.want || asked != c.asks {
			t.Errorf("%+v: got %s of %v; asked for AMX: %v", c, k.Name(), names, asked)
		}
		succeed(t, k.Close())
	}
}

func TestEverySetOfTheHostCanBeNamed(t *testing.T) {
	for _, name := range Implementations() {
		t.Setenv(capVariable, name)
		if l, err := chosenLoops(); err != nil || l.name != name {
			t.Errorf("%s: got %+v and %v", name, l, err)
		}
	}
}

// A host has several sets in assembly only on x86, where a fleet of mixed machines should agree.
func TestIntegerProductsAreTheSameInEverySet(t *testing.T) {
	names := Implementations()[1:]
	if len(names) < 2 {
		t.Skip("needs two sets in assembly")
	}
	first := openBackend(t, names[0], 2)
	for _, name := range names[1:] {
		k := openBackend(t, name, 2)
		for dtype := range k.(*kernels).loops.integer.dot {
			s := seeded(8)
			x, w := s.tensor(19, 768), s.weight(dtype, 40, 768)
			identical(t, fmt.Sprint(name, " ", dtype), matMulOf(t, k, x, w).F32, matMulOf(t, first, x, w).F32)
		}
	}
}
