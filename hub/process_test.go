package hub

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/weft/weft/tools/modeltest"
)

// TestOtherProcess is the second process of the tests below.
func TestOtherProcess(t *testing.T) {
	pull(t, new(Client), modeltest.Getenv(t, "WEFT_HUB_TEST_PULL"))
}

func command(t *testing.T, c *Client, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), args[0], args[1:]...)
	cmd.Env = append(os.Environ(), "HF_ENDPOINT="+c.Endpoint, "HF_HUB_CACHE="+c.CacheDir, "WEFT_HUB_TEST_PULL="+repo)
	return cmd
}

var otherProcess = []string{os.Args[0], "-test.run=^TestOtherProcess$"}

// startHalfway starts cmd and returns once it has half of the weights on disk
// and is waiting for the rest, which finish sends.
func startHalfway(t *testing.T, h *fakeHub, c *Client, cmd *exec.Cmd) (finish func()) {
	proceed := make(chan struct{})
	h.onDownload(func(w http.ResponseWriter, r *http.Request, n int) bool {
		if n > 1 {
			return false
		}
		sendPart(w, r, large/2)
		select {
		case <-proceed:
			_, _ = w.Write(noise(1)[large/2:])
		case <-r.Context().Done():
		}
		return true
	})
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	for deadline := time.Now().Add(2 * time.Minute); ; time.Sleep(5 * time.Millisecond) {
		if stat, err := os.Stat(partialPath(c)); err == nil && stat.Size() == large/2 {
			return sync.OnceFunc(func() { close(proceed) })
		}
		if time.Now().After(deadline) {
			t.Fatal("the other process never got half way")
		}
	}
}

func TestTwoProcessesShareOneDownload(t *testing.T) {
	h, c := newHub(t, model())
	other := command(t, c, otherProcess...)
	finish := startHalfway(t, h, c, other)
	c.Progress = func(Progress) { finish() } // the first report is of the other's download, so we are waiting
	wantFolder(t, pull(t, c, repo), model())
	if err := other.Wait(); err != nil || h.count("cdn GET") != 1 {
		t.Errorf("%d downloads; the other process: %v", h.count("cdn GET"), err)
	}
}

func TestResumeAfterAKill(t *testing.T) {
	h, c := newHub(t, model())
	other := command(t, c, otherProcess...)
	startHalfway(t, h, c, other)
	if err := other.Process.Kill(); err != nil || other.Wait() == nil {
		t.Fatal("the other process was not killed:", err)
	}
	wantNoModel(t, c)
	wantFolder(t, pull(t, c, repo), model())
	if h.count(fmt.Sprintf("bytes=%d-", large/2)) == 0 {
		t.Errorf("the download did not resume: %q", h.requests)
	}
}

// A limit on file size makes a write fail part way, as a full disk does.
func TestResumeAfterAFullDisk(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("needs ulimit")
	}
	h, c := newHub(t, model())
	out, err := command(t, c, append([]string{"sh", "-c", `ulimit -f 200 && exec "$@"`, "sh"}, otherProcess...)...).CombinedOutput()
	if err == nil || !strings.Contains(string(out), "make room, and the download will resume") || h.count("cdn GET") != 1 {
		t.Fatalf("%v after %d downloads: %s", err, h.count("cdn GET"), out)
	}
	wantNoModel(t, c)
	wantFolder(t, pull(t, c, repo), model())
	if h.count("bytes=") == 0 {
		t.Errorf("the download did not resume: %q", h.requests)
	}
}

func python(t *testing.T, c *Client, verb string) *exec.Cmd {
	cmd := command(t, c, modeltest.Getenv(t, "WEFT_TEST_PYTHON"), "../tools/fixtures/hub_cache.py", verb, repo)
	cmd.Stderr = os.Stderr
	return cmd
}

func TestPythonsCacheIsUsedAsItIs(t *testing.T) {
	h, c := newHub(t, model())
	if err := python(t, c, "download").Run(); err != nil {
		t.Fatal(err)
	}
	wantFolder(t, pullCached(t, h, c, repo), model())
}

func TestPythonUsesOurCache(t *testing.T) {
	h, c := newHub(t, model())
	dir := pull(t, c, repo)
	downloads := h.count("GET /" + repo)
	out, err := python(t, c, "inspect").Output()
	if err != nil || filepath.Clean(strings.TrimSpace(string(out))) != dir || h.count("GET /"+repo) != downloads {
		t.Errorf("Python found %q (%v) with %d downloads, want %s with none", out, err, h.count("GET /"+repo)-downloads, dir)
	}
}

func TestListAndRemoveInPythonsCache(t *testing.T) {
	_, c := newHub(t, model())
	if err := python(t, c, "download").Run(); err != nil {
		t.Fatal(err)
	}
	wantList(t, c, repo)
	remove(t, c, repo)
	if _, err := os.Stat(newCache(c.CacheDir, repo).dir); err == nil {
		t.Error("the repository's folder is still there")
	}
}

func TestAModelThatAnotherProcessDownloadsIsNotRemoved(t *testing.T) {
	h, c := newHub(t, model())
	other := command(t, c, otherProcess...)
	finish := startHalfway(t, h, c, other)
	wantList(t, c, repo+" (incomplete)")
	_, err := c.Remove(t.Context(), repo)
	modeltest.WantError(t, err, "another process is downloading")
	if finish(); other.Wait() != nil {
		t.Fatal("the other process failed")
	}
	wantFolder(t, pullCached(t, h, c, repo), model())
}

func TestWeWaitForPythonsLock(t *testing.T) {
	h, c := newHub(t, model())
	other := python(t, c, "download")
	downloading, proceed := make(chan struct{}), make(chan struct{})
	h.onDownload(func(_ http.ResponseWriter, r *http.Request, _ int) bool {
		if r.Method == http.MethodGet {
			close(downloading)
			<-proceed
		}
		return false
	})
	done := make(chan error)
	go func() { done <- other.Run() }()
	select {
	case <-downloading:
	case err := <-done:
		t.Fatal("Python ended early:", err)
	}
	if _, err := c.Remove(t.Context(), repo); !errors.Is(err, errDownloading) {
		t.Errorf("removing what Python downloads: %v", err)
	}
	path := newCache(c.CacheDir, repo).lock(strings.TrimSuffix(filepath.Base(partialPath(c)), ".incomplete"))
	waited, release := false, sync.OnceFunc(func() { close(proceed) })
	unlock, err := lock(t.Context(), path, func() { waited = true; release() })
	if release(); err != nil {
		t.Fatal(err)
	}
	unlock()
	if err := <-done; err != nil || !waited {
		t.Errorf("waited: %v; Python: %v", waited, err)
	}
}

func TestTheRealHub(t *testing.T) {
	modeltest.Getenv(t, "WEFT_TEST_HUB")
	c := &Client{CacheDir: t.TempDir()}
	path, err := c.File(t.Context(), "HuggingFaceTB/SmolLM2-135M-Instruct", configFile)
	if err != nil {
		t.Fatal(err)
	}
	if data, err := os.ReadFile(path); !strings.Contains(string(data), "LlamaForCausalLM") {
		t.Errorf("got %q, %v", data, err)
	}
}
