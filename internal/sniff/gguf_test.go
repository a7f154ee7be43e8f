package sniff

import (
	"strings"
	"testing"
)

func TestLikeliestGGUFs(t *testing.T) {
	for _, tc := range []struct {
		files, want string
		areModels   bool
	}{
		{"b.GGUF a.gguf ._a.gguf a.gguf.json a-Q8_0-imatrix.gguf mtp-a.gguf", "a.gguf b.GGUF", true},
		{"a.gguf a-00001-of-00002.gguf b-00001-of-00002.gguf b-00002-of-00002.gguf", "a.gguf b-00001-of-00002.gguf", true},
		{"imatrix/a.gguf mmproj.gguf", "imatrix/a.gguf", true},
		{"a-Q8_0-imatrix.gguf a.imatrix.gguf", "a-Q8_0-imatrix.gguf", true},
		{"a-imatrix.gguf imatrix.gguf", "a-imatrix.gguf", false},
		{"MTP-a.gguf a-mmproj-F16.gguf", "MTP-a.gguf", false},
		{"mmproj.gguf", "mmproj.gguf", false},
		{"a-00002-of-00002.gguf", "a-00002-of-00002.gguf", false},
		{"README.md", "", false},
	} {
		if got, areModels := LikeliestGGUFs(strings.Fields(tc.files)); strings.Join(got, " ") != tc.want || areModels != tc.areModels {
			t.Errorf("among %s got %q, %v; want %s, %v", tc.files, got, areModels, tc.want, tc.areModels)
		}
	}
}
