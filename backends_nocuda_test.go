//go:build !cuda || !cgo

package weft_test

import (
	"testing"

	"github.com/weft/weft/tools/modeltest"
)

func TestAMissingBackendFailsTheTestsThatAskForIt(t *testing.T) {
	modeltest.WantFailureWithoutCUDA(t, "TestInfo")
}
