package hub

import (
	"errors"
	"maps"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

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
	dir := newCache(c.CacheDir, repo).dir
	modeltest.WriteFile(t, dir, "refs/main", []byte(commitA))
	for name, data := range model() {
		modeltest.WriteFile(t, dir, "snapshots/"+commitA+"/"+name, data)
	}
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

func TestNames(t *testing.T) {
	for _, s := range []string{"org/repo", "a.b/c-1_2.5@v1.0", "org/repo:Q4_K_M", "org/repo@refs/pr/1:sub/x.gguf"} {
		if !IsName(s) {
			t.Errorf("%q is not taken for a name", s)
		}
	}
	for _, s := range []string{
		"", "repo", "./repo", "../repo", "/org/repo", "org/repo/", "a/b/c", "models/x.GGUF", `C:\m`, "C:/m", "~/m", "a--b/c",
		"org/repo@", "org/repo:", "org/repo@../x", "org/repo:../x.gguf", "org/my repo", "org/repo\n",
	} {
		if IsName(s) {
			t.Errorf("%q is taken for a name", s)
		}
	}
}

func checkName(t *testing.T, s string) {
	n, err := parseName(s)
	if err != nil {
		return
	}
	c := newCache("root", n.repo)
	inside := func(path, dir string) bool { return strings.HasPrefix(path, dir+string(filepath.Separator)) }
	if filepath.Dir(c.dir) != "root" || !inside(c.ref(n.revision), c.ref("")) || n.tag != "" && !inside(filepath.Join("s", n.tag), "s") {
		t.Errorf("%q leads outside its folder", s)
	}
}

func TestRandomNames(t *testing.T) {
	random, pieces := rand.New(rand.NewPCG(1, 2)), []string{"a", "/", "..", ".", "@", ":", `\`, "-", "\x00"}
	for range 20_000 {
		s := slices.Clone([]string{"org", "/", "repo"})
		for range random.IntN(7) {
			s = slices.Insert(s, len(s)-random.IntN(8)/7*random.IntN(len(s)), pieces[random.IntN(len(pieces))])
		}
		checkName(t, strings.Join(s, ""))
	}
}

func FuzzName(f *testing.F) {
	f.Add("org/repo@refs/pr/1:sub/x.gguf")
	f.Fuzz(checkName)
}
