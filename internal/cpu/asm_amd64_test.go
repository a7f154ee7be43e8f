//go:build !purego

package cpu

import (
	"reflect"
	"testing"
)

// The other tests run only the sets that the host has.
func TestNoSetLacksALoop(t *testing.T) {
	for _, l := range []*loops{avx2Loops(), avxVNNILoops(), avx512Loops(), amxLoops()} {
		for field, value := range reflect.ValueOf(*l).Fields() {
			if value.Kind() == reflect.Func && value.IsNil() && field.Name != "enable" {
				t.Errorf("%s has no %s", l.name, field.Name)
			}
		}
	}
}
