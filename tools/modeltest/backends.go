package modeltest

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const backendVariable = "WEFT_TEST_BACKEND"

// Backends returns the backends that $WEFT_TEST_BACKEND lists, or else the defaults. A test must
// fail, not skip, if one of the list does not open.
//
// It panics on a name such as "auto" or "", with which weft.Open would choose for itself.
func Backends(defaults ...string) []string {
	list := os.Getenv(backendVariable)
	if list == "" {
		return defaults
	}
	names := strings.Split(list, ",")
	for _, name := range names {
		if !slices.Contains([]string{"ref", "cpu", "cuda"}, name) {
			panic(fmt.Sprintf("%s names the backend %q; want a list of ref, cpu and cuda", backendVariable, name))
		}
	}
	return names
}

// WantFailureWithoutCUDA runs another test of the same package, and asks it for the cuda backend.
// That test must fail for lack of it, so the caller must be built without the cuda tag.
func WantFailureWithoutCUDA(t *testing.T, test string) {
	t.Helper()
	for list, want := range map[string]string{"cuda": "-tags cuda", "cpu,cuda": "-tags cuda", "auto": `"auto"`} {
		cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+test+"$")
		cmd.Env = append(os.Environ(), backendVariable+"="+list)
		if out, err := cmd.CombinedOutput(); err == nil || !strings.Contains(string(out), want) {
			t.Errorf("with %s=%s, %s must fail and name %s; got error %v and\n%s", backendVariable, list, test, want, err, out)
		}
	}
}
