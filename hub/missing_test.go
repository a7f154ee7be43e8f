package hub

import (
	"maps"
	"net/http"
	"path"
	"slices"
	"testing"
)

func modelWithTemplateFile() map[string][]byte {
	files := model()
	files[tokenizerConfigFile], files[templateFile], files["special_tokens_map.json"] = []byte("{}"), []byte("{{ messages }}"), []byte("{ }")
	return files
}

// bare404 has the hub answer with no headers for the files that hide accepts.
func (h *fakeHub) bare404(hide func(file string) bool) {
	h.setIntercept(func(w http.ResponseWriter, r *http.Request, _ bool) bool {
		return hide(path.Base(r.URL.Path)) && refuse(w, 404, "")
	})
}

func TestOneBare404LosesNoFile(t *testing.T) {
	files := modelWithTemplateFile()
	for hidden := range files {
		h, c := newHub(t, files)
		h.listing = hidden == configFile // which is asked for before the repository is known to exist
		h.bare404(func(file string) bool { return file == hidden && h.count(hidden) == 1 })
		wantFolder(t, pull(t, c, repo), files)
	}
}

func TestABare404IsAskedForAgainNextTime(t *testing.T) {
	files := modelWithTemplateFile()
	for _, hidden := range []string{tokenizerConfigFile, templateFile, generationFile, tokenizerFile} {
		h, c := newHub(t, files)
		h.bare404(func(file string) bool { return file == hidden })
		pull(t, c, repo)
		if s := newCache(c.CacheDir, repo).lookup("main"); s.marked(hidden) || s.has(hidden) {
			t.Errorf("the cache has a record of %s", hidden)
		}
		h.setIntercept(nil)
		wantFolder(t, pull(t, c, repo), files)
		pullCached(t, h, c, repo)
	}
}

func TestADownloadThatVanishesIsAnError(t *testing.T) {
	h, c := newHub(t, model())
	h.setIntercept(func(w http.ResponseWriter, r *http.Request, _ bool) bool {
		return r.Method == http.MethodGet && path.Base(r.URL.Path) == tokenizerConfigFile && refuse(w, 404, "")
	})
	if _, err := c.Pull(t.Context(), repo); err == nil {
		t.Error("the model was pulled without its chat template")
	}
}

func TestAWrongMarkerIsAskedAboutOnce(t *testing.T) {
	h, c := newHub(t, model())
	cached := model()
	delete(cached, tokenizerConfigFile)
	writeSnapshot(t, c, cached, tokenizerConfigFile, templateFile)

	h.setIntercept(func(w http.ResponseWriter, _ *http.Request, _ bool) bool { return refuse(w, 503, "") })
	wantFolder(t, pull(t, c, repo), cached)
	h.setIntercept(nil)
	wantFolder(t, pull(t, c, repo), model())
	if pullCached(t, h, c, repo); newCache(c.CacheDir, repo).lookup("main").marked(tokenizerConfigFile) {
		t.Error("the marker is still there")
	}
}

func TestAMirrorWithOnlyBare404sIsNotAskedForEver(t *testing.T) {
	base := model()
	delete(base, tokenizerConfigFile)
	for _, tc := range []struct {
		files   map[string][]byte
		listing bool
	}{{model(), false}, {quantisations(), false}, {base, true}} {
		h, c := newHub(t, tc.files)
		h.listing = tc.listing
		h.bare404(func(file string) bool { return file != "main" && tc.files[file] == nil })
		if path := pull(t, c, repo); pullCached(t, h, c, repo) != path {
			t.Errorf("%q: the cached model is not %s", slices.Sorted(maps.Keys(tc.files)), path)
		}
	}
}

func TestAnotherProgramsGGUFCacheNeedsNoRequest(t *testing.T) {
	h, c := newHub(t, nil)
	writeSnapshot(t, c, map[string][]byte{"only.gguf": {1}}, configFile)
	pullCached(t, h, c, repo)
}
