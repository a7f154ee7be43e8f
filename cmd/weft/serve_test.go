package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/weft/weft/llm"
	"github.com/weft/weft/tools/modeltest"
	"github.com/weft/weft/tools/tinymodel"
)

// A testServer is a running `weft serve` of the tiny model.
type testServer struct {
	t      *testing.T
	addr   string
	signal context.CancelFunc // does what SIGTERM does
	log    strings.Builder    // to be read after exited
	status int
	exited chan struct{}
}

func startServer(t *testing.T, flags ...string) *testServer {
	dir := t.TempDir()
	if err := os.CopyFS(dir, tinymodel.Chat()); err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	s := &testServer{t: t, signal: cancel, exited: make(chan struct{})}
	logs, stderr := io.Pipe()
	go func() {
		args := append([]string{"serve", "-m", dir, "-backend", "ref", "-addr", "127.0.0.1:0"}, flags...)
		s.status = run(ctx, args, &console{out: io.Discard, err: stderr})
		_ = stderr.Close()
	}()
	t.Cleanup(func() { <-s.exited })
	addrs := make(chan string)
	go func() {
		defer close(s.exited)
		for lines := bufio.NewScanner(logs); lines.Scan(); {
			s.log.WriteString(lines.Text() + "\n")
			if match := regexp.MustCompile(`url=http://(\S+)/v1`).FindStringSubmatch(lines.Text()); match != nil {
				addrs <- match[1]
			}
		}
	}()
	select {
	case s.addr = <-addrs:
	case <-s.exited:
	}
	return s
}

func (s *testServer) wantExit(status int, text string) {
	s.t.Helper()
	if <-s.exited; s.status != status || !strings.Contains(s.log.String(), text) {
		s.t.Errorf("exit status %d, want %d with %q in\n%s", s.status, status, text, &s.log)
	}
}

// send makes a POST if there is a body and a GET if not.
func (s *testServer) send(path, body, key string) *http.Response {
	s.t.Helper()
	req, err := http.NewRequest(http.MethodPost, "http://"+s.addr+path, strings.NewReader(body))
	if err != nil {
		s.t.Fatal(err, s.log.String())
	}
	if body == "" {
		req.Method = http.MethodGet
	}
	req.Close = true
	req.Header.Set("Authorization", "Bearer "+key)
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		s.t.Fatal(err)
	}
	s.t.Cleanup(func() { _ = resp.Body.Close() })
	return resp
}

func (s *testServer) want(resp *http.Response, status int, text string) {
	s.t.Helper()
	if body, err := io.ReadAll(resp.Body); err != nil || resp.StatusCode != status || !strings.Contains(string(body), text) {
		s.t.Errorf("%s (%v), want %d with %q in %.300s", resp.Status, err, status, text, body)
	}
}

const (
	shortRequest = `{"prompt": "a", "max_tokens": 3}`
	// With -max-batch 1 this takes 64,000 steps.
	endlessRequest = `{"prompt": "a", "max_tokens": 500, "n": 128, "stream": true}`
)

// hold starts shortRequest and returns once the handler waits for its body.
// finish sends body and reads the response.
func (s *testServer) hold() (finish func(body string) *http.Response) {
	conn, err := net.Dial("tcp", s.addr)
	if err != nil {
		s.t.Fatal(err)
	}
	s.t.Cleanup(func() { _ = conn.Close() })
	replies := bufio.NewReader(conn)
	exchange := func(text string) *http.Response {
		fmt.Fprint(conn, text)
		resp, err := http.ReadResponse(replies, nil)
		if err != nil {
			s.t.Fatal(err)
		}
		return resp
	}
	header := "POST /v1/completions HTTP/1.1\r\nHost: weft\r\nExpect: 100-continue\r\nContent-Length: %d\r\n\r\n"
	s.want(exchange(fmt.Sprintf(header, len(shortRequest))), http.StatusContinue, "")
	return exchange
}

