package hub

import (
	"errors"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/weft/weft/tools/modeltest"
)

func remove(t *testing.T, c *Client, name string) int64 {
	t.Helper()
	freed, err := c.Remove(t.Context(), name)
	if err != nil {
		t.Fatal(err)
	}
	return freed
}

func wantList(t *testing.T, c *Client, want ...string) []Entry {
	t.Helper()
	entries, err := c.List()
	var names []string
	for _, e := range entries {
		if !e.Complete {
			e.Name += " (incomplete)"
		}
		names = append(names, e.Name)
	}
	if err != nil || !slices.Equal(names, want) {
		t.Fatalf("the cache has %q (%v), want %q", names, err, want)
	}
	return entries
}

func wantNoFolder(t *testing.T, c *Client) {
	t.Helper()
	if v, _ := takeInventory(c.CacheDir, repo); len(v.folders) > 0 {
		t.Errorf("left %q in %q", v.files, v.folders)
	}
}

func symlink(t *testing.T, target, path string) {
	t.Helper()
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o777), os.Symlink(target, path)); err != nil {
		t.Skip("needs symbolic links:", err)
	}
}

func TestRemoveTakesOnlyTheModelNamed(t *testing.T) {
	for _, noSymlinks := range []string{"0", "1"} {
		files := model()
		maps.Copy(files, quantisations())
		files[weightsFile], files["copy-F16.gguf"], files["other-F16.gguf"] = noise(7), noise(1), noise(8)
		h, c := newHub(t, files)
		t.Setenv("HF_HUB_DISABLE_SYMLINKS", noSymlinks)
		wantList(t, c)
		for _, tag := range []string{"", ":Q4_K_M", ":Q8_0", ":copy-F16.gguf", ":other-F16.gguf"} {
			pull(t, c, repo+tag)
		}
		entries := wantList(t, c, repo, repo+":copy-F16.gguf", repo+":other-F16.gguf", repo+":Q4_K_M", repo+":Q8_0")
		if e := entries[4]; e.Size != 2*large || e.Modified.IsZero() {
			t.Errorf("got %+v", e)
		}
		for name, want := range map[string]string{":F16": "several models", ":Q4_K": "which has " + repo, "@v2": "not found in the cache", "-2": "not found"} {
			_, err := c.Remove(t.Context(), repo+name)
			modeltest.WantError(t, err, want)
		}
		if freed := remove(t, c, repo); freed != entries[0].Size {
			t.Errorf("the folder freed %d bytes of %d", freed, entries[0].Size)
		}
		_, err := c.Remove(t.Context(), repo)
		modeltest.WantError(t, err, "several models", repo+":Q8_0")

		for _, step := range []struct {
			tag   string
			freed int64
		}{{":q4_k_m", 0}, {":Q8_0", 2 * large}, {":other-F16.gguf", large}} {
			if freed := remove(t, c, repo+step.tag); freed != step.freed {
				t.Errorf("%s freed %d bytes, want %d", step.tag, freed, step.freed)
			}
		}
		wantList(t, c, repo+":F16")
		wantFolder(t, filepath.Dir(pullCached(t, h, c, repo+":F16")), map[string][]byte{"copy-F16.gguf": noise(1)})
		remove(t, c, repo+":F16")
		wantNoFolder(t, c)
	}
}

func TestRemoveARevision(t *testing.T) {
	h, c := newHub(t, model())
	next := model()
	next[configFile] = []byte("{}")
	h.push("v1", commitA, model())
	h.push("refs/pr/1", commitB, next)
	for _, revision := range []string{"@main", "@v1", "@refs/pr/1"} {
		pull(t, c, repo+revision)
	}
	wantList(t, c, repo, repo+"@refs/pr/1")
	remove(t, c, repo+"@main")
	wantList(t, c, repo+"@refs/pr/1", repo+"@v1")
	if freed := remove(t, c, repo+"@"+commitA); freed != int64(len(model()[configFile])) {
		t.Errorf("freed %d bytes", freed)
	}
	wantFolder(t, pullCached(t, h, c, repo+"@refs/pr/1"), next)
	if v, _ := takeInventory(c.CacheDir, repo); strings.Contains(strings.Join(slices.Concat(v.files, v.folders), " "), commitA) || isFile(v.ref("v1")) {
		t.Errorf("left %q", v.files)
	}
	pull(t, c, repo)
	remove(t, c, repo)
	wantNoFolder(t, c)
}

