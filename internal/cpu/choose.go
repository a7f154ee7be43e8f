package cpu

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"sync/atomic"
)

// capVariable names the best instruction set that the backend may use.
const capVariable = "WEFT_MAX_ISA"

// setNames has the sets of each architecture, the fastest last.
var setNames = [][]string{{"portable", "avx2", "avxvnni", "avx512", "amx"}, {"portable", "neon"}}

// hostLoops lists the sets that this processor has, the fastest last.
var hostLoops = append([]*loops{&portable}, assemblyLoops()...)

var override atomic.Pointer[loops]

// usableLoops returns those of hostLoops that capVariable and the operating system allow. The name of another
// architecture's set caps nothing, so that one setting can serve a mixed fleet.
func usableLoops() ([]*loops, error) {
	limit := strings.ToLower(strings.TrimSpace(os.Getenv(capVariable)))
	var above []string
	known := limit == ""
	for _, names := range setNames {
		if i := slices.Index(names, limit); i >= 0 {
			above, known = append(above, names[i+1:]...), true
		}
	}
	if !known {
		return nil, fmt.Errorf("%s is %q: use portable, avx2, avxvnni, avx512, amx or neon", capVariable, os.Getenv(capVariable))
	}
	return slices.DeleteFunc(slices.Clone(hostLoops), func(l *loops) bool {
		return slices.Contains(above, l.name) || l.enable != nil && !l.enable()
	}), nil
}

func chosenLoops() (*loops, error) {
	if l := override.Load(); l != nil {
		return l, nil
	}
	usable, err := usableLoops()
	if err != nil {
		return nil, err
	}
	return usable[len(usable)-1], nil
}

// Implementations names the sets of inner loops that this build may run here, from "portable" to the one that New takes.
// It names none if New would fail.
func Implementations() (names []string) {
	usable, _ := usableLoops()
	for _, l := range usable {
		names = append(names, l.name)
	}
	return names
}

// Use makes New take the named implementation until restore is called. It is for tests, and holds
// for the whole process; a backend keeps the implementation that it was made with.
func Use(name string) (restore func(), err error) {
	usable, err := usableLoops()
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(usable, func(l *loops) bool { return l.name == name })
	if i < 0 {
		return nil, fmt.Errorf("no CPU implementation %q on this host: it has %s", name, strings.Join(Implementations(), ", "))
	}
	was := override.Swap(usable[i])
	return func() { override.Store(was) }, nil
}
