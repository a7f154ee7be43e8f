package hub

import (
	"bytes"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/weft/weft/tools/modeltest"
)

const (
	repo    = "org/Tiny-GGUF"
	commitA = "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa"
	commitB = "bbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb"
	large   = 300_000 // more than one read's worth
)

func noise(seed byte) []byte {
	data := make([]byte, large)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data)
	return data
}

func model() map[string][]byte {
	return map[string][]byte{
		configFile:          []byte(`{"model_type": "llama"}`),
		generationFile:      []byte(`{"eos_token_id": 2}`),
		tokenizerFile:       []byte(`{"model": {}}`),
		tokenizerConfigFile: []byte(`{"chat_template": "{{ messages }}"}`),
		weightsFile:         noise(1),
	}
}

func quantisations() map[string][]byte {
	return map[string][]byte{
		"Tiny-Q4_K_M.gguf": noise(1), "Tiny-Q8_0-00001-of-00002.gguf": noise(2), "Tiny-Q8_0-00002-of-00002.gguf": noise(3),
	}
}

// writeSnapshot fills the cache as another program might: with no links, and with empty markers for the missing files.
func writeSnapshot(t *testing.T, c *Client, files map[string][]byte, missing ...string) {
	dir := newCache(c.CacheDir, repo).dir
	modeltest.WriteFile(t, dir, "refs/main", []byte(commitA))
	for name, data := range files {
		modeltest.WriteFile(t, dir, "snapshots/"+commitA+"/"+name, data)
	}
	for _, name := range missing {
		modeltest.WriteFile(t, dir, ".no_exist/"+commitA+"/"+name, nil)
	}
}

// A fakeHub answers as the Hub does: small files itself under their Git names,
// and large ones by a redirect to a CDN on another port.
type fakeHub struct {
	*httptest.Server
	cdn *httptest.Server

	mu        sync.Mutex
	commits   map[string]map[string][]byte
	refs      map[string]string
	listing   bool
	requests  []string // "hub HEAD /path" or "cdn GET /path bytes=1-"
	intercept func(w http.ResponseWriter, r *http.Request, onCDN bool) (handled bool)
}

func newHub(t *testing.T, files map[string][]byte) (*fakeHub, *Client) {
	for _, key := range []string{
		"HF_ENDPOINT", "HF_TOKEN", "HUGGING_FACE_HUB_TOKEN", "HF_TOKEN_PATH", "HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE",
		"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE", "XDG_CACHE_HOME", "HF_HUB_DISABLE_IMPLICIT_TOKEN", "HF_HUB_DISABLE_SYMLINKS",
	} {
		t.Setenv(key, "")
		_ = os.Unsetenv(key) // Python tells empty from unset
	}
	t.Setenv("HF_HOME", t.TempDir())
	h := &fakeHub{commits: map[string]map[string][]byte{commitA: files}, refs: map[string]string{"main": commitA}}
	h.cdn = httptest.NewServer(h.handler("cdn", h.serveCDN)) // first, since the hub's handler reads it
	h.Server = httptest.NewServer(h.handler("hub", h.serveHub))
	t.Cleanup(h.Close)
	t.Cleanup(h.cdn.Close)
	return h, &Client{Endpoint: h.URL, CacheDir: filepath.Join(t.TempDir(), "mon caché"), backOff: time.Microsecond}
}

func (h *fakeHub) handler(host string, serve http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		h.mu.Lock()
		h.requests = append(h.requests, strings.TrimSpace(fmt.Sprint(host, " ", r.Method, " ", r.URL.Path, " ", r.Header.Get("Range"))))
		intercept := h.intercept
		h.mu.Unlock()
		if intercept == nil || !intercept(w, r, host == "cdn") {
			serve(w, r)
		}
	}
}

func (h *fakeHub) setIntercept(f func(http.ResponseWriter, *http.Request, bool) bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.intercept = f
}

// onDownload lets f answer the nth download (from 1) of a large file.
func (h *fakeHub) onDownload(f func(w http.ResponseWriter, r *http.Request, n int) bool) {
	h.setIntercept(func(w http.ResponseWriter, r *http.Request, onCDN bool) bool {
		return onCDN && f(w, r, h.count("cdn GET"))
	})
}

func (h *fakeHub) push(revision, commit string, files map[string][]byte) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.commits[commit], h.refs[revision] = files, commit
}

func (h *fakeHub) at(revision string) (commit string, files map[string][]byte) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if commit = h.refs[revision]; commit == "" {
		commit = revision
	}
	return commit, h.commits[commit]
}

// count returns how many requests hold text.
func (h *fakeHub) count(text string) (n int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, request := range h.requests {
		if strings.Contains(request, text) {
			n++
		}
	}
	return n
}