func TestListAndRemoveWhatIsUnfinished(t *testing.T) {
	_, c := newHub(t, nil)
	modeltest.WriteFile(t, "", partialPath(c), noise(1))
	modeltest.WriteFile(t, c.CacheDir, "models--gpt2/snapshots/"+commitB+"/config.json", []byte("{}"))
	modeltest.WriteFile(t, c.CacheDir, "datasets--org--Tiny-GGUF/snapshots/"+commitB+"/x", nil)
	entries := wantList(t, c, "gpt2 (incomplete)", repo+" (incomplete)")
	for _, e := range entries {
		if freed := remove(t, c, e.Name); freed != e.Size || freed == 0 {
			t.Errorf("%+v freed %d bytes", e, freed)
		}
	}
	if left, _ := filepath.Glob(filepath.Join(c.CacheDir, "*--*")); len(left) != 1 {
		t.Errorf("left %q, want only the dataset", left)
	}
}

func TestRemoveStaysInsideTheCache(t *testing.T) {
	_, c := newHub(t, nil)
	kept := map[string][]byte{"refs/main": []byte(commitA), "snapshots/" + commitA + "/x-Q8_0.gguf": {1}, "blobs/b": {2}}
	outside := modeltest.WriteFiles(t, kept)
	for _, name := range []string{"org/..", "..", "../..", "org/repo@..", "org/repo:../x.gguf", "org/repo@../../x", "/", ""} {
		_, err := c.Remove(t.Context(), name)
		modeltest.WantError(t, err, "not a model's name")
	}
	dir := newCache(c.CacheDir, repo).dir
	symlink(t, outside, dir)
	wantList(t, c, repo+":Q8_0")
	_, err := c.Remove(t.Context(), repo)
	modeltest.WantError(t, err, "is a link to")

	for _, link := range []string{"blobs", "snapshots", "snapshots/" + commitA, "snapshots/" + commitA + "/x-Q8_0.gguf", "blobs/b"} {
		if err := os.RemoveAll(dir); err != nil {
			t.Fatal(err)
		}
		symlink(t, filepath.Join(outside, link), filepath.Join(dir, link))
		if freed := remove(t, c, repo); freed != 0 {
			t.Errorf("the link %s freed %d bytes", link, freed)
		}
		wantNoFolder(t, c)
	}
	wantFolder(t, outside, kept)
}

func TestRemoveFromPythonsSharedStore(t *testing.T) {
	_, c := newHub(t, nil)
	payload, repos := "blobs/ab/"+strings.Repeat("ab", 32), []string{"a/one", "a/two"}
	modeltest.WriteFile(t, c.CacheDir, payload, noise(1))
	modeltest.WriteFile(t, c.CacheDir, payload+".refs", []byte("models--a--one/blobs/e\nmodels--a--two/blobs/e\n"))
	for _, repo := range repos {
		cache := newCache(c.CacheDir, repo)
		symlink(t, "../../"+payload, cache.blob("e"))
		symlink(t, "../../blobs/e", snapshot{cache.dir, commitA}.path("x-Q8_0.gguf"))
	}
	for i, repo := range repos {
		if freed := remove(t, c, repo); freed != int64(i*large) || isFile(filepath.Join(c.CacheDir, payload)) != (i == 0) {
			t.Errorf("%s freed %d bytes", repo, freed)
		}
	}
}

func TestRemoveDuringAnotherQuantisationsDownload(t *testing.T) {
	h, c := newHub(t, quantisations())
	pull(t, c, repo+":Q4_K_M")
	h.onDownload(func(_ http.ResponseWriter, _ *http.Request, n int) bool {
		if n == 2 {
			if _, err := c.Remove(t.Context(), repo+":Q4_K_M"); err != nil {
				t.Error(err)
			}
		}
		return false
	})
	pull(t, c, repo+":Q8_0")
	wantList(t, c, repo+":Q8_0")
}

// Python writes the revision and makes the folders before it downloads, and not again.
func TestRemoveLeavesTheFoldersOfADownload(t *testing.T) {
	_, c := newHub(t, quantisations())
	dir, cache := filepath.Dir(pull(t, c, repo+":Q4_K_M")), newCache(c.CacheDir, repo)
	unlock, err := lock(t.Context(), cache.lock("other"), func() {})
	if err != nil {
		t.Fatal(err)
	}
	defer unlock()
	remove(t, c, repo+":Q4_K_M")
	if wantFolder(t, dir, nil); !isFile(cache.ref("main")) {
		t.Error("the revision is gone")
	}
}

func TestARemovalBetweenTwoFilesOfAPull(t *testing.T) {
	h, c := newHub(t, model())
	h.setIntercept(func(_ http.ResponseWriter, r *http.Request, _ bool) bool {
		if strings.HasSuffix(r.URL.Path, templateFile) {
			if _, err := c.Remove(t.Context(), repo); err != nil {
				t.Error(err)
			}
		}
		return false
	})
	wantFolder(t, pull(t, c, repo), model())
}
