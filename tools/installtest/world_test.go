package installtest

import (
	"archive/zip"
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/weft/weft/tools/internal/goflags"
	"github.com/weft/weft/tools/modeltest"
)

const (
	module = "github.com/weft/weft"
	// The versions differ so that one source cannot be served from the other's cache entry.
	gitVersion = "v0.1.0"
	zipVersion = "v0.2.0"
)

// A shell is a user's folder and environment.
type shell struct {
	t   *testing.T
	dir string
	env []string
}

func (s shell) with(env ...string) shell {
	s.env = slices.Concat(s.env, env)
	return s
}

func (s shell) try(args ...string) (stdout, stderr string, err error) {
	var out, errOut strings.Builder
	cmd := exec.CommandContext(s.t.Context(), args[0], args[1:]...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = s.dir, &out, &errOut
	cmd.Env = append(cmd.Environ(), s.env...)
	err = cmd.Run()
	return out.String(), errOut.String(), err
}

func (s shell) run(args ...string) string {
	s.t.Helper()
	stdout, stderr, err := s.try(args...)
	if err != nil {
		s.t.Fatalf("%s: %v\n%s%s", strings.Join(args, " "), err, stdout, stderr)
	}
	return stdout
}

func read(t *testing.T, elements ...string) []byte {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(elements...))
	if err != nil {
		t.Fatal(err)
	}
	return data
}

// workingTree returns what a commit of everything would hold.
func workingTree(t *testing.T) map[string][]byte {
	checkout, files := shell{t: t, dir: "../.."}, map[string][]byte{}
	for name := range strings.SplitSeq(checkout.run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"), "\x00") {
		if info, err := os.Lstat(filepath.Join(checkout.dir, name)); err == nil && info.Mode().IsRegular() {
			files[name] = read(t, checkout.dir, name)
		}
	}
	return files
}

func fileURL(dir string) string {
	return "file:///" + strings.TrimPrefix(filepath.ToSlash(dir), "/")
}

// newUser returns the environment of somebody with an empty module cache. The
// only place to get Weft's dependencies from is the checkout's own cache.
func newUser(t *testing.T) (env []string, dependencies string) {
	checkout := shell{t: t, dir: "../.."}
	checkout.run("go", "mod", "download")
	dependencies = fileURL(filepath.Join(strings.TrimSpace(checkout.run("go", "env", "GOMODCACHE")), "cache", "download"))
	env = []string{
		"GOMODCACHE=" + t.TempDir(), "GOENV=off", "GOWORK=off", "GOSUMDB=off", "GOTOOLCHAIN=local",
		"GOFLAGS=" + goflags.Throwaway,
		"GOPRIVATE=", "GONOPROXY=", "CGO_ENABLED=0", "CGO_LDFLAGS=", "WEFT_BACKEND=", "GIT_ALLOW_PROTOCOL=file",
	}
	t.Cleanup(func() { // the cache is read-only, so the test cannot remove it itself
		clean := exec.Command("go", "clean", "-modcache")
		clean.Env = append(os.Environ(), env...)
		if err := clean.Run(); err != nil {
			t.Error(err)
		}
	})
	return env, dependencies
}

// publishToGit returns the settings that send the module's path to a local repository.
func publishToGit(t *testing.T, files map[string][]byte) []string {
	repo := shell{t, modeltest.WriteFiles(t, files), []string{"GIT_CONFIG_GLOBAL=" + os.DevNull}}
	repo.run("git", "init", "-q", "-b", "main")
	repo.run("git", "add", "--all", "--force")
	repo.run("git", "-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "-q", "-m", "Release")
	repo.run("git", "tag", gitVersion)
	return []string{
		"GOPRIVATE=" + module,
		"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=url." + fileURL(repo.dir) + ".insteadOf", "GIT_CONFIG_VALUE_0=https://" + module,
	}
}

// publishToProxy returns the URL of a file GOPROXY with the module's zip.
func publishToProxy(t *testing.T, files map[string][]byte) string {
	var archive bytes.Buffer
	w := zip.NewWriter(&archive)
	for name, data := range files {
		if inNestedModule(files, name) {
			continue
		}
		entry, err := w.Create(module + "@" + zipVersion + "/" + name)
		if err == nil {
			_, err = entry.Write(data)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	if err := w.Close(); err != nil {
		t.Fatal(err)
	}
	dir := t.TempDir()
	for name, data := range map[string][]byte{
		"list":               []byte(zipVersion + "\n"),
		zipVersion + ".info": fmt.Appendf(nil, `{"Version": %q}`, zipVersion),
		zipVersion + ".mod":  files["go.mod"],
		zipVersion + ".zip":  archive.Bytes(),
	} {
		modeltest.WriteFile(t, dir, module+"/@v/"+name, data)
	}
	return fileURL(dir)
}

func inNestedModule(files map[string][]byte, name string) bool {
	for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
		if _, ok := files[dir+"/go.mod"]; ok {
			return true
		}
	}
	return false
}
