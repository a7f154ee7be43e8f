package hub

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"
)

const maxRedirects = 10

var errWrongRange = transient{error: errors.New("the server did not send the range that was asked for")}

func (r *remote) fileURL(revision, file string) string {
	return r.Endpoint + "/" + r.name.repo + "/resolve/" + url.PathEscape(revision) + "/" +
		strings.ReplaceAll(url.PathEscape(file), "%2F", "/")
}

type request struct {
	method, url string
	start, end  int64 // the bytes wanted; an end of 0 is the file's own
	// redirected sees the headers of each redirect and says whether to follow it.
	redirected func(http.Header) bool
}

// send makes one request. Reading its body fails if the server falls silent.
func (r *remote) send(ctx context.Context, q request) (*http.Response, error) {
	if r.Offline {
		return nil, ErrOffline
	}
	req, err := http.NewRequest(q.method, q.url, nil)
	if err != nil {
		return nil, err
	}
	req.Header.Set("User-Agent", "weft")
	req.Header.Set("Accept-Encoding", "identity") // sizes and ranges must count the file's own bytes
	if q.end > 0 {
		req.Header.Set("Range", fmt.Sprintf("bytes=%d-%d", q.start, q.end-1))
	} else if q.start > 0 {
		req.Header.Set("Range", fmt.Sprintf("bytes=%d-", q.start))
	}
	if r.Token != "" {
		req.Header.Set("Authorization", "Bearer "+r.Token)
	}
	client := *r.HTTPClient
	client.CheckRedirect = q.checkRedirect

	patience := r.stall
	if q.method == http.MethodHead {
		patience = r.headStall
	}
	ctx, cancel := context.WithCancelCause(ctx)
	body := &watchedBody{cancel: cancel, patience: patience}
	body.timer = time.AfterFunc(patience, func() { cancel(fmt.Errorf("the server sent nothing for %v", patience)) })
	resp, err := client.Do(req.WithContext(ctx))
	body.timer.Stop()
	if err != nil {
		cancel(nil)
		return nil, connectionError(req.URL.Host, err)
	}
	body.ReadCloser, resp.Body = resp.Body, body
	return resp, nil
}

// get requests bytes of a file by the revision's name. If the answer is for a newer
// commit than the one being downloaded, it asks again by commit.
func (r *remote) get(ctx context.Context, info fileInfo, start, end int64) (*http.Response, error) {
	moved := false
	current := func(h http.Header) bool {
		commit := h.Get("X-Repo-Commit")
		moved = moved || commit != "" && commit != info.commit
		return !moved
	}
	resp, err := r.send(ctx, request{method: http.MethodGet, url: info.url, start: start, end: end, redirected: current})
	if err != nil || current(resp.Header) {
		return resp, err
	}
	_ = resp.Body.Close()
	return r.send(ctx, request{method: http.MethodGet, url: r.fileURL(info.commit, info.name), start: start, end: end})
}

// startsAt reports whether resp is a part of a file, from that byte on.
func startsAt(resp *http.Response, start int64) bool {
	return resp.StatusCode == http.StatusPartialContent && strings.HasPrefix(resp.Header.Get("Content-Range"), fmt.Sprintf("bytes %d-", start))
}

// checkRedirect keeps the token from every server but the endpoint. net/http
// alone would send it to other ports and to subdomains, such as the Hub's CDN.
func (q request) checkRedirect(next *http.Request, via []*http.Request) error {
	if q.redirected != nil && !q.redirected(next.Response.Header) {
		return http.ErrUseLastResponse
	}
	if len(via) > maxRedirects {
		return fmt.Errorf("more than %d redirects", maxRedirects)
	}
	if origin := via[0].URL; next.URL.Scheme != origin.Scheme || next.URL.Host != origin.Host {
		next.Header.Del("Authorization")
	}
	return nil
}

func connectionError(host string, err error) error {
	if u, ok := errors.AsType[*url.Error](err); ok {
		// Only the host is kept: a CDN's URL is long, and its signature is a credential.
		if failed, parseErr := url.Parse(u.URL); parseErr == nil && failed.Host != "" {
			host = failed.Host
		}
		err = u.Err
	}
	err = fmt.Errorf("cannot reach %s: %w", host, err)
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return err
	}
	return transient{error: err}
}

type watchedBody struct {
	io.ReadCloser
	timer    *time.Timer
	patience time.Duration
	cancel   context.CancelCauseFunc
}

func (b *watchedBody) Read(p []byte) (int, error) {
	b.timer.Reset(b.patience)
	defer b.timer.Stop()
	return b.ReadCloser.Read(p)
}

func (b *watchedBody) Close() error {
	defer b.cancel(nil)
	return b.ReadCloser.Close()
}

// statusError explains a refusal. The Hub's X-Error-Code says more than the
// status does; mirrors often leave it out.
func (r *remote) statusError(resp *http.Response) error {
	code, status, wait := resp.Header.Get("X-Error-Code"), resp.StatusCode, askedWait(resp.Header)
	answered := fmt.Sprintf("%s answered %.100s", resp.Request.URL.Host, resp.Status)
	switch {
	case code == "GatedRepo":
		return fmt.Errorf("%w: the model is gated; accept its terms at https://huggingface.co/%s and %s", ErrDenied, r.name.repo, r.tokenAdvice())
	case code == "RepoNotFound":
		return fmt.Errorf("model %w: check the spelling; if it is private or gated, %s", ErrNotFound, r.tokenAdvice())
	case code == "RevisionNotFound":
		return fmt.Errorf("revision %q %w: check the spelling", r.name.revision, ErrNotFound)
	case status == http.StatusNotFound && code != "EntryNotFound" && resp.Header.Get("X-Repo-Commit") == "":
		return errBare404
	case status == http.StatusNotFound:
		return errNoFile
	case status == http.StatusTooManyRequests, status == http.StatusForbidden && wait > 0:
		return transient{error: errors.New("rate limit reached: " + answered), wait: wait, rateLimited: true}
	case status == http.StatusUnauthorized, status == http.StatusForbidden:
		return fmt.Errorf("%w: %s; check the model's spelling; if it is private or gated, %s", ErrDenied, answered, r.tokenAdvice())
	case status >= 500 && status != http.StatusNotImplemented, status == http.StatusRequestTimeout:
		return transient{error: errors.New(answered), wait: wait}
	}
	return errors.New(answered)
}

func (r *remote) tokenAdvice() string {
	switch {
	case r.Token != "":
		return "check that HF_TOKEN is valid and may read it"
	case r.noLogin:
		return "unset HF_HUB_DISABLE_IMPLICIT_TOKEN, which keeps HF_TOKEN from being sent"
	}
	return "set HF_TOKEN to a token that may read it"
}
