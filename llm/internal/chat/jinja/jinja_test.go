package jinja

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"time"
)

// suite is testdata/cases.json, whose results tools/fixtures/chat_templates.py
// takes from transformers.
type suite struct {
	Vars  map[string]json.RawMessage
	Cases []struct {
		Template string
		Want     *string
	}
}

func loadSuite(tb testing.TB) (s suite, vars map[string]any) {
	data, err := os.ReadFile("testdata/cases.json")
	if err == nil {
		err = json.Unmarshal(data, &s)
	}
	if err != nil || len(s.Cases) == 0 {
		tb.Fatalf("%d cases, %v", len(s.Cases), err)
	}
	vars = map[string]any{}
	for name, v := range s.Vars {
		vars[name] = v
	}
	return s, vars
}

func render(source string, vars map[string]any) (Text, error) {
	t, err := Compile(source)
	if err != nil {
		return Text{}, err
	}
	return t.Render(vars, time.Date(2026, 3, 4, 15, 6, 7, 0, time.UTC))
}

func TestMatchesTransformers(t *testing.T) {
	s, vars := loadSuite(t)
	for _, c := range s.Cases {
		got, err := render(c.Template, vars)
		if c.Want == nil && err == nil {
			t.Errorf("%s\ngot %q, want an error", c.Template, got)
		} else if c.Want != nil && (err != nil || got.s != *c.Want) {
			t.Errorf("%s\n got %q, %v\nwant %q", c.Template, got, err, *c.Want)
		}
	}
}

func TestErrorsNameTheCause(t *testing.T) {
	for source, want := range map[string]string{
		"\n\n{{ user.name }}":           `line 3: "user" is undefined`,
		"{{ 1 | wordwrap }}":            `filter "wordwrap" is not supported`,
		"{% call f() %}{% endcall %}":   `tag "call"`,
		"{{ 'a'.zfill(3) }}":            `cannot call undefined "zfill"`,
		"{{ 'ab'.find('b', 1) }}":       "not supported",
		"{{ '{:>3}'.format(1) }}":       "not supported",
		"{{ strftime_now('%U') }}":      `"%U" is not supported`,
		"{% for x in [] %}":             "expected else or endfor",
		"{{ raise_exception('nope') }}": "rejects the conversation: nope",
	} {
		_, err := render(source, nil)
		if err == nil || !strings.Contains(err.Error(), want) || errors.Is(err, ErrRaised) != strings.Contains(source, "raise") {
			t.Errorf("%s: got %v, want %q", source, err, want)
		}
	}
	if _, err := render("", map[string]any{"f": func() {}}); err == nil {
		t.Error("a Go function passed as a variable")
	}
}

// bracketed shows which bytes are data.
func bracketed(t Text) string {
	out, done := "", 0
	for start, end := range t.Data() {
		out, done = out+t.s[done:start]+"«"+t.s[start:end]+"»", end
	}
	return out + t.s[done:]
}

func TestDataStaysMarked(t *testing.T) {
	vars := map[string]any{"x": " ab ", "role": Trusted("user"), "d": map[string]any{"k": "v"}}
	for source, want := range map[string]string{
		"<{{ x }}>": "<« ab »>",
		"{{ '<|' + role + '|>' ~ 1 ~ x | trim }}":      "<|user|>1«ab»",
		"{{ ('<' + x + '>')[:2] }}":                    "<« »",
		"{{ ('<' + x + '>').split('a') | join(1) }}":   "<« »1«b »>",
		"{{ x.replace('a', '<s>') }}":                  "« »<s>«b »",
		"{{ '<a>'.replace('a', x) }}":                  "<« ab »>",
		"{{ ('<' + x) | upper }}{{ role | upper }}":    "«< AB »USER",
		"{{ '<{}>'.format(x) * 2 }}":                   "<« ab »><« ab »>",
		"{{ d | tojson }}":                             `{«"k"»: «"v"»}`,
		"{% set y %}<{{ x }}{% endset %}{{ y[::-1] }}": "« ba »<",
	} {
		if got, err := render(source, vars); err != nil || bracketed(got) != want {
			t.Errorf("%s: got %q, %v; want %q", source, bracketed(got), err, want)
		}
	}
}

