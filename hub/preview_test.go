package hub

import (
	"bytes"
	"errors"
	"io/fs"
	"math/rand/v2"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/weft/weft/gguf"
	"github.com/weft/weft/safetensors"
	"github.com/weft/weft/tools/modeltest"
)

func preview(t *testing.T, c *Client, name string) *Preview {
	t.Helper()
	p, err := c.Preview(t.Context(), name)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func TestPreviewOfAFolder(t *testing.T) {
	tensor := func(name string, seed byte) safetensors.Tensor {
		return safetensors.Tensor{Name: name, Type: "U8", Shape: []int{large}, Data: noise(seed)}
	}
	longName := strings.Repeat("x", sampleSize)
	files := modeltest.Shards(2, tensor("a", 1), tensor(longName, 2))
	files[configFile], files[tokenizerFile] = []byte("{}"), []byte("{ }")
	h, c := newHub(t, files)
	temporary := t.TempDir()
	t.Setenv("TMPDIR", temporary)

	p := preview(t, c, repo)
	if _, err := fs.ReadFile(p.FS, configFile); err != nil || p.Cached || h.count("GET") != 1 {
		t.Errorf("%v, after %q", err, h.requests)
	}
	f, err := safetensors.OpenFS(p.FS, p.Path)
	if err != nil {
		t.Fatal(err)
	}
	if got, _ := f.Tensor(longName); len(got.Data) != large || h.count("cdn GET") != 3 || h.count("cdn GET") != h.count("bytes=")/2 {
		t.Errorf("a tensor has %d bytes, after %q", len(got.Data), h.requests)
	}
	if left, _ := os.ReadDir(temporary); f.Close() != nil || len(left) > 0 {
		t.Errorf("left %v", left)
	}
	if _, err := p.FS.Open(templateFile); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a file that the model lacks: %v", err)
	}
	dir, err := p.Pull(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	if wantFolder(t, dir, files); !preview(t, c, repo).Cached {
		t.Error("the model is not cached")
	}
}

func ggufWithHeader(padding int) []byte {
	tensor := func(name string, seed byte) gguf.Tensor {
		return gguf.Tensor{Name: name, Type: gguf.F32, Shape: []int{large / 4}, Data: noise(seed)}
	}
	return modeltest.GGUF{
		Metadata: map[string]any{"padding": strings.Repeat("x", padding)},
		Tensors:  []gguf.Tensor{tensor("a", 1), tensor("output.weight", 2), tensor("token_embd.weight", 3), tensor("z", 5)},
	}.Bytes()
}

// The header's end falls on each side of the end of the first read, and inside its last fields.
func TestPreviewOfAGGUF(t *testing.T) {
	random, paddings := rand.New(rand.NewPCG(5, 6)), []int{0, 3 * firstGGUFRead}
	for range 12 {
		paddings = append(paddings, firstGGUFRead-300+random.IntN(100))
	}
	for i, padding := range paddings {
		data := ggufWithHeader(padding)
		h, c := newHub(t, map[string][]byte{"x.gguf": data})
		h.onDownload(func(_ http.ResponseWriter, r *http.Request, _ int) bool {
			if i == 1 {
				r.Header.Del("Range")
			}
			return false
		})
		p := preview(t, c, repo+":x.gguf")
		got, err := gguf.OpenFS(p.FS, p.Path)
		if err != nil {
			t.Fatalf("with %d bytes of padding: %v", padding, err)
		}
		want, _ := gguf.Parse(data)
		sampled := func(a, b gguf.Tensor) bool {
			return a.Name == b.Name && len(a.Data) == len(b.Data) && (len(a.Name) == 1 || bytes.Equal(a.Data[:sampleSize], b.Data[:sampleSize]))
		}
		if last, _ := got.Tensor("z"); !slices.EqualFunc(got.Tensors(), want.Tensors(), sampled) || bytes.Equal(last.Data, noise(5)) {
			t.Errorf("with %d bytes of padding the tensors are wrong, after %q", padding, h.requests)
		}
		if _, err := os.Stat(c.CacheDir); got.Close() != nil || err == nil {
			t.Error("the preview left something in the cache")
		}
	}
}

func TestPreviewOfAGGUFThatParsesWithZerosForItsEnd(t *testing.T) {
	const besideText = 61 // the bytes of header up to the end of a tensor's name
	for _, g := range []modeltest.GGUF{
		{Metadata: map[string]any{"template": strings.Repeat("x", 3*firstGGUFRead)}},
		{
			Metadata: map[string]any{"template": strings.Repeat("x", firstGGUFRead-besideText)},
			Tensors:  []gguf.Tensor{{Name: "a", Type: gguf.F32, Shape: []int{large / 4}, Data: make([]byte, large)}},
		},
	} {
		_, c := newHub(t, map[string][]byte{"x.gguf": g.Bytes()})
		p := preview(t, c, repo+":x.gguf")
		if got, err := fs.ReadFile(p.FS, p.Path); !bytes.Equal(got, g.Bytes()) {
			t.Errorf("with %d tensors the header is not whole (%v)", len(g.Tensors), err)
		}
	}
}

func TestPreviewOfDamagedFiles(t *testing.T) {
	for want, data := range map[string][]byte{
		"cut off":   ggufWithHeader(0)[:2*large],
		"HTML page": append([]byte("<!doctype html>"), noise(1)...),
		"empty":     {},
	} {
		_, c := newHub(t, map[string][]byte{"x.gguf": data})
		p := preview(t, c, repo+":x.gguf")
		_, err := gguf.OpenFS(p.FS, p.Path)
		modeltest.WantError(t, err, want)
	}
}

func TestPreviewTokenizer(t *testing.T) {
	tokenizer := model()[tokenizerFile]
	for _, files := range []map[string][]byte{
		model(), {tokenizerFile: tokenizer}, {tokenizerFile: tokenizer, configFile: []byte("{}"), pickleFile: noise(1)},
	} {
		h, c := newHub(t, files)
		for round := range 2 {
			before := h.count("")
			fsys, _, err := c.PreviewTokenizer(t.Context(), repo)
			if err != nil {
				t.Fatal(err)
			}
			if got, err := fs.ReadFile(fsys, tokenizerFile); !bytes.Equal(got, tokenizer) || h.count("cdn") > 0 || round > 0 && h.count("") > before {
				t.Errorf("got %q (%v), after %q", got, err, h.requests)
			}
		}
	}
	_, c := newHub(t, map[string][]byte{"README.md": nil})
	if _, _, err := c.PreviewTokenizer(t.Context(), repo); !errors.Is(err, ErrNotFound) {
		t.Errorf("with no tokenizer: %v", err)
	}
}
