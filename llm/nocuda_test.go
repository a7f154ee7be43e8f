//go:build !cuda || !cgo

package llm_test

import (
	"testing"

	"github.com/weft/weft/tools/modeltest"
)

func TestAMissingBackendFailsTheTestsThatAskForIt(t *testing.T) {
	modeltest.WantFailureWithoutCUDA(t, "TestToyCasesDependOnTheirFeatures")
}
