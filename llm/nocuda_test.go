//go:build !cuda || !cgo

package llm_test

import (
	"testing"

	"github.com/weft/weft/internal/modeltest"
)

func TestAMissingBackendFailsTheTestsThatAskForIt(t *testing.T) {
	modeltest.WantFailureWithoutCUDA(t, "TestToyCasesDependOnTheirFeatures")
}
