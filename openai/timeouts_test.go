package openai

import (
	"context"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weft/weft/llm"
)

// pipeServer serves over connections with no buffers, on synctest's clock.
type pipeServer struct {
	conns  chan net.Conn
	closed chan struct{}
}

func (s *pipeServer) Addr() net.Addr { return &net.TCPAddr{} }
func (s *pipeServer) Close() error   { close(s.closed); return nil }

func (s *pipeServer) Accept() (net.Conn, error) {
	select {
	case conn := <-s.conns:
		return conn, nil
	case <-s.closed:
		return nil, net.ErrClosed
	}
}

// servePipes returns a function that posts a body to the completions route.
func servePipes(t *testing.T, h http.Handler) (post func(body io.Reader) *http.Response) {
	pipes := &pipeServer{conns: make(chan net.Conn), closed: make(chan struct{})}
	server := &http.Server{Handler: h, ReadTimeout: 2 * time.Second}
	go server.Serve(pipes) //nolint:errcheck // it ends with Close
	t.Cleanup(func() { _ = server.Close() })
	client := &http.Client{Transport: &http.Transport{DisableKeepAlives: true, DialContext: func(context.Context, string, string) (net.Conn, error) {
		ours, theirs := net.Pipe()
		pipes.conns <- theirs
		return ours, nil
	}}}
	return func(body io.Reader) *http.Response {
		resp, err := client.Post("http://weft"+textPath, "application/json", body)
		if err != nil {
			t.Fatal(err)
		}
		return resp
	}
}

// trickle reads at most so many bytes a second.
type trickle struct {
	io.Reader
	rate int
}

func (r trickle) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p[:min(len(p), r.rate)])
	time.Sleep(time.Duration(n) * time.Second / time.Duration(r.rate))
	return n, err
}

func longAnswer(_ context.Context, yield func(llm.Chunk, error) bool) {
	yield(llm.Chunk{Text: strings.Repeat("a", 1<<20), Result: &llm.Result{FinishReason: llm.FinishStop}}, nil)
}

func TestTimeoutsMeasureProgress(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		post := servePipes(t, NewServiceHandler(&scripted{answer: longAnswer}, Options{WriteTimeout: 2 * time.Second}))
		for _, body := range []string{`{"prompt": "a"}`, `{"prompt": "a", "stream": true}`} {
			resp := post(trickle{strings.NewReader(body), 1})
			if text, err := io.ReadAll(trickle{resp.Body, 20 << 10}); err != nil || resp.StatusCode != 200 || len(text) < 1<<20 {
				t.Errorf("%s: %s with %d bytes: %v", body, resp.Status, len(text), err)
			}
		}
		stalled := post(strings.NewReader(`{"prompt": "a"}`))
		time.Sleep(time.Minute)
		if _, err := io.ReadAll(stalled.Body); err == nil {
			t.Error("a client that read nothing was kept, or was not told that it was cut off")
		}
	})
}

func TestAbortTellsSlowReadersAndUploads(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := NewServiceHandler(&scripted{answer: func(ctx context.Context, yield func(llm.Chunk, error) bool) {
			for more := true; more; {
				more = yield(llm.Chunk{Text: "a"}, ctx.Err())
			}
		}}, Options{})
		post, texts := servePipes(t, h), make(chan string)
		read := func(body io.Reader) {
			text, _ := io.ReadAll(trickle{post(body).Body, 10 << 10})
			texts <- string(text)
		}
		go read(strings.NewReader(`{"prompt": "a", "stream": true}`))
		go read(trickle{strings.NewReader(`{"prompt": "a"}`), 1})
		time.Sleep(3500 * time.Millisecond)
		if cut := h.Abort(); cut != 2 {
			t.Errorf("%d requests were in flight", cut)
		}
		go read(strings.NewReader(`{"prompt": "later"}`))
		for range 3 {
			if text := <-texts; !strings.Contains(text, "shutting_down") || strings.Contains(text, "[DONE]") {
				t.Errorf("a client got %q", text[max(len(text)-200, 0):])
			}
		}
		time.Sleep(time.Minute) // for the upload to end
	})
}