func refuse(w http.ResponseWriter, status int, code string) bool {
	w.Header().Set("X-Error-Code", code)
	w.WriteHeader(status)
	return true
}

func (h *fakeHub) serveHub(w http.ResponseWriter, r *http.Request) {
	mux := http.NewServeMux()
	mux.HandleFunc("/"+repo+"/resolve/{revision}/{file...}", h.resolve)
	mux.HandleFunc("/{org}/{repo}/resolve/", func(w http.ResponseWriter, _ *http.Request) { refuse(w, 401, "RepoNotFound") })
	if h.listing && strings.HasPrefix(r.URL.Path, "/api/models/"+repo+"/revision/") {
		commit, files := h.at(filepath.Base(r.URL.Path))
		var siblings []map[string]string
		for _, name := range slices.Sorted(maps.Keys(files)) {
			siblings = append(siblings, map[string]string{"rfilename": name})
		}
		_ = json.NewEncoder(w).Encode(map[string]any{"sha": commit, "siblings": siblings})
		return
	}
	mux.ServeHTTP(w, r)
}

func (h *fakeHub) resolve(w http.ResponseWriter, r *http.Request) {
	commit, files := h.at(r.PathValue("revision"))
	if files == nil {
		refuse(w, 404, "RevisionNotFound")
		return
	}
	w.Header().Set("X-Repo-Commit", commit)
	switch data, ok := files[r.PathValue("file")]; {
	case !ok:
		refuse(w, 404, "EntryNotFound")
	case len(data) < large:
		w.Header().Set("Etag", fmt.Sprintf(`W/"%x"`, sha1.Sum(fmt.Appendf(nil, "blob %d\x00%s", len(data), data))))
		http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(data))
	default:
		w.Header().Set("X-Linked-Etag", fmt.Sprintf(`"%x"`, sha256.Sum256(data)))
		w.Header().Set("X-Linked-Size", fmt.Sprint(len(data)))
		http.Redirect(w, r, h.cdn.URL+"/"+commit+"/"+r.PathValue("file")+"?signature=secret", http.StatusFound)
	}
}

func (h *fakeHub) serveCDN(w http.ResponseWriter, r *http.Request) {
	commit, file, _ := strings.Cut(r.URL.Path[1:], "/")
	_, files := h.at(commit)
	w.Header().Set("Etag", `"not-the-hash"`)
	http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(files[file]))
}

// sendPart starts a proper answer with the sample weights and stops after n bytes of it.
func sendPart(w http.ResponseWriter, r *http.Request, n int) bool {
	whole := httptest.NewRecorder()
	http.ServeContent(whole, r, "", time.Time{}, bytes.NewReader(noise(1)))
	maps.Copy(w.Header(), whole.Header())
	w.WriteHeader(whole.Code)
	_, _ = w.Write(whole.Body.Next(n))
	_ = http.NewResponseController(w).Flush()
	return true
}

func pull(t *testing.T, c *Client, name string) string {
	t.Helper()
	path, err := c.Pull(t.Context(), name)
	if err != nil {
		t.Fatal(err)
	}
	return path
}

// pullCached fails if the hub hears of it.
func pullCached(t *testing.T, h *fakeHub, c *Client, name string) string {
	t.Helper()
	before := h.count("")
	path := pull(t, c, name)
	if n := h.count("") - before; n > 0 {
		t.Errorf("a cached %s took %d requests", name, n)
	}
	return path
}

// wantFolder checks that dir holds exactly these files.
func wantFolder(t *testing.T, dir string, want map[string][]byte) {
	t.Helper()
	got := map[string][]byte{}
	err := fs.WalkDir(os.DirFS(dir), ".", func(name string, d fs.DirEntry, err error) error {
		if err == nil && !d.IsDir() {
			got[name], err = os.ReadFile(filepath.Join(dir, name))
		}
		return err
	})
	if err != nil || !maps.EqualFunc(got, want, bytes.Equal) {
		t.Errorf("the folder has %v (%v), want the contents of %v", slices.Sorted(maps.Keys(got)), err, slices.Sorted(maps.Keys(want)))
	}
}

func partialPath(c *Client) string {
	return newCache(c.CacheDir, repo).blob(fmt.Sprintf("%x.incomplete", sha256.Sum256(noise(1))))
}

// wantNoModel checks that a failed download left nothing that passes for a model.
func wantNoModel(t *testing.T, c *Client) {
	t.Helper()
	cache := newCache(c.CacheDir, repo)
	if (snapshot{cache.dir, commitA}).has(weightsFile) || isFile(cache.ref("main")) || isFile(strings.TrimSuffix(partialPath(c), ".incomplete")) {
		t.Error("an unfinished download is visible in the cache")
	}
}
