package hub

import (
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/weft/weft/tools/modeltest"
)

func TestAddresses(t *testing.T) {
	const page = "https://huggingface.co/org/repo"
	for address, want := range map[string]string{
		"hf.co/org/repo:Q4_K_M":                        "org/repo@main:Q4_K_M",
		"hf.co/org/repo:latest":                        "org/repo@main",
		"hf.co/org/repo@v1:sub/x.gguf":                 "org/repo@v1:sub/x.gguf",
		"hf.co/org/repo/x.gguf":                        "org/repo@main:x.gguf",
		"huggingface.co/org/repo":                      "org/repo@main",
		"HTTP://www.HuggingFace.co/org/repo/":          "org/repo@main",
		page + ".git":                                  "org/repo@main",
		page + ":Q8_0":                                 "org/repo@main:Q8_0",
		page + "?library=transformers#use":             "org/repo@main",
		page + "?show_file_info=x-Q8_0.gguf":           "org/repo@main:x-Q8_0.gguf",
		page + "/tree/v1":                              "org/repo@v1",
		page + "/tree/v1?show_file_info=Q8_0%2Fx.gguf": "org/repo@v1:Q8_0/x.gguf",
		page + "/tree/main/Q8_0":                       "org/repo@main:Q8_0",
		page + "/tree/refs%2Fpr%2F7":                   "org/repo@refs/pr/7",
		page + "/tree/my%2Fbranch":                     "org/repo@my/branch",
		page + "/commit/" + commitA:                    "org/repo@" + commitA,
		page + "/blob/main/config.json":                "org/repo@main",
		page + "/blob/refs/pr/7/sub/my%20x.gguf":       "org/repo@refs/pr/7:sub/my x.gguf",
		page + "/resolve/main/x.gguf?download=true":    "org/repo@main:x.gguf",
		page + "/resolve/v1/model.safetensors":         "org/repo@v1",
		"hf://org/repo":                                "org/repo@main",
		"hf://models/org/repo@v1/sub/x.gguf":           "org/repo@v1:sub/x.gguf",
	} {
		if got, err := parseName(address); got.String() != want || !IsName(address) {
			t.Errorf("%s is %s (%v), want %s", address, got, err, want)
		}
	}
	for address, want := range map[string]string{
		"https://huggingface.co/datasets/org/repo": "datasets",
		"https://huggingface.co/gpt2":              "want org/repo",
		"https://huggingface.co.example/org/repo":  "want org/repo",
		"https://ollama.com/library/llama3.2":      "want org/repo",
		"llama3.2:3b":                              "want org/repo",
		page + "/discussions/1":                    "want org/repo",
		page + "/blob/main/%2E%2E/x.gguf":          "want org/repo",
		page + "/blob/main/sub/model.safetensors":  "folder inside",
	} {
		_, err := parseName(address)
		modeltest.WantError(t, err, address, want)
	}
}

func TestAnAddressOnAMirror(t *testing.T) {
	h, c := newHub(t, quantisations())
	if path := pull(t, c, h.URL+"/"+repo+"/blob/main/Tiny-Q4_K_M.gguf"); path != pullCached(t, h, c, "hf.co/"+repo+":q4_k_m") {
		t.Errorf("got %s", path)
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
	random, pieces := rand.New(rand.NewPCG(1, 2)), []string{"a", "/", "..", ".", "@", ":", `\`, "-", "\x00", "/tree/", "/blob/", "%2E", "%2F", "?", ".gguf"}
	for range 20_000 {
		s := slices.Clone([]string{"org", "/", "repo"})
		for range random.IntN(7) {
			s = slices.Insert(s, len(s)-random.IntN(8)/7*random.IntN(len(s)), pieces[random.IntN(len(pieces))])
		}
		checkName(t, strings.Join(s, ""))
		checkName(t, "hf.co/"+strings.Join(s, ""))
	}
}

func FuzzName(f *testing.F) {
	f.Add("org/repo@refs/pr/1:sub/x.gguf")
	f.Add("https://huggingface.co/org/repo/blob/refs%2Fpr%2F1/sub/x.gguf?download=true")
	f.Fuzz(checkName)
}
