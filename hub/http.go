package hub

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"
)

const maxRedirects = 10

// errNoFile means that the repository exists but lacks the file that was asked for.
var errNoFile = fmt.Errorf("%w in the repository", ErrNotFound)

func (r *remote) fileURL(revision, file string) string {
	return r.Endpoint + "/" + r.name.repo + "/resolve/" + url.PathEscape(revision) + "/" +
		strings.ReplaceAll(url.PathEscape(file), "%2F", "/")
}

type request struct {
	method, url string
	from        int64 // the first byte wanted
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
	if q.from > 0 {
		req.Header.Set("Range", fmt.Sprintf("bytes=%d-", q.from))
	}
	if r.Token != "" {
		req.Header.Set("Authorization", "Bearer "+r.Token)
	}
	client := *r.HTTPClient
	client.CheckRedirect = q.checkRedirect

	ctx, cancel := context.WithCancelCause(ctx)
	body := &watchedBody{cancel: cancel, patience: r.stall}
	body.timer = time.AfterFunc(r.stall, func() { cancel(fmt.Errorf("the server sent nothing for %v", r.stall)) })
	resp, err := client.Do(req.WithContext(ctx))
	body.timer.Stop()
	if err != nil {
		cancel(nil)
		return nil, connectionError(req.URL.Host, err)
	}
	body.ReadCloser, resp.Body = resp.Body, body
	return resp, nil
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
	token := "if it is private or gated, set HF_TOKEN to a token that may read it"
	if r.Token != "" {
		token = "check that HF_TOKEN is valid and may read it"
	}
	switch code, status := resp.Header.Get("X-Error-Code"), resp.StatusCode; {
	case code == "GatedRepo":
		return fmt.Errorf("%w: the model is gated; accept its terms at https://huggingface.co/%s and set HF_TOKEN to a token of that account", ErrDenied, r.name.repo)
	case code == "RepoNotFound":
		return fmt.Errorf("model %w: check the spelling; %s", ErrNotFound, token)
	case code == "RevisionNotFound":
		return fmt.Errorf("revision %q %w: check the spelling", r.name.revision, ErrNotFound)
	case status == http.StatusNotFound:
		return errNoFile
	case status == http.StatusUnauthorized, status == http.StatusForbidden:
		return fmt.Errorf("%w by %s (%s): check the model's spelling; %s", ErrDenied, resp.Request.URL.Host, resp.Status, token)
	}
	err := fmt.Errorf("%s answered %s", resp.Request.URL.Host, resp.Status)
	if resp.StatusCode >= 500 || resp.StatusCode == http.StatusTooManyRequests || resp.StatusCode == http.StatusRequestTimeout {
		seconds, _ := strconv.ParseUint(resp.Header.Get("Retry-After"), 10, 16) // zero if absent or a date
		return transient{error: err, wait: time.Duration(seconds) * time.Second}
	}
	return err
}
