package llm_test

import (
	"cmp"
	"io/fs"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/weft/weft/llm"
	"github.com/weft/weft/tools/modeltest"
	"github.com/weft/weft/tools/tinymodel"
)

// backends returns $WEFT_TEST_BACKEND, such as cuda, or else the two that run everywhere.
func backends() []string { return modeltest.Backends("ref", "cpu") }

// fastBackend is for the tests that one backend serves.
func fastBackend() string { return backends()[len(backends())-1] }

func onEachBackend(t *testing.T, test func(t *testing.T, backend string)) {
	for _, backend := range backends() {
		t.Run(backend, func(t *testing.T) { test(t, backend) })
	}
}

// tolerance is the relative L2 error allowed against transformers.
func tolerance(backend string) float64 {
	if backend == "ref" {
		return 1e-3
	}
	return 2e-2
}

func need(t *testing.T, variable string) string {
	t.Helper()
	value := os.Getenv(variable)
	if value == "" {
		t.Skipf("%s is not set", variable)
	}
	return value
}

func publicFile(t *testing.T, name string) string {
	t.Helper()
	return filepath.Join(need(t, "WEFT_TESTDATA"), name)
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func opened(t *testing.T, m *llm.Model, err error) *llm.Model {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := m.Close(); err != nil {
			t.Error(err)
		}
	})
	return m
}

func openFS(t *testing.T, fsys fs.FS, name string, opt llm.Options) *llm.Model {
	t.Helper()
	opt.Backend = cmp.Or(opt.Backend, fastBackend())
	m, err := llm.OpenFS(t.Context(), fsys, name, opt)
	return opened(t, m, err)
}

func openPath(t *testing.T, path string, opt llm.Options) *llm.Model {
	t.Helper()
	opt.Backend = cmp.Or(opt.Backend, fastBackend())
	m, err := llm.Open(t.Context(), path, opt)
	return opened(t, m, err)
}

func openTiny(t *testing.T, opt llm.Options) *llm.Model {
	t.Helper()
	return openFS(t, tinymodel.Chat(), ".", opt)
}

func collect(t *testing.T, s llm.Stream) llm.Result {
	t.Helper()
	result, err := s.Collect()
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func logits(t *testing.T, m *llm.Model, tokens []int32, from int) (rows [][]float32) {
	t.Helper()
	for row, err := range m.Logits(t.Context(), tokens, from) {
		if err != nil {
			t.Fatal(err)
		}
		rows = append(rows, row)
	}
	if len(rows) != len(tokens)-from {
		t.Fatalf("got %d rows of logits, want %d", len(rows), len(tokens)-from)
	}
	return rows
}

// worstError returns the largest relative L2 error of any row. NaN comes through.
func worstError(got, want [][]float32) (worst float64) {
	for r := range want {
		var difference, size float64
		for i, w := range want[r] {
			d := float64(got[r][i] - w)
			difference, size = difference+d*d, size+float64(w)*float64(w)
		}
		worst = max(worst, math.Sqrt(difference/size))
	}
	return worst
}

func ids(tokens []llm.Token) []int32 {
	list := make([]int32, len(tokens))
	for i, token := range tokens {
		list[i] = token.ID
	}
	return list
}

// letters returns n random ids that are lower-case letters to the tiny model.
func letters(seed, n int) []int32 {
	random, list := rand.New(rand.NewPCG(uint64(seed), 0)), make([]int32, n)
	for i := range list {
		list[i] = 'a' + random.Int32N(26)
	}
	return list
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func waitIdle(t *testing.T, m *llm.Model) {
	t.Helper()
	eventually(t, "every request and page is returned", func() bool {
		s := m.Stats()
		return s.Running == 0 && s.Queued == 0 && s.PagesInUse == 0
	})
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("got no error, want one with %q", parts)
	}
	for _, part := range parts {
		if !strings.Contains(err.Error(), part) || strings.Contains(err.Error(), "\n") {
			t.Errorf("got %q, want one line with %q", err, part)
		}
	}
}
