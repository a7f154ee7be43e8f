package main

import (
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	"github.com/weft/weft/cuda"
)

// grow returns the sources as a later release might have them, with two more fields in each struct that begins with
// its size. The first of them lands in the padding of a struct that has any. An op refuses to run if that field is
// set, which shows what the library took its value to be.
func grow(t *testing.T, src tree) tree {
	grown := maps.Clone(src)
	edit := func(file, pattern, replacement string) {
		matcher := regexp.MustCompile(pattern)
		if !matcher.Match(grown[file]) {
			t.Fatalf("%s has nothing that matches %s", file, pattern)
		}
		grown[file] = matcher.ReplaceAll(grown[file], []byte(replacement))
	}
	edit("cuda/cuda_backend.h", `(\{\s+size_t size;[^}]*)\}`, `$1 int32_t added; int64_t added_too; }`)
	edit("cuda/runtime/sized.c", `(\.layouts = \{\s*LAYOUT\((\w+),[^}]*?),?\s*\}`, `$1, LAYOUT($2, added_too)}`)
	edit("cuda/runtime/sized.c", `&copy, args\)`, `$0 && WRT_REQUIRE(call, copy.added == 0, "the new field is set")`)
	edit("cuda/runtime/device.c", `weft_(info|stats) result = \{`, `$0 .added_too = 7,`)
	return grown
}

func TestCLibraryAcceptsOtherHeaders(t *testing.T) {
	src, p := needSanitizedLibrary(t)
	current := must(build(localHost(), p, src, cuda.SourceHash()))(t).linkFlags()

	// Only two files see the new fields. Their objects go ahead of the archive and replace its own, which saves
	// compiling the kernels again.
	grownSources := grow(t, src)
	p.units = slices.DeleteFunc(p.units, func(u unit) bool {
		return u.source != "cuda/runtime/sized.c" && u.source != "cuda/runtime/device.c"
	})
	grown := slices.Concat(must(compileAll(localHost(), p, grownSources, ""))(t).objects, current)

	folder := t.TempDir()
	if err := writeFile(filepath.Join(folder, "cuda_backend.h"), grownSources["cuda/cuda_backend.h"], 0o644); err != nil {
		t.Fatal(err)
	}
	releasedHeader := []string{"-Itestdata/released"}
	grownHeader := []string{"-I" + folder, "-DGROWN"}

	for _, c := range []struct {
		name            string
		header, library []string
		want            string
	}{
		{name: "released header, this library", header: releasedHeader, library: current, want: `^PASS$`},
		{name: "released header, grown library", header: releasedHeader, library: grown, want: `^PASS$`},
		{
			name: "grown header, this library", header: grownHeader, library: current,
			want: `^(.*this library knows only .*\n){3}outputs: 0 and 0\nPASS$`,
		},
		{
			name: "grown header, grown library", header: grownHeader, library: grown,
			want: `^(.*the new field is set\n){3}outputs: 7 and 7\nPASS$`,
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			output := runCProgram(t, "tools/cudabuild/testdata/growth.c", slices.Concat(sanitize, c.header, c.library)...)
			if !regexp.MustCompile(c.want).MatchString(output) {
				t.Errorf("got:\n%s\nwant it to match %s", output, c.want)
			}
		})
	}
}
