package hub

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weft/weft/tools/modeltest"
)

func TestALinkThatKeepsDropping(t *testing.T) {
	h, c := newHub(t, model())
	const step = large / (2 * maxAttempts)
	h.onDownload(func(w http.ResponseWriter, r *http.Request, _ int) bool { return sendPart(w, r, step) })
	wantFolder(t, pull(t, c, repo), model())
	if h.count("cdn GET") != large/step || h.count(fmt.Sprintf("bytes=%d-", large-step)) == 0 {
		t.Errorf("the download did not resume each time: %q", h.requests)
	}
}

func TestRecoveries(t *testing.T) {
	type answer = func(w http.ResponseWriter, r *http.Request, n int) bool
	for name, tc := range map[string]struct {
		partial []byte
		answer  answer
		gets    int
	}{
		"a partial file":         {noise(1)[:1000], nil, 1},
		"a whole partial file":   {noise(1), nil, 0},
		"a damaged partial file": {noise(2)[:1000], nil, 2},
		"an overlong one":        {append(noise(1), 0), nil, 1},
		"ranges ignored": {noise(1)[:1000], func(_ http.ResponseWriter, r *http.Request, _ int) bool {
			r.Header.Del("Range")
			return false
		}, 1},
		"the wrong range": {noise(1)[:1000], func(_ http.ResponseWriter, r *http.Request, n int) bool {
			if n == 1 {
				r.Header.Set("Range", "bytes=5-")
			}
			return false
		}, 2},
		"overload": {nil, func(w http.ResponseWriter, _ *http.Request, n int) bool {
			return n < 4 && refuse(w, []int{0, 429, 503, 500}[n], "")
		}, 4},
	} {
		t.Run(name, func(t *testing.T) {
			h, c := newHub(t, model())
			modeltest.WriteFile(t, "", partialPath(c), tc.partial)
			if tc.answer != nil {
				h.onDownload(tc.answer)
			}
			wantFolder(t, pull(t, c, repo), model())
			if n := h.count("cdn GET"); n != tc.gets || isFile(partialPath(c)) {
				t.Errorf("%d downloads, want %d and no partial file", n, tc.gets)
			}
		})
	}
}

func TestASilentServerIsLeft(t *testing.T) {
	h, c := newHub(t, model())
	c.stall = 500 * time.Millisecond
	h.onDownload(func(w http.ResponseWriter, r *http.Request, n int) bool {
		if n == 2 {
			sendPart(w, r, 1000)
		}
		if n <= 2 {
			<-r.Context().Done()
		}
		return n <= 2
	})
	wantFolder(t, pull(t, c, repo), model())
}

func TestBadDownloadsNeverEnterTheCache(t *testing.T) {
	for want, body := range map[string][]byte{
		"does not match its hash":  noise(2),
		"more than the 300000":     append(noise(1), 0),
		"gave up after 5 attempts": []byte("<html>"),
	} {
		h, c := newHub(t, model())
		h.onDownload(func(w http.ResponseWriter, _ *http.Request, _ int) bool {
			_, _ = w.Write(body)
			return true
		})
		_, err := c.Pull(t.Context(), repo)
		modeltest.WantError(t, err, weightsFile, want)
		wantNoModel(t, c)
		h.setIntercept(nil)
		wantFolder(t, pull(t, c, repo), model())
	}
}

func TestSmallFilesAreCheckedToo(t *testing.T) {
	h, c := newHub(t, model())
	h.setIntercept(func(w http.ResponseWriter, r *http.Request, _ bool) bool {
		if r.Method == http.MethodGet {
			_, _ = w.Write([]byte(strings.ToUpper(string(model()[configFile]))))
		}
		return r.Method == http.MethodGet
	})
	_, err := c.Pull(t.Context(), repo)
	modeltest.WantError(t, err, configFile, "does not match its hash")
}

// A web server's ETag is made of a file's time and size.
func TestFilesWithOneETagKeepTheirOwnBytes(t *testing.T) {
	files := map[string][]byte{configFile: []byte("{1}"), generationFile: []byte("{2}"), weightsFile: []byte("weights")}
	for _, etag := range []string{`"65f0a1-3"`, `W/"3-a/b+c="`, `"0123456789abcdef0123456789abcdef"`} {
		h, c := newHub(t, files)
		h.setIntercept(func(w http.ResponseWriter, r *http.Request, _ bool) bool {
			commit, files := h.at("main")
			data, ok := files[path.Base(r.URL.Path)]
			if ok {
				maps.Copy(w.Header(), http.Header{"Etag": {etag}, "X-Repo-Commit": {commit}})
				http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(data))
			}
			return ok
		})
		dir := pull(t, c, repo)
		wantFolder(t, dir, files)

		// A refresh repairs a cache in which two such files came to share a blob.
		cache := newCache(c.CacheDir, repo)
		blob := modeltest.WriteFile(t, "", cache.blob("65f0a1-3"), files[configFile])
		if err := cache.link(blob, filepath.Join(dir, generationFile), true); err != nil {
			t.Fatal(err)
		}
		c.Refresh = true
		wantFolder(t, pull(t, c, repo), files)

		next := maps.Clone(files)
		next[configFile] = []byte("{3}")
		h.push("main", commitB, next)
		wantFolder(t, pull(t, c, repo), next)
		wantFolder(t, dir, files)
	}
}

