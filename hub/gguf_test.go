package hub

import (
	"errors"
	"path/filepath"
	"slices"
	"testing"

	"github.com/weft/weft/tools/modeltest"
)

func TestPickGGUF(t *testing.T) {
	files := []string{
		"README.md", "m-BF16.gguf", "m.f16.GGUF", "mmproj-m-f16.gguf", "m-IQ4_XS.gguf", "m-Q4_0.gguf", "m-Q4_0_4_4.gguf",
		"m-Q4_K_M.gguf", "m-Q4_K_M-00001-of-00002.gguf", "m-Q4_K_M-00002-of-00002.gguf", "m-Q6_K_L.gguf",
		"Q8_0/m-Q8_0-00002-of-00002.gguf", "Q8_0/m-Q8_0-00001-of-00002.gguf", "a-Q2_K.gguf", "b-Q2_K.gguf",
	}
	for tag, want := range map[string]string{
		"": "m-Q4_K_M.gguf", "q4_k_m": "m-Q4_K_M.gguf", "F16": "m.f16.GGUF", "Q4_0": "m-Q4_0.gguf",
		"Q8_0": "Q8_0/m-Q8_0-00001-of-00002.gguf", "a-Q2_K": "a-Q2_K.gguf", "b-Q2_K.gguf": "b-Q2_K.gguf", "Q2_K": "a-Q2_K.gguf",
	} {
		if got, err := pickGGUF(files, tag); got != want {
			t.Errorf("%q picks %q (%v), want %q", tag, got, err, want)
		}
	}
	for _, tag := range []string{"Q6_K", "Q4_XS", "Q4_K"} {
		_, err := pickGGUF(files, tag)
		modeltest.WantError(t, err, tag+" not found", "m-Q6_K_L.gguf")
	}
}

func TestLlamaCppsChoice(t *testing.T) {
	sides := []string{
		"imatrix.gguf", "a.imatrix.gguf", "imatrix_unsloth.gguf", "mmproj-m-Q4_K_M.gguf", "a-MMPROJ-Q8_0.gguf", "mtp-m-Q4_K_M.gguf",
		"MTP/mtp-m-Q8_0.gguf", "eagle3-m-Q4_K_M.gguf", "dflash-m-Q8_0.gguf", "dspark-m-Q8_0.gguf",
	}
	for _, tc := range []struct {
		tag    string
		models []string // the first is the choice
	}{
		{"", []string{"m-Q4_K_M.gguf", "m-F16.gguf", "m-Q8_0.gguf", "a-mtp-Q4_K_M.gguf"}},
		{":latest", []string{"m-Q8_0.gguf", "m-F16.gguf", "m-Q4_0.gguf"}},
		{"", []string{"m-Q5_K_M.gguf", "m-Q6_K.gguf"}},
		{"", []string{"m.gguf"}},
		{":Q8_0", []string{"m-Q8_0.gguf", "m-Q4_K_M.gguf"}},
		{":Q8_0", []string{"m-MTP-Q8_0.gguf", "m-MTP-Q4_K_M.gguf"}},
		{"", []string{"m-Q4_K_M-imatrix.gguf", "m-Q2_K-imatrix.gguf"}},
	} {
		files := map[string][]byte{}
		for _, name := range slices.Concat(sides, tc.models) {
			files[name] = []byte(name)
		}
		h, c := newHub(t, files)
		h.listing = true
		path := pull(t, c, repo+tc.tag)
		if filepath.Base(path) != tc.models[0] || pullCached(t, h, c, repo+tc.tag) != path {
			t.Errorf("%q among %q gave %s", tc.tag, tc.models, path)
		}
		// The same choice offline, in a cache that another program filled.
		c.CacheDir, c.Offline = t.TempDir(), true
		writeSnapshot(t, c, files)
		if path := pull(t, c, repo+tc.tag); filepath.Base(path) != tc.models[0] {
			t.Errorf("offline, %q among %q gave %s", tc.tag, tc.models, path)
		}
	}
}

func TestACachedQuantisationIsNotTakenForTheDefault(t *testing.T) {
	h, c := newHub(t, quantisations())
	pull(t, c, repo+":Q8_0")
	for range 2 {
		if path := pull(t, c, repo); filepath.Base(path) != "Tiny-Q4_K_M.gguf" || pullCached(t, h, c, repo) != path {
			t.Errorf("got %s", path)
		}
		remove(t, c, repo+":Q4_K_M")
	}
}

func TestPullGGUF(t *testing.T) {
	for _, tc := range []struct {
		tag     string
		listing bool
		want    []string
	}{
		{":Q4_K_M", false, []string{"Tiny-Q4_K_M.gguf"}},
		{":Q4_K_M", false, []string{"tiny-q4_k_m.gguf"}},
		{":q4_k_m", false, []string{"tiny.Q4_K_M.gguf"}},
		{":Q4_K_M", false, []string{"Tiny-Q4_K_M-00001-of-00002.gguf", "Tiny-Q4_K_M-00002-of-00002.gguf"}},
		{"", false, []string{"Tiny-Q4_K_M.gguf"}},
		{":sub/odd.gguf", false, []string{"sub/odd.gguf"}},
		{":Q4_K_M", true, []string{"Q4_K_M/x-Q4_K_M-00001-of-00002.gguf", "Q4_K_M/x-Q4_K_M-00002-of-00002.gguf"}},
		{"", true, []string{"org_Tiny-Q4_K_M.gguf"}},
	} {
		files, want := map[string][]byte{"Tiny-Q8_0.gguf": noise(9)}, map[string][]byte{}
		for i, name := range tc.want {
			files[name], want[name] = noise(byte(i)), noise(byte(i))
		}
		h, c := newHub(t, files)
		h.listing = tc.listing
		path := pull(t, c, repo+tc.tag)
		dir := newCache(c.CacheDir, repo).lookup("main").path(".")
		if path != filepath.Join(dir, tc.want[0]) || pullCached(t, h, c, repo+tc.tag) != path {
			t.Errorf("%q gave %s, want %s", tc.tag, path, tc.want[0])
		}
		wantFolder(t, dir, want)
	}
}

func TestGGUFBesideAConfig(t *testing.T) {
	h, c := newHub(t, map[string][]byte{configFile: []byte("{}"), "only.gguf": noise(1)})
	h.listing = true
	if path := pull(t, c, repo); filepath.Base(path) != "only.gguf" || pullCached(t, h, c, repo) != path {
		t.Errorf("got %s", path)
	}
}

func TestMissingGGUF(t *testing.T) {
	h, c := newHub(t, map[string][]byte{"Tiny-Q8_0-00001-of-00002.gguf": noise(1)})
	for tag, want := range map[string]string{":Q8_0": "Tiny-Q8_0-00002-of-00002.gguf", ":Q2_K": ":FILE.gguf"} {
		_, err := c.Pull(t.Context(), repo+tag)
		if modeltest.WantError(t, err, want); !errors.Is(err, ErrNotFound) {
			t.Errorf("%v does not wrap ErrNotFound", err)
		}
	}
	h.listing = true
	_, err := c.Pull(t.Context(), repo+":Q2_K")
	modeltest.WantError(t, err, "Q2_K not found", "Tiny-Q8_0-00001-of-00002.gguf")
}
