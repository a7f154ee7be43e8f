package main

import (
	"maps"
	"regexp"
	"strings"
	"testing"

	"github.com/weft/weft/tools/internal/testtree"
)

// project is a correct cgo project that is not Weft, written to mislead a checker that searches for words.
var project = map[string]string{
	"foo.h": `#include <stddef.h>
#define FOO_API
#ifdef __cplusplus
extern "C" {
#endif
typedef struct foo_ctx foo_ctx;
typedef struct { int type; float scale; } foo_args;
typedef enum { FOO_OK, FOO_BAD } foo_status;
FOO_API foo_status foo_run(foo_ctx *ctx, const float *x,
                           size_t n);
FOO_API const char *foo_name(void);
FOO_API void foo_set(const foo_args *args, unsigned);
/* int foo_comment(int); */
#if 0
int foo_dead(int);
#endif
#ifdef __cplusplus
}
#endif
`,
	"src/foo.cu": `#include "foo.h"
static const char *text = "int foo_string(int x) { return x; }";
template <int N = 2> __global__ void foo_kernel(float *x) { if (x) { x[0] = '}'; } }
extern "C" foo_status foo_run(struct foo_ctx *c, float const x[], const size_t count) { return FOO_OK; }
const char *foo_name() { return text; }
#if 1
void foo_set(const foo_args *__restrict__ a, unsigned int flags) {}
#else
void foo_set(double wrong) {}
#endif
`,
	"go/foo.go": `package foo

// #include "foo.h"
// static int foo_helper(void) { return 1; }
import "C"
import "fmt"

func Run(ctx *C.foo_ctx, x []float32, p *C.float) string {
	n := C.size_t(len(x))
	var status C.foo_status = C.foo_run(ctx, p, n)
	_, err := C.foo_set(&C.foo_args{_type: 1, scale: 2}, C.uint(C.foo_helper()))
	fmt.Println("C.foo_string(1)", status == C.FOO_OK, err) // C.foo_comment(1)
	return C.GoString(C.foo_name())
}
`,
	"go/stub.go": "//go:build !cgo\n\npackage foo\n\nfunc Run() {}\n",
}

func check(t *testing.T, files map[string]string, extra ...string) (int, string) {
	t.Chdir(testtree.Write(t, t.TempDir(), files))
	var out strings.Builder
	status := run(append([]string{"-header", "foo.h", "-src", "src", "-go", "go", "-prefix", "foo_"}, extra...), &out)
	return status, out.String()
}

func TestAgreement(t *testing.T) {
	for _, lineEnd := range []string{"\n", "\r\n"} {
		files := map[string]string{}
		for name, text := range project {
			files[name] = strings.ReplaceAll(text, "\n", lineEnd)
		}
		if status, out := check(t, files); status != 0 || out != "abicheck: 3 prototypes, 3 cgo calls, 0 errors, 0 advisories\n" {
			t.Errorf("exit %d:\n%s", status, out)
		}
	}
}

func TestDisagreements(t *testing.T) {
	const name = "const char *foo_name() { return text; }"
	for title, c := range map[string]struct {
		file, old, replacement string
		status                 int
		want                   string
	}{
		"return type":     {"src/foo.cu", "const char *foo_name", "char *foo_name", 1, `src/foo.cu:5: error: foo_name returns char \*, but foo.h:11`},
		"parameter type":  {"src/foo.cu", "const size_t count", "int count", 1, `src/foo.cu:4: error: parameter 3 of foo_run is int`},
		"dropped const":   {"src/foo.cu", "float const x[]", "float *x", 1, `parameter 2 of foo_run is float \*`},
		"parameter count": {"src/foo.cu", ", unsigned int flags", "", 1, `src/foo.cu:7: error: foo_set takes 1 parameters`},
		"commented out":   {"src/foo.cu", name, "// " + name, 1, `foo.h:11: error: foo_name is declared but has no definition`},
		"under #if 0":     {"src/foo.cu", name, "#if (0) && X\n" + name + "\n#endif", 1, `foo_name is declared but`},
		"in a raw string": {"src/foo.cu", name, "auto s = R\"x(\n\"; " + name + "\n)x\";", 1, `foo_name is declared but`},
		"in a macro":      {"src/foo.cu", name, "#define UNUSED \\\n" + name, 1, `foo_name is declared but`},
		"static":          {"src/foo.cu", name, "static " + name, 1, `foo_name is declared but`},
		"in a namespace":  {"src/foo.cu", name, "namespace a { " + name + " }", 1, `foo_name is declared but`},
		"other branch":    {"src/foo.cu", "#if 1", "#if 0", 1, `src/foo.cu:9: error: foo_set takes 1`},
		"undeclared":      {"src/foo.cu", name, name + " int foo_new(void) { return 0; }", 1, `src/foo.cu:5: error: foo_new is defined but`},
		"dead prototype":  {"go/foo.go", "C.foo_helper()", "C.foo_dead(1)", 1, `go/foo.go:11: error: foo_dead is not declared`},
		"constant":        {"go/foo.go", "C.FOO_OK", "C.FOO_FINE", 1, `go/foo.go:12: error: FOO_FINE is not declared`},
		"argument count":  {"go/foo.go", "(ctx, p, n)", "(ctx, p)", 1, `go/foo.go:10: error: foo_run is called with 2 arguments`},
		"argument type":   {"go/foo.go", "C.size_t(len", "C.int(len", 1, `go/foo.go:10: error: cannot use n .* as C.size_t`},
		"Go pointer":      {"go/foo.go", "(ctx, p, n)", "(ctx, &x[0], n)", 1, `go/foo.go:10: error: cannot use &x\[0\]`},
		"result type":     {"go/foo.go", "status C.foo_status", "status C.int", 1, `go/foo.go:10: error: cannot use C.foo_run`},
		"struct field":    {"go/foo.go", "scale: 2", "factor: 2", 1, `go/foo.go:11: error: unknown field factor`},
		"unused":          {"go/foo.go", "C.GoString(C.foo_name())", `""`, 0, `foo.h:11: advisory: foo_name is never called`},
		"broken Go":       {"go/foo.go", "func Run(", "func Run((", 2, `foo.go:8`},
		"nothing to do":   {"foo.h", "foo_", "bar_", 2, `declares no function`},
	} {
		t.Run(title, func(t *testing.T) {
			files := maps.Clone(project)
			files[c.file] = testtree.Replace(t, files[c.file], c.old, c.replacement)
			if status, out := check(t, files); status != c.status || !regexp.MustCompile(c.want).MatchString(out) {
				t.Errorf("exit %d, want %d and %q:\n%s", status, c.status, c.want, out)
			}
		})
	}
}

func TestStrictC11(t *testing.T) {
	testtree.Need(t, "cc")
	for addition, want := range map[string]int{"": 0, "int other(int x = 1);": 1, "int32_t other(void);": 1, "int other();": 1} {
		files := maps.Clone(project)
		files["foo.h"] += addition + "\n"
		if status, out := check(t, files, "-c11"); status != want {
			t.Errorf("with %q: exit %d, want %d:\n%s", addition, status, want, out)
		}
	}
}

func TestNeedsNoCompiler(t *testing.T) {
	t.Setenv("PATH", "")
	t.Setenv("CC", "")
	if status, out := check(t, project, "-c11"); status != 0 || !strings.Contains(out, "SKIP strict C11") {
		t.Errorf("exit %d:\n%s", status, out)
	}
}
