package hub

import (
	"errors"
	"io"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/weft/weft/tools/modeltest"
)

func TestPullThenUseTheCache(t *testing.T) {
	files := model()
	files[pickleFile], files["vocab.json"], files["consolidated.safetensors"] = noise(2), []byte("{}"), noise(3)
	h, c := newHub(t, files)
	var reports []Progress
	c.Progress = func(p Progress) {
		if p.File == weightsFile {
			reports = append(reports, p)
		}
	}
	dir := pull(t, c, repo)
	if want := filepath.Join(c.CacheDir, "models--org--Tiny-GGUF", "snapshots", commitA); dir != want {
		t.Errorf("the model is in %s, want %s", dir, want)
	}
	wantFolder(t, dir, model())
	if len(reports) < 2 || reports[0] != (Progress{weightsFile, 0, large}) || reports[len(reports)-1] != (Progress{weightsFile, large, large}) {
		t.Errorf("progress: %v", reports)
	}
	if h.count("/api/") > 0 {
		t.Error("the listing API was used")
	}
	for _, name := range []string{repo, repo + "@main", repo + "@" + commitA} {
		if got := pullCached(t, h, c, name); got != dir {
			t.Errorf("%s is in %s", name, got)
		}
	}
}

func TestShardsAndOlderTokenizers(t *testing.T) {
	files := map[string][]byte{
		configFile: []byte("{}"), "tokenizer.model": []byte("pieces"), templateFile: {},
		indexFile:       []byte(`{"weight_map": {"a": "1.safetensors", "b": "sub/2 #é.safetensors", "c": "1.safetensors"}}`),
		"1.safetensors": noise(1), "sub/2 #é.safetensors": []byte("small"),
	}
	h, c := newHub(t, files)
	dir := pull(t, c, repo)
	wantFolder(t, pullCached(t, h, c, repo), files)

	if err := os.Remove(filepath.Join(dir, "1.safetensors")); err != nil {
		t.Fatal(err)
	}
	wantFolder(t, pull(t, c, repo), files)
	if n := h.count("cdn GET"); n != 1 {
		t.Errorf("%d downloads of a blob that was still cached", n)
	}
}

func TestRevisions(t *testing.T) {
	h, c := newHub(t, model())
	next := model()
	next[configFile] = []byte(`{"model_type": "qwen3"}`)
	h.push("refs/pr/1", commitB, next)
	wantFolder(t, pull(t, c, repo), model())
	wantFolder(t, pull(t, c, repo+"@refs/pr/1"), next)
	wantFolder(t, pullCached(t, h, c, repo+"@refs/pr/1"), next)

	h.push("main", commitB, next)
	wantFolder(t, pullCached(t, h, c, repo), model())
	c.Refresh = true
	wantFolder(t, pull(t, c, repo), next)
	c.Refresh = false
	wantFolder(t, pullCached(t, h, c, repo), next)
	if n := h.count("cdn GET"); n != 1 {
		t.Errorf("unchanged weights were downloaded %d times", n)
	}
}

func TestACommitDuringAPullIsNotMixedIn(t *testing.T) {
	h, c := newHub(t, model())
	c.Progress = func(p Progress) {
		if p.File == generationFile {
			h.push("main", commitB, map[string][]byte{weightsFile: noise(2), generationFile: []byte("{}")})
		}
	}
	wantFolder(t, pull(t, c, repo), model())
}

func TestAFailedRefreshKeepsTheOldModel(t *testing.T) {
	h, c := newHub(t, model())
	pull(t, c, repo)
	next := model()
	next[weightsFile] = noise(2)
	h.push("main", commitB, next)
	h.onDownload(func(w http.ResponseWriter, _ *http.Request, _ int) bool { return refuse(w, 500, "") })
	c.Refresh = true
	_, err := c.Pull(t.Context(), repo)
	modeltest.WantError(t, err, weightsFile, "500")
	c.Refresh = false
	wantFolder(t, pullCached(t, h, c, repo), model())
}

func TestRefreshRepairs(t *testing.T) {
	_, c := newHub(t, model())
	dir := pull(t, c, repo)
	modeltest.WriteFile(t, dir, weightsFile, noise(9))
	modeltest.WriteFile(t, dir, configFile, []byte("{"))
	c.Refresh = true
	wantFolder(t, pull(t, c, repo), model())
}

// A cache without links or markers, as Python leaves on Windows.
func TestForeignSnapshots(t *testing.T) {
	h, c := newHub(t, model())
	writeSnapshot(t, c, model())
	path := pullCached(t, h, c, repo)

	_ = os.Remove(filepath.Join(path, generationFile))
	h.setIntercept(func(w http.ResponseWriter, _ *http.Request, _ bool) bool { return refuse(w, 503, "") })
	if pull(t, c, repo); h.count("") != 1 {
		t.Errorf("%d requests to a hub that is down, for a usable model", h.count(""))
	}
	_ = os.Remove(filepath.Join(path, tokenizerFile))
	_, err := c.Pull(t.Context(), repo)
	modeltest.WantError(t, err, "503")

	h.setIntercept(nil)
	wantFolder(t, pull(t, c, repo), model())
	if pullCached(t, h, c, repo); h.count("cdn") > 0 {
		t.Error("the weights were downloaded again")
	}
}

