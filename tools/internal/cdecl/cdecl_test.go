package cdecl

import (
	"maps"
	"math/rand/v2"
	"strings"
	"testing"
)

var signatures = map[string]string{
	"API long unsigned f(short, signed, unsigned char c);":       "unsigned long int f(short int, int, unsigned char)",
	"API my_t CALL f(my_t, const struct tag *const p);":          "my_t f(my_t, const tag *)",
	"void f(char const *const *argv, int m[][4]);":               "void f(const char *const*, int *[4])",
	"int f(void (*done)(int code, void *), ...);":                "int f(void (*)(int, void *), ...)",
	`__attribute__((visibility("default"))) int f(void) {}`:      "int f(void)",
	"TABLE(a, b)\nint f() NONNULL(1);":                           "int f(void)",
	"int x = g(1); typedef int h(int); struct s { int i(); };":   "",
	"// a \\\nint g(int);\nint/**/f(int/* , int */);":            "int f(int)",
	"#if 0\n#if 1\nint g();\n#endif\n#elif X\nint f();\n#endif":  "int f(void)",
	"#if !0 || X\nint f();\n#else\nint g();\n#endif":             "int f(void)",
	"#if 0\ndon't\n#endif\nint f();":                             "int f(void)",
	"#ifdef X\nint f() {\n#else\nint g() {\n#endif\n}\nint h();": "int f(void); int h(void)",
	"char *s = \"" + strings.Repeat("; int g();", 20) + "\";":    "",
	"/*" + strings.Repeat("; int g();", 20) + "*/":               "",
}

func TestSignatures(t *testing.T) {
	for source, want := range signatures {
		var got []string
		for _, f := range Parse(source).Funcs {
			got = append(got, f.Signature())
		}
		if strings.Join(got, "; ") != want {
			t.Errorf("%s\ngives %q, want %q", source, got, want)
		}
	}
}

func TestResolve(t *testing.T) {
	file := Parse(`typedef struct s *handle; typedef handle alias; typedef a b; typedef b a;
		void f(const alias, struct s *, const struct s *, a);`)
	p := file.Funcs[0].Params
	if file.Resolve(p[0]) != file.Resolve(p[1]) || file.Resolve(p[0]) == file.Resolve(p[2]) || file.Resolve(p[3]).Base == "" {
		t.Errorf("%v resolves wrongly", p)
	}
}

func TestEnumValues(t *testing.T) {
	got := Parse("enum { A, B, C = 1u << 4, D, E = D + B, F = OTHER };").Constants
	if want := map[string]string{"A": "0", "B": "1", "C": "16", "D": "17", "E": "18", "F": "OTHER"}; !maps.Equal(got, want) {
		t.Errorf("got %v", got)
	}
}

func checkLines(t *testing.T, source string) {
	for _, f := range Parse(source).Funcs {
		if lines := strings.Split(source, "\n"); f.Line > len(lines) || !strings.Contains(lines[f.Line-1], f.Name) {
			t.Errorf("%q is not on line %d of %q", f.Name, f.Line, source)
		}
	}
}

func TestHalfTypedCode(t *testing.T) {
	words := strings.Split(`( ) { } [ ] ; , * = f g int const struct enum typedef namespace "C" " /* __attribute__ #if #else #endif #define 0 !`, " ")
	random := rand.New(rand.NewPCG(1, 2))
	for range 20000 {
		var source strings.Builder
		for range 14 {
			source.WriteString(words[random.IntN(len(words))] + []string{" ", "\n"}[random.IntN(2)])
		}
		checkLines(t, source.String())
	}
}

func FuzzParse(f *testing.F) {
	for source := range signatures {
		f.Add(source)
	}
	f.Fuzz(checkLines)
}
