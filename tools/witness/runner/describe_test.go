package runner

import (
	"os"
	"testing"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/sourcehash"
	"github.com/weft/weft/tools/internal/witness"
)

// The scorecard works the hash out from the files, and must get what the runner puts in a receipt.
func TestTheRunnersHashIsThatOfTheFiles(t *testing.T) {
	witnesses, err := sourcehash.OfWitnesses(os.DirFS("../../internal/witness"))
	if err != nil {
		t.Fatal(err)
	}
	got := describe(&witness.Target{Info: weft.Info{SourceHash: "kernels"}}).SourceHash
	if want := sourcehash.ForReceipt("kernels", witnesses); got != want {
		t.Errorf("the runner says %s, and the files %s", got, want)
	}
}