func TestFile(t *testing.T) {
	h, c := newHub(t, model())
	for range 2 {
		path, err := c.File(t.Context(), repo, tokenizerFile)
		if err != nil || h.count("") != 2 {
			t.Fatalf("%v, after %d requests", err, h.count(""))
		}
		wantFolder(t, filepath.Dir(path), map[string][]byte{tokenizerFile: model()[tokenizerFile]})
	}
	if _, err := c.File(t.Context(), repo, "absent"); !errors.Is(err, ErrNotFound) {
		t.Errorf("a missing file: %v", err)
	}
	wantFolder(t, pull(t, c, repo), model())
}

func TestEnvironment(t *testing.T) {
	h, _ := newHub(t, model())
	home, c := t.TempDir(), new(Client)
	t.Setenv("HOME", home)
	t.Setenv("USERPROFILE", home)
	t.Setenv("HF_HOME", "")
	t.Setenv("HF_ENDPOINT", h.URL+"/")
	for _, step := range []struct{ key, value, cache string }{
		{"HF_HOME", "", ".cache/huggingface/hub"},
		{"XDG_CACHE_HOME", filepath.Join(home, "xdg"), "xdg/huggingface/hub"},
		{"HF_HOME", "~/hf", "hf/hub"},
		{"HF_HUB_CACHE", filepath.Join(home, "direct"), "direct"},
	} {
		t.Setenv(step.key, step.value)
		if dir := pull(t, c, repo); !strings.HasPrefix(dir, filepath.Join(home, step.cache, "models--")) {
			t.Errorf("with %s=%s the model is in %s", step.key, step.value, dir)
		}
	}

	modeltest.WriteFile(t, home, "hf/token", []byte("\ufeffsaved\r\n"))
	for variable, want := range map[string]string{"": "saved", "given\n": "given"} {
		t.Setenv("HF_TOKEN", variable)
		if s, err := c.withDefaults(); s.Token != want {
			t.Errorf("the token is %q (%v), want %q", s.Token, err, want)
		}
	}

	t.Setenv("HF_HUB_OFFLINE", "TRUE")
	c.Refresh = true
	before := h.count("")
	pull(t, c, repo)
	for _, name := range []string{"org/other", repo + ":Q8_0", repo + "@v2"} {
		if _, err := c.Pull(t.Context(), name); !errors.Is(err, ErrOffline) || h.count("") != before {
			t.Errorf("%s offline: %v, after %d requests", name, err, h.count("")-before)
		}
	}

	t.Setenv("HF_ENDPOINT", "mirror")
	_, err := c.Pull(t.Context(), repo)
	modeltest.WantError(t, err, "HF_ENDPOINT")
}

func TestRefusalsSayWhy(t *testing.T) {
	for _, tc := range []struct {
		name, code string
		status     int
		is         error
		says       string
	}{
		{"org/misspelt", "", 0, ErrNotFound, "check the spelling"},
		{"org/misspelt:Q8_0", "", 0, ErrNotFound, "check the spelling"},
		{repo + "@mian", "", 0, ErrNotFound, `revision "mian"`},
		{repo, "GatedRepo", 401, ErrDenied, "gated; accept its terms"},
		{repo, "GatedRepo", 403, ErrDenied, "HF_TOKEN"},
		{repo, "", 403, ErrDenied, "spelling"},
		{repo, "", 404, ErrNotFound, "check the spelling"},
		{repo, "", 200, nil, "does not answer as a Hugging Face hub does"},
	} {
		h, c := newHub(t, model())
		h.setIntercept(func(w http.ResponseWriter, _ *http.Request, _ bool) bool {
			return tc.status != 0 && refuse(w, tc.status, tc.code)
		})
		_, err := c.Pull(t.Context(), tc.name)
		modeltest.WantError(t, err, tc.name, tc.says)
		if tc.is != nil && !errors.Is(err, tc.is) || h.count(configFile) > 1 {
			t.Errorf("%v: want it to wrap %v, with no retry", err, tc.is)
		}
		if _, err := os.Stat(c.CacheDir); err == nil {
			t.Errorf("%s left something in the cache", tc.name)
		}
	}
	_, c := newHub(t, map[string][]byte{configFile: []byte("{}"), pickleFile: noise(1)})
	_, err := c.Pull(t.Context(), repo)
	modeltest.WantError(t, err, "pickle", "safetensors")
}

