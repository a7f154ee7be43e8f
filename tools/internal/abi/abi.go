// Package abi compares a C header with the functions that define it and the cgo code that calls it.
package abi

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/weft/weft/tools/internal/cdecl"
)

// Config names a project's files. Sources and Go hold files, folders (searched in depth) or glob patterns.
type Config struct {
	Header      string
	Sources, Go []string
	Prefix      string // only names that begin with it are checked
}

// Weft returns the configuration for the checkout at root.
func Weft(root string) Config {
	in := func(name string) string { return filepath.Join(root, name) }
	return Config{
		Header:  in("cuda/cuda_backend.h"),
		Sources: []string{in("cuda/*.cu"), in("cuda/kernels"), in("cuda/runtime")},
		Go:      []string{in("*.go")},
		Prefix:  "weft_",
	}
}

// Finding is one disagreement. An advisory one breaks no build.
type Finding struct {
	File     string
	Line     int
	Message  string
	Advisory bool
}

func (f Finding) String() string {
	kind := "error"
	if f.Advisory {
		kind = "advisory"
	}
	return fmt.Sprintf("%s:%d: %s: %s", filepath.ToSlash(f.File), f.Line, kind, f.Message)
}

// Report is the outcome of Check.
type Report struct {
	Prototypes []string
	Calls      int
	Findings   []Finding
}

type checker struct {
	Config
	Report
	header     *cdecl.File
	prototypes map[string]cdecl.Func
	defined    map[string]bool
	used       map[string]bool
}

// Check returns an error only if it cannot read the files, or if they leave it nothing to check.
func Check(config Config) (Report, error) {
	text, err := os.ReadFile(config.Header)
	if err != nil {
		return Report{}, err
	}
	c := checker{
		Config: config, header: cdecl.Parse(string(text)),
		prototypes: map[string]cdecl.Func{}, defined: map[string]bool{}, used: map[string]bool{},
	}
	if c.readHeader(); len(c.prototypes) == 0 {
		return Report{}, fmt.Errorf("%s declares no function that begins with %q", config.Header, config.Prefix)
	}
	if err := c.checkDefinitions(); err != nil {
		return Report{}, err
	}
	if err := c.checkGo(); err != nil {
		return Report{}, err
	}
	for _, name := range c.Prototypes {
		line := c.prototypes[name].Line
		if !c.defined[name] {
			c.errorf(c.Header, line, "%s is declared but has no definition with C linkage", name)
		}
		if !c.used[name] {
			c.Findings = append(c.Findings, Finding{c.Header, line, name + " is never called from Go", true})
		}
	}
	slices.SortStableFunc(c.Findings, func(a, b Finding) int { return cmp.Or(cmp.Compare(a.File, b.File), a.Line-b.Line) })
	return c.Report, nil
}

func (c *checker) errorf(file string, line int, format string, args ...any) {
	c.Findings = append(c.Findings, Finding{File: file, Line: line, Message: fmt.Sprintf(format, args...)})
}

func (c *checker) readHeader() {
	for _, f := range c.header.Funcs {
		if !strings.HasPrefix(f.Name, c.Prefix) {
			continue
		}
		if _, again := c.prototypes[f.Name]; again {
			c.compare(c.Header, f)
		} else {
			c.prototypes[f.Name] = f
			c.Prototypes = append(c.Prototypes, f.Name)
		}
		c.defined[f.Name] = c.defined[f.Name] || f.Defined
	}
}

func (c *checker) checkDefinitions() error {
	files, err := expand(c.Sources, ".c", ".h", ".cu", ".cuh", ".cc", ".cpp", ".cxx", ".hpp")
	if err != nil {
		return err
	}
	private := map[string]bool{} // declared in a header of the library's own
	var strays []Finding
	for _, file := range files {
		text, err := os.ReadFile(file)
		if err != nil {
			return err
		}
		for _, f := range cdecl.Parse(string(text)).Funcs {
			_, public := c.prototypes[f.Name]
			switch {
			case f.Local || !strings.HasPrefix(f.Name, c.Prefix):
			case !f.Defined:
				private[f.Name] = private[f.Name] || strings.Contains(filepath.Ext(file), "h")
			case public:
				c.defined[f.Name] = true
				c.compare(file, f)
			default:
				strays = append(strays, Finding{File: file, Line: f.Line, Message: f.Name})
			}
		}
	}
	for _, stray := range strays {
		if name := stray.Message; !private[name] {
			c.errorf(stray.File, stray.Line, "%s is defined but no header declares it", name)
		}
	}
	return nil
}

func (c *checker) compare(file string, got cdecl.Func) {
	want := c.prototypes[got.Name]
	where := fmt.Sprintf("%s:%d", filepath.ToSlash(c.Header), want.Line)
	if c.header.Resolve(got.Result) != c.header.Resolve(want.Result) {
		c.errorf(file, got.Line, "%s returns %s, but %s says %s", got.Name, got.Result, where, want.Result)
	}
	if len(got.Params) != len(want.Params) {
		c.errorf(file, got.Line, "%s takes %d parameters, but %s says %d", got.Name, len(got.Params), where, len(want.Params))
		return
	}
	for i, param := range got.Params {
		if c.header.Resolve(param) != c.header.Resolve(want.Params[i]) {
			c.errorf(file, got.Line, "parameter %d of %s is %s, but %s says %s", i+1, got.Name, param, where, want.Params[i])
		}
	}
}

// expand lists the files with one of the extensions that the patterns name.
func expand(patterns []string, extensions ...string) ([]string, error) {
	var files []string
	for _, pattern := range patterns {
		roots, err := filepath.Glob(pattern)
		if _, missing := os.Stat(pattern); missing == nil {
			roots, err = []string{pattern}, nil
		}
		if err != nil || len(roots) == 0 {
			return nil, fmt.Errorf("%s matches no file", pattern)
		}
		for _, root := range roots {
			err := filepath.WalkDir(root, func(name string, entry fs.DirEntry, err error) error {
				if err != nil {
					return err
				}
				base := entry.Name()
				if entry.IsDir() && name != root && (base == "testdata" || base == "vendor" || base[0] == '.') {
					return filepath.SkipDir
				}
				if !entry.IsDir() && slices.Contains(extensions, filepath.Ext(name)) {
					files = append(files, name)
				}
				return nil
			})
			if err != nil {
				return nil, err
			}
		}
	}
	slices.Sort(files)
	return slices.Compact(files), nil
}
