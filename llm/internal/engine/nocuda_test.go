//go:build !cuda || !cgo

package engine

import (
	"testing"

	"github.com/weft/weft/tools/modeltest"
)

func TestAMissingBackendFailsTheTestsThatAskForIt(t *testing.T) {
	modeltest.WantFailureWithoutCUDA(t, "TestOutOfMemoryFailsOneStepAlone")
}