func TestServersCannotNameFilesOutsideTheCache(t *testing.T) {
	_, c := newHub(t, map[string][]byte{configFile: []byte("{}"), indexFile: []byte(`{"weight_map": {"a": "../../../../x"}}`)})
	_, err := c.Pull(t.Context(), repo)
	modeltest.WantError(t, err, "not a path inside")
	_, err = c.File(t.Context(), repo, "../x")
	modeltest.WantError(t, err, "not a path inside")

	for _, header := range []string{"Etag", "X-Repo-Commit"} {
		h, c := newHub(t, nil)
		h.setIntercept(func(w http.ResponseWriter, _ *http.Request, _ bool) bool {
			maps.Copy(w.Header(), http.Header{"Etag": {commitB}, "X-Repo-Commit": {commitA}, "Content-Length": {"0"}})
			w.Header().Set(header, "../../../x")
			return true
		})
		_, err := c.Pull(t.Context(), repo)
		modeltest.WantError(t, err, "no valid X-Repo-Commit")
	}

	h, c := newHub(t, map[string][]byte{"../../../x-Q8_0.gguf": noise(1), "README.md": nil})
	h.listing = true
	if _, err := c.Pull(t.Context(), repo+":Q8_0"); !errors.Is(err, ErrNotFound) || h.count("x-Q8_0") > 0 {
		t.Errorf("a listing with ..: %v", err)
	}
}

func TestTheTokenCanBeWithheld(t *testing.T) {
	h, c := newHub(t, model())
	t.Setenv("HF_HUB_DISABLE_IMPLICIT_TOKEN", "True")
	modeltest.WriteFile(t, os.Getenv("HF_HOME"), "token", []byte("saved"))
	for _, tc := range []struct{ variable, field, sent, advice string }{
		{"", "", "", "unset HF_HUB_DISABLE_IMPLICIT_TOKEN"},
		{"from the environment", "", "", "unset HF_HUB_DISABLE_IMPLICIT_TOKEN"},
		{"", "given", "Bearer given", "check that HF_TOKEN"},
	} {
		t.Setenv("HF_TOKEN", tc.variable)
		c.Token = tc.field
		h.setIntercept(func(w http.ResponseWriter, r *http.Request, _ bool) bool {
			if got := r.Header.Get("Authorization"); got != tc.sent {
				t.Errorf("%+v: the hub saw %q", tc, got)
			}
			return refuse(w, 401, "GatedRepo")
		})
		_, err := c.Pull(t.Context(), repo)
		modeltest.WantError(t, err, tc.advice)
	}
}

func TestOtherVariables(t *testing.T) {
	h, c := newHub(t, model())
	disk := t.TempDir()
	t.Setenv("WEFT_TEST_DISK", disk)
	t.Setenv("HF_HUB_CACHE", "${WEFT_TEST_DISK}/$WEFT_TEST_UNSET")
	t.Setenv("HF_HUB_DISABLE_SYMLINKS", "1")
	t.Setenv("HF_HUB_ETAG_TIMEOUT", "7")
	t.Setenv("HF_HUB_DOWNLOAD_TIMEOUT", "8")
	c.CacheDir = ""
	dir := pull(t, c, repo)
	wantFolder(t, pullCached(t, h, c, repo), model())
	if !strings.HasPrefix(dir, filepath.Join(disk, "$WEFT_TEST_UNSET")) {
		t.Errorf("the model is in %s", dir)
	}
	if target, err := os.Readlink(filepath.Join(dir, weightsFile)); err == nil {
		t.Errorf("the weights are a link to %s", target)
	}
	if s, err := c.withDefaults(); s.headStall != 7*time.Second || s.stall != 8*time.Second {
		t.Errorf("the time-outs are %v and %v (%v)", s.headStall, s.stall, err)
	}
}

func TestAServersWordsAreShownAsText(t *testing.T) {
	const escapes, shown = "\x1b]0;x\a\x9b2J", `\x1b]0;x\a\x9b2J`
	for _, answer := range []string{"400 " + escapes, "403 " + escapes, "429 " + escapes, "503 " + escapes + strings.Repeat("!", 1e5), escapes} {
		h, c := newHub(t, nil)
		h.setIntercept(func(w http.ResponseWriter, _ *http.Request, _ bool) bool {
			conn, _, _ := http.NewResponseController(w).Hijack()
			_, _ = io.WriteString(conn, "HTTP/1.1 "+answer+"\r\nConnection: close\r\n\r\n")
			return conn.Close() == nil
		})
		c.Waiting = func(_ time.Duration, reason string) {
			if !strings.Contains(reason, shown) {
				t.Errorf("the reason for a wait is %q", reason)
			}
		}
		_, err := c.Pull(t.Context(), repo)
		if modeltest.WantError(t, err, shown); len(err.Error()) > 500 {
			t.Errorf("the error has %d bytes", len(err.Error()))
		}
	}

	h, c := newHub(t, map[string][]byte{"a\u009b2J-Q4_K_M.gguf": {1}, "b-Q8_0.gguf": {2}})
	h.listing = true
	if path := pull(t, c, repo); filepath.Base(path) != "b-Q8_0.gguf" {
		t.Errorf("the path is %q", path)
	}
}
