package schema

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"github.com/weft/weft/tools/modeltest"
)

func TestMaskBenchSample(t *testing.T) {
	packed := must(os.ReadFile(filepath.Join(modeltest.Getenv(t, "WEFT_TESTDATA"), "current", "schemas.jsonl.gz")))
	schemas, passed := 0, 0
	for lines := json.NewDecoder(must(gzip.NewReader(bytes.NewReader(packed)))); lines.More(); schemas++ {
		var sample struct {
			Name   string
			Schema json.RawMessage
			Tests  []struct {
				Valid bool
				Data  json.RawMessage
			}
		}
		if err := lines.Decode(&sample); err != nil {
			t.Fatal(err)
		}
		g, err := build(string(sample.Schema), Syntax{})
		if err != nil {
			continue
		}
		passes := true
		for _, test := range sample.Tests {
			taken := accepts(g, string(test.Data))
			if taken && !test.Valid {
				t.Errorf("%s takes %s", sample.Name, test.Data)
			}
			passes = passes && taken == test.Valid
		}
		if passes {
			passed++
		}
	}
	if t.Logf("%d of %d schemas pass", passed, schemas); passed*100 < 92*max(schemas, 1) {
		t.Error("that is under 92%")
	}
}
