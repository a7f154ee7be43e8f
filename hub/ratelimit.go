package hub

import (
	"cmp"
	"net/http"
	"strconv"
	"strings"
	"time"
)

// No wait is read as longer than this, so that a huge number cannot overflow a time.Duration.
const longestAsked = 365 * 24 * time.Hour

// askedWait returns how long a refusal asks us to stay away, or 0. If it says so in several ways, the longest counts.
func askedWait(h http.Header) time.Duration {
	now, err := http.ParseTime(h.Get("Date")) // the server's clock, which ours may not agree with
	if err != nil {
		now = time.Now()
	}
	wait := waitUntil(h.Get("Retry-After"), now)
	for _, value := range h.Values("RateLimit") {
		wait = max(wait, spentQuotaWait(value, now))
	}
	for _, prefix := range []string{"RateLimit-", "X-RateLimit-", "X-Rate-Limit-"} {
		if isSpent(h.Get(prefix + "Remaining")) {
			wait = max(wait, waitUntil(h.Get(prefix+"Reset"), now))
		}
	}
	return wait
}

// spentQuotaWait reads a RateLimit header. The Hub lists quotas, as in `"api";r=0;t=12, "pages";r=9;t=60`, with the
// requests that remain and the seconds until more are allowed. Older servers write `limit=9, remaining=0, reset=12`.
func spentQuotaWait(value string, now time.Time) (wait time.Duration) {
	quotas := strings.Split(value, ",")
	if !strings.Contains(value, ";") {
		quotas = []string{strings.Join(quotas, ";")}
	}
	for _, quota := range quotas {
		fields := map[string]string{}
		for field := range strings.SplitSeq(quota, ";") {
			key, value, _ := strings.Cut(field, "=")
			fields[strings.ToLower(strings.TrimSpace(key))] = strings.TrimSpace(value)
		}
		if isSpent(cmp.Or(fields["r"], fields["remaining"])) {
			wait = max(wait, waitUntil(cmp.Or(fields["t"], fields["reset"]), now))
		}
	}
	return wait
}

// isSpent takes a quota that does not say what remains for the one that was exceeded.
func isSpent(remaining string) bool { return remaining == "" || remaining == "0" }

// waitUntil reads a number of seconds, a Unix time or an HTTP date. It returns 0 for anything else, and for the past.
func waitUntil(text string, now time.Time) time.Duration {
	const firstUnixTime = 1e9 // in 2001
	seconds, err := strconv.ParseFloat(text, 64)
	if err == nil && seconds >= firstUnixTime {
		seconds -= float64(now.Unix())
	}
	if date, err := http.ParseTime(text); err == nil {
		seconds = date.Sub(now).Seconds()
	}
	if seconds > 0 {
		return time.Duration(min(seconds, longestAsked.Seconds()) * float64(time.Second))
	}
	return 0
}
