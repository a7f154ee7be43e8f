package main

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/weft/weft/tools/modeltest"
)

func sample(t *testing.T, every int) options {
	data := modeltest.Getenv(t, "WEFT_TESTDATA")
	return options{schemas: filepath.Join(data, "current/schemas.jsonl.gz"), vocab: filepath.Join(data, "vocab/llama3"), every: every}
}

func TestSample(t *testing.T) {
	tallies, err := run(sample(t, 2))
	if err != nil {
		t.Fatal(err)
	}
	if got := tallies[0]; got.invalidAccepted > 0 || got.passed*100 < got.schemas*80 {
		var table strings.Builder
		report(&table, tallies)
		t.Error(table.String())
	}
}

func TestPeer(t *testing.T) {
	opt := sample(t, 50)
	opt.python, opt.script = modeltest.Getenv(t, "WEFT_TEST_PYTHON"), "../../../../tools/bench/mask_peer.py"
	tallies, err := run(opt)
	if err != nil {
		t.Fatal(err)
	}
	if got := tallies[1]; got.passed < got.schemas/2 || len(got.masks) == 0 {
		t.Errorf("llguidance passed %d of %d schemas, with %d masks", got.passed, got.schemas, len(got.masks))
	}
}

func TestInstancesAreWrittenAsPythonDoes(t *testing.T) {
	got := dumps([]byte(`{"a, b":[1.0,
		"\u00e9\ud83d\ude00\/\\u0041\n\u001f\""] , "c" : { }}`))
	if want := `{"a, b": [1.0, "é😀/\\u0041\n\u001f\""], "c": {}}`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