// hostile returns templates that would take for ever or all memory.
func hostile() map[string]string {
	forever := func(setup, body string) string {
		return "{% set ns = namespace(x='a', l=[1]) %}{% set r = range(99999) %}" + setup +
			"{% for i in r %}{% for j in r %}" + body + "{% endfor %}{% endfor %}"
	}
	var names strings.Builder
	for i := range 12_000 {
		fmt.Fprintf(&names, "{%%set v%d=1%%}", i)
	}
	const big = "{% set s = 'a ' * 500000 %}"
	const tree = "{% for i in range(90) %}{% set ns.l = [ns.l, ns.l] %}{% endfor %}"
	return map[string]string{
		"size":           strings.Repeat("a", MaxSource+1),
		"brackets":       "{{" + strings.Repeat("(", 100_000) + "}}",
		"signs":          "{{" + strings.Repeat("-", 100_000) + "1}}",
		"tags":           strings.Repeat("{% if 1 %}", 10_000),
		"chain":          "{{ 1" + strings.Repeat("+1", 100_000) + "}}",
		"name":           "{{ " + strings.Repeat("a", 1000) + " }}",
		"recursion":      "{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}",
		"fork":           "{% macro f(n) %}{% if n %}{{ f(n-1) }}{{ f(n-1) }}{% endif %}{% endmacro %}{{ f(60) }}",
		"repeat":         "{{ 'a' * 100000000000 }}",
		"repeat list":    "{{ [1] * 100000000000 }}",
		"power":          "{{ 9 ** (9 ** 9) }}",
		"range":          "{{ range(10 ** 12) }}",
		"indent":         "{{ [[1]] | tojson(indent=10 ** 12) }}",
		"replace":        big + "{{ s.replace(' ', s) }}",
		"join":           big + "{{ range(9999) | join(s) }}",
		"escapes":        "{{ ('\x01' * 5000000) | tojson }}",
		"idle":           forever("", ""),
		"idle search":    forever("", "{% if not j %}{% set ns.x = 1 %}{% endif %}"),
		"ranges":         forever("", "{% if range(j, 0, -2) %}{% endif %}"),
		"output":         forever("", "some text"),
		"loop fields":    forever("", "{% if loop.last and loop.index and loop.nextitem %}{% endif %}"),
		"doubling":       forever("", "{% set ns.x = ns.x + ns.x %}"),
		"doubling list":  forever("", "{% set ns.l = ns.l + ns.l %}"),
		"hoarding":       forever("", "{% set ns.l = {'a': ns.l} %}"),
		"closures":       forever("", "{% macro f() %}{% endmacro %}{% set ns.l = [ns.l, f] %}"),
		"print tree":     forever(tree, "{{ ns.l }}"),
		"compare tree":   forever(tree, "{{ ns.l == ns.l }}"),
		"search":         forever(big+"{% set n = s[:60] + 'b' %}", "{% if n in s %}{% endif %}"),
		"long search":    forever(big+"{% set n = s[:50000] + 'b' %}", "{% if n in s %}{% endif %}"),
		"strip":          forever(big, "{% if s.strip('b' * 9999 + s) %}{% endif %}"),
		"split":          forever(big, "{% if s.split() %}{% endif %}"),
		"characters":     forever(big, "{% if s | first %}{% endif %}"),
		"index":          forever(big, "{% if s[-1] %}{% endif %}"),
		"case":           forever(big, "{% if s | title %}{% endif %}"),
		"sort":           forever("", "{% if r | reverse | sort %}{% endif %}"),
		"format":         forever(big, "{% if s.format() %}{% endif %}"),
		"long key":       forever(big, "{% if s[s] or loop[s] %}{% endif %}"),
		"undefined key":  forever(big+"{% set u = {}[s] %}{% set d = {u: 1} %}", "{% if d[u] %}{% endif %}"),
		"many names":     forever("", "{% if not j %}"+names.String()+"{% endif %}"),
		"attribute path": forever(big, "{% if [{}] | map(attribute=s) %}{% endif %}"),
	}
}

func TestHostileTemplatesAreRefused(t *testing.T) {
	// The race detector empties regexp's pools, which multiplies what is allocated.
	build, ok := debug.ReadBuildInfo()
	race := ok && slices.Contains(build.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
	for name, source := range hostile() {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := render(source, nil)
		runtime.ReadMemStats(&after)
		if err == nil || !strings.Contains(err.Error(), "limit") {
			t.Errorf("%s: got %v, want a limit", name, err)
		}
		// All that was ever allocated, which bounds the peak.
		if used := (after.TotalAlloc - before.TotalAlloc) >> 20; used > 180 && !race {
			t.Errorf("%s: allocated %d MiB", name, used)
		}
	}
}

// Gemma 4's template looks back from every message in this way.
func TestSearchWithoutBreakTakesLinearWork(t *testing.T) {
	const source = `{% for i in range(5000) %}{% set ns = namespace(found=false) %}{% for j in range(i - 1, -1, -1) %}` +
		`{% if not ns.found %}{% set ns.found = true %}{{ i - j }}{% endif %}{% endfor %}{% endfor %}`
	if got, err := render(source, nil); err != nil || got.s != strings.Repeat("1", 4999) {
		t.Errorf("got %.40q, %v", got, err)
	}
}

func BenchmarkHostile(b *testing.B) {
	for name, source := range hostile() {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if _, err := render(source, nil); err == nil {
					b.Fatal("not refused")
				}
			}
		})
	}
}

// checkAnyTemplate fails on a panic, or on output that has lost track of its data.
func checkAnyTemplate(t *testing.T, source string, vars map[string]any) (rendered bool) {
	const secret = "\U0010FFFD"
	vars["s"] = "hé " + secret
	out, err := render(source, vars)
	if err != nil {
		return false
	}
	if len(out.mask) != len(out.s) {
		t.Fatalf("%q: %d marks for %d bytes", source, len(out.mask), len(out.s))
	}
	if i := strings.Index(out.s, secret); i >= 0 && out.mask[i:i+1] != dataMark && !strings.ContainsAny(source, "\\"+secret) {
		t.Fatalf("%q: data passes as the template's own in %q", source, bracketed(out))
	}
	return true
}

func TestMutatedTemplates(t *testing.T) {
	s, vars := loadSuite(t)
	var words []string
	for _, c := range s.Cases {
		words = append(words, strings.Fields(c.Template)...)
	}
	r, rendered := rand.New(rand.NewPCG(3, 4)), 0
	for range 3000 {
		parts := strings.Fields(s.Cases[r.IntN(len(s.Cases))].Template)
		parts[r.IntN(len(parts))] = words[r.IntN(len(words))]
		if checkAnyTemplate(t, strings.Join(parts, " "), vars) {
			rendered++
		}
	}
	if rendered < 300 {
		t.Errorf("only %d mutants rendered", rendered)
	}
}

func FuzzTemplate(f *testing.F) {
	s, vars := loadSuite(f)
	for _, c := range s.Cases {
		f.Add(c.Template)
	}
	f.Fuzz(func(t *testing.T, source string) { checkAnyTemplate(t, source, vars) })
}
