package installtest

import (
	"bytes"
	"strings"
	"testing"

	"github.com/weft/weft/tools/modeltest"
)

// testAdapters gets each adapter as its page says, where its replace directive does not count. It loads every package but
// compiles none, since a framework takes a minute.
func testAdapters(t *testing.T, page []byte, env []string) {
	const exclude = "go mod edit -exclude " + module + "@v0.0.0"
	if !bytes.Contains(page, []byte(exclude)) {
		t.Errorf("the page does not give the command %q", exclude)
	}
	for _, adapter := range []string{"/contrib/eino", "/contrib/langchaingo"} {
		shell{t: t, dir: "../.." + adapter}.run("go", "mod", "download")
		s := shell{t, modeltest.WriteFiles(t, map[string][]byte{"use.go": []byte(`package use; import _ "` + module + adapter + `"`)}), env}
		s.run("go", "mod", "init", "example.com/consumer")
		s.run(strings.Fields(exclude)...)
		s.run("go", "get", module+adapter)
		if packages := s.run("go", "list", "-deps", "."); !strings.Contains(packages, module+"/llm\n") {
			t.Errorf("%s brought only\n%s", adapter, packages)
		}
	}
}