func TestAnUnreachableCDNIsNamedWithoutItsSignature(t *testing.T) {
	h, c := newHub(t, model())
	h.onDownload(func(http.ResponseWriter, *http.Request, int) bool { panic(http.ErrAbortHandler) })
	_, err := c.Pull(t.Context(), repo)
	if modeltest.WantError(t, err, "cannot reach "+h.cdn.Listener.Addr().String()); strings.Contains(err.Error(), "secret") {
		t.Errorf("%q holds the URL's signature", err)
	}
}

func TestBackOff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := &remote{Client: Client{backOff: time.Second}}
		var waits []time.Duration
		last := time.Now()
		err := r.retry(t.Context(), func() error {
			waits, last = append(waits, time.Since(last)), time.Now()
			resp := &http.Response{StatusCode: 429, Header: http.Header{}, Request: &http.Request{URL: &url.URL{}}}
			if len(waits) == 4 {
				resp.Header.Set("Retry-After", "40")
			}
			return r.statusError(resp)
		})
		modeltest.WantError(t, err, "gave up")
		if !slices.EqualFunc(waits, []time.Duration{0, 1, 2, 4, 40}, func(got, seconds time.Duration) bool {
			return got >= seconds*time.Second && got <= seconds*time.Second*3/2
		}) {
			t.Errorf("waited %v", waits)
		}
	})
}

func TestCancelKeepsThePartialFile(t *testing.T) {
	h, c := newHub(t, model())
	ctx, cancel := context.WithCancel(t.Context())
	h.onDownload(func(w http.ResponseWriter, r *http.Request, n int) bool {
		if n == 2 {
			cancel()
		}
		return n <= 2 && sendPart(w, r, 1000*(2-n))
	})
	if _, err := c.Pull(ctx, repo); !errors.Is(err, context.Canceled) {
		t.Fatalf("got %v", err)
	}
	wantNoModel(t, c)
	if data, err := os.ReadFile(partialPath(c)); len(data) != 1000 {
		t.Errorf("%d bytes were kept (%v)", len(data), err)
	}
}

// everywhere serves all hosts from one function, without a network.
type everywhere http.HandlerFunc

func (e everywhere) RoundTrip(r *http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	e(w, r)
	resp := w.Result()
	resp.Request = r
	return resp, nil
}

func TestTheTokenStaysWithTheEndpoint(t *testing.T) {
	for target, want := range map[string]string{
		"https://hub.test/moved":      "Bearer secret",
		"https://cdn.hub.test/moved":  "",
		"https://other.test/moved":    "",
		"https://hub.test:8443/moved": "",
		"http://hub.test/moved":       "",
	} {
		_, c := newHub(t, nil)
		var first, second []string
		c.Endpoint, c.Token = "https://hub.test", "secret"
		c.HTTPClient = &http.Client{Transport: everywhere(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path != "/moved" {
				first = append(first, r.Header.Get("Authorization"))
				http.Redirect(w, r, target, http.StatusTemporaryRedirect)
				return
			}
			second = append(second, r.Header.Get("Authorization"))
			w.Header().Set("X-Repo-Commit", commitA)
			w.Header().Set("Etag", "opaque")
			http.ServeContent(w, r, "", time.Time{}, strings.NewReader("{}"))
		})}
		if _, err := c.File(t.Context(), repo, configFile); err != nil {
			t.Fatal(err)
		}
		if !slices.Equal(first, []string{"Bearer secret", "Bearer secret"}) || !slices.Equal(second, []string{want, want}) {
			t.Errorf("the endpoint saw %q and %s saw %q", first, target, second)
		}
	}
}

func pullTogether(t *testing.T, c *Client) {
	var wg sync.WaitGroup
	for range 8 {
		wg.Go(func() {
			dir, err := c.Pull(t.Context(), repo)
			if err != nil {
				t.Error(err)
				return
			}
			wantFolder(t, dir, model())
		})
	}
	wg.Wait()
}

func TestConcurrentPullsDownloadOnce(t *testing.T) {
	h, c := newHub(t, model())
	if pullTogether(t, c); h.count("cdn GET") != 1 {
		t.Errorf("%d downloads", h.count("cdn GET"))
	}
}
