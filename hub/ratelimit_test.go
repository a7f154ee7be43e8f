package hub

import (
	"maps"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weft/weft/tools/modeltest"
)

const serversNow = "Sun, 09 Sep 2001 01:46:40 GMT" // Unix time 1,000,000,000

func TestAskedWait(t *testing.T) {
	for text, seconds := range map[string]float64{
		"Retry-After: 12":  12,
		"Retry-After: 1.5": 1.5,
		"Retry-After: Sun, 09 Sep 2001 01:46:52 GMT":              12,
		"Retry-After: Sunday, 09-Sep-01 01:46:52 GMT":             12,
		"Retry-After: Sun, 09 Sep 2001 01:00:00 GMT":              0,
		"Retry-After: NaN":                                        0,
		"Retry-After: -3":                                         0,
		`ratelimit: "api";r=0;t=12`:                               12,
		`RateLimit: "api"; t=12; pk=:YQ==:; r=0`:                  12,
		`RateLimit: "api";r=5;t=300`:                              0,
		`RateLimit: "pages";r=5;t=300, "api";r=0;t=12`:            12,
		"RateLimit: a;r=0;t=3\nRateLimit: b;r=0;t=12":             12,
		"RateLimit: limit=9, remaining=0, reset=12":               12,
		"RateLimit: limit=9, remaining=1, reset=12":               0,
		"RateLimit: a;r=0;t=12\nRetry-After: 3":                   12,
		"RateLimit-Reset: 12":                                     12,
		"X-RateLimit-Remaining: 0\nX-RateLimit-Reset: 1000000012": 12,
		"X-RateLimit-Remaining: 7\nX-RateLimit-Reset: 12":         0,
	} {
		h := http.Header{"Date": {serversNow}}
		for line := range strings.SplitSeq(text, "\n") {
			key, value, _ := strings.Cut(line, ": ")
			h.Add(key, value)
		}
		if got := askedWait(h); got.Seconds() != seconds {
			t.Errorf("%q asks for %v, want %v s", text, got, seconds)
		}
	}
}

func checkWait(t *testing.T, value string) {
	wait := askedWait(http.Header{"Date": {serversNow}, "Retry-After": {value}, "Ratelimit": {value}})
	if wait < 0 || wait > longestAsked {
		t.Errorf("%q asks for %v", value, wait)
	}
}

func TestRandomWaits(t *testing.T) {
	random, pieces := rand.New(rand.NewPCG(3, 4)), []string{"r=0", "t=", ";", ",", "9", "99999999999", "-", "e", "Inf", `"`, " "}
	for range 5000 {
		var value strings.Builder
		for range random.IntN(7) {
			value.WriteString(pieces[random.IntN(len(pieces))])
		}
		checkWait(t, value.String())
	}
}

func FuzzAskedWait(f *testing.F) {
	f.Add(`"api";r=0;t=12`)
	f.Add(serversNow)
	f.Fuzz(checkWait)
}

// limited returns a client whose hub refuses the requests that hold text, from the first of them until some time has
// passed. It uses no network, so the time can be synctest's.
func limited(t *testing.T, text string, status int, header http.Header, lasts time.Duration) *Client {
	h, c := newHub(t, map[string][]byte{"odd-Q4_K_M.gguf": []byte("small")})
	h.listing = true
	var start time.Time
	c.HTTPClient = &http.Client{Transport: everywhere(func(w http.ResponseWriter, r *http.Request) {
		if strings.Contains(r.Method+" "+r.URL.Path, text) {
			if start.IsZero() {
				start = time.Now()
			}
			if time.Since(start) < lasts {
				maps.Copy(w.Header(), header)
				w.WriteHeader(status)
				return
			}
		}
		h.serveHub(w, httptest.NewRequest(r.Method, r.URL.String(), nil))
	})}
	return c
}

func TestARateLimitIsWaitedOut(t *testing.T) {
	for _, request := range []string{"HEAD", "GET /api/", "GET /" + repo} {
		for status, header := range map[int]http.Header{
			429: {"Ratelimit": {`"api";r=0;t=290`}},
			503: {"Date": {serversNow}, "Retry-After": {"Sun, 09 Sep 2001 01:51:30 GMT"}},
			403: {"X-Ratelimit-Remaining": {"0"}, "X-Ratelimit-Reset": {"290"}},
		} {
			c := limited(t, request, status, header, 290*time.Second)
			var waits []time.Duration
			c.Waiting = func(wait time.Duration, _ string) { waits = append(waits, wait.Round(time.Second)) }
			synctest.Test(t, func(t *testing.T) { pull(t, c, repo) })
			if len(waits) != 1 || waits[0] != 290*time.Second {
				t.Errorf("after %d for %s the waits were %v", status, request, waits)
			}
		}
	}
}

func TestALimitThatLastsIsNamed(t *testing.T) {
	for _, tc := range []struct {
		status     int
		wait, want string
	}{
		{429, "", "rate limit reached"}, {429, "7200", "try again in 2h"}, {502, "", "cannot list the repository's files"},
	} {
		c := limited(t, "/api/", tc.status, http.Header{"Retry-After": {tc.wait}}, 24*time.Hour)
		synctest.Test(t, func(t *testing.T) {
			_, err := c.Pull(t.Context(), repo+":Q4_K_M")
			if modeltest.WantError(t, err, tc.want); strings.Contains(err.Error(), "spelling") {
				t.Errorf("%v blames the spelling", err)
			}
		})
	}
}
