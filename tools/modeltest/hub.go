package modeltest

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"
)

// A Hub is a mirror of the Hugging Face Hub on which every repository has the same files.
type Hub struct {
	files map[string][]byte
	mu    sync.Mutex
	sent  map[string]int
}

// ServeHub starts a Hub, and points the HF_* variables at it and at an empty cache.
func ServeHub(t *testing.T, files map[string][]byte) *Hub {
	h := &Hub{files: files, sent: map[string]int{}}
	server := httptest.NewServer(h)
	t.Cleanup(server.Close)
	t.Setenv("HF_ENDPOINT", server.URL)
	t.Setenv("HF_HUB_CACHE", t.TempDir())
	t.Setenv("HF_HUB_OFFLINE", "0")
	t.Setenv("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1")
	return h
}

func (h *Hub) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	_, name, _ := strings.Cut(r.URL.Path, "/resolve/main/")
	w.Header().Set("X-Repo-Commit", strings.Repeat("a", 40))
	data, ok := h.files[name]
	if !ok {
		http.NotFound(w, r)
		return
	}
	w.Header().Set("Content-Type", "application/octet-stream") // or ServeContent reads the file to guess
	w.Header().Set("Etag", fmt.Sprintf(`"%x"`, sha256.Sum256(data)))
	http.ServeContent(w, r, "", time.Time{}, countingReader{bytes.NewReader(data), func(n int) {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.sent[name] += n
	}})
}

// Sent returns how many bytes of a file have been sent.
func (h *Hub) Sent(name string) int {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.sent[name]
}

type countingReader struct {
	io.ReadSeeker
	count func(int)
}

func (c countingReader) Read(p []byte) (int, error) {
	n, err := c.ReadSeeker.Read(p)
	c.count(n)
	return n, err
}