func TestServeFlagsTakeEffect(t *testing.T) {
	t.Setenv("WEFT_API_KEY", "secret\n")
	s := startServer(t, "-name", "mine", "-max-body", "100", "-max-batch", "1", "-max-queue", "0", "-strict", "-suggested-sampling", "-v")
	s.want(s.send("/v1/completions", shortRequest, "secret"), 200, `"model":"mine"`)
	s.want(s.send("/v1/completions", shortRequest, "wrong"), 401, "invalid_api_key")
	s.want(s.send("/v1/completions", shortRequest+strings.Repeat(" ", 100), "secret"), 413, "limit of 100 bytes")
	s.want(s.send("/v1/completions", `{"prompt": "a", "n": 2}`, "secret"), 400, "1 places")
	s.want(s.send("/v1/completions", `{"prompt": "a", "novel": 1}`, "secret"), 400, "unknown_parameter")
	s.want(s.send("/v1/messages", `{"max_tokens": 1, "messages": [{"role": "user", "content": "a"}]}`, "secret"), 200, `"type":"message"`)
	s.want(s.send("/v1/messages", "{}", "wrong"), 401, "authentication_error")
	s.want(s.send("/metrics", "", ""), 401, "invalid_api_key")
	s.want(s.send("/metrics", "", "secret"), 200, `route="/v1/messages",code="200"} 1`)
	s.signal()
	if s.wantExit(0, "status=413"); strings.Contains(s.log.String(), "secret") {
		t.Errorf("the key is in the log:\n%s", &s.log)
	}
}

func TestPublicMetricsOpenNothingElse(t *testing.T) {
	s := startServer(t, "-api-key", "secret", "-public-metrics")
	s.want(s.send("/metrics", "", ""), 200, "vllm:num_requests_waiting")
	s.want(s.send("/v1/models", "", ""), 401, "invalid_api_key")
}

func TestServeDropsASlowRequest(t *testing.T) {
	s := startServer(t, "-read-timeout", "1s")
	s.want(s.hold()(""), 408, "too slowly")
}

func TestServeDrains(t *testing.T) {
	s := startServer(t, "-drain-delay", "2s")
	finish := s.hold()
	s.want(s.send("/healthz", "", ""), 200, "ok")
	s.signal()
	for s.send("/healthz", "", "").StatusCode == http.StatusOK {
		time.Sleep(time.Millisecond)
	}
	s.want(s.send("/healthz", "", ""), 503, "draining")
	for open := true; open; time.Sleep(10 * time.Millisecond) {
		conn, err := net.Dial("tcp", s.addr)
		if open = err == nil; open {
			_ = conn.Close()
		}
	}
	s.want(finish(shortRequest), 200, `"completion_tokens":3`)
	s.wantExit(0, "draining")
}

func TestServeTellsThoseThatItCutsOff(t *testing.T) {
	s := startServer(t, "-max-batch", "1", "-drain-timeout", "0")
	stream := s.send("/v1/completions", endlessRequest, "")
	s.signal()
	s.want(stream, 200, "shutting_down")
	s.wantExit(1, "were cut off")
}

func TestServeCountsAnUploadThatItCutsOff(t *testing.T) {
	s := startServer(t, "-drain-timeout", "0")
	finish := s.hold()
	s.signal()
	s.want(finish(""), 503, "shutting_down")
	s.wantExit(1, "1 requests were cut off")
}

func TestLMEvalAgreesWithTransformers(t *testing.T) {
	python := modeltest.Getenv(t, "WEFT_TEST_LM_EVAL")
	s := startServer(t, "-m", llm.DefaultModel, "-backend", "cpu")
	if out, err := exec.Command(python, "../../tools/fixtures/lm_eval_task.py", "http://"+s.addr, llm.DefaultModel).CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, out)
	}
}

func TestServeRefusals(t *testing.T) {
	for _, flags := range [][]string{{"-addr", "8080"}, {"-max-body", "0"}, {"-max-queue", "-1"}, {"stray"}} {
		startServer(t, flags...).wantExit(2, flags[0])
	}
	taken := startServer(t).addr
	startServer(t, "-addr", taken, "-m", "absent.gguf").wantExit(1, taken)

	var help strings.Builder
	if run(t.Context(), []string{"serve", "-h"}, &console{out: &help}); !strings.Contains(help.String(), `(default "127.0.0.1:8080")`) {
		t.Errorf("the default address is not loopback:\n%s", &help)
	}
}
