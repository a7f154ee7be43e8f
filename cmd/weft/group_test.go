package main

import (
	"context"
	"io"
	"net"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/weft/weft/tools/tinymodel"
)

func TestGPUsDivideTheModel(t *testing.T) {
	args := []string{"run", "-m", tinyFolder(t), "-temp", "0", "-n", "9", "Hi"}
	status, stdout, stderr := invoke(t, "", append(args, "-gpus", "0, 1")...)
	if want := output(t, "", args...); status != 0 || stdout != want || !strings.Contains(stderr, "on 2 ranks of cpu") {
		t.Errorf("got %d, %q and %q; want %q", status, stdout, stderr, want)
	}
}

func TestServeWithAWorker(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	_ = listener.Close()
	t.Setenv("WEFT_GROUP_KEY", "k")
	group := []string{"-ranks", "2", "-leader", listener.Addr().String()}
	ctx, stopWorker := context.WithCancel(t.Context())
	defer stopWorker()
	args := append([]string{"worker", "-m", tinyFolder(t), "-backend", "ref", "-rank", "1"}, group...)
	go run(ctx, args, &console{out: io.Discard, err: io.Discard})

	s := startServer(t, append(group, "-m", "embed="+folderOf(t, tinymodel.Embedder()))...)
	s.want(s.send("/v1/completions", shortRequest, ""), 200, `"completion_tokens":3`)
	s.want(s.send("/healthz", "", ""), 200, "")
	stream := s.send("/v1/completions", endlessRequest, "")
	stopWorker()
	s.want(stream, 200, "rank 1 (127.0.0.1) has gone")
	s.want(s.send("/v1/completions", shortRequest, ""), 503, "rank 1 (127.0.0.1) has gone")
	s.want(s.send("/healthz", "", ""), 503, "")
	s.want(s.send("/v1/embeddings", `{"model": "embed", "input": "ab"}`, ""), 200, `"embedding"`) // it is not divided
	s.signal()
	s.wantExit(0, "the group has failed")
}

func TestTheManifestsGiveFlagsThatThereAre(t *testing.T) {
	container := regexp.MustCompile(`command: .*/weft,? (serve|worker).*\n *args:\n((?: *- -.*\n)+)`)
	found := 0
	for _, name := range []string{"replicas.yaml", "group.yaml"} {
		text, err := os.ReadFile("../../deploy/" + name)
		if err != nil {
			t.Fatal(err)
		}
		for _, match := range container.FindAllStringSubmatch(string(text), -1) {
			found++
			flags := strings.Fields(strings.ReplaceAll(match[2], "- -", "-"))
			output(t, "", slices.Concat([]string{match[1]}, flags, []string{"-h"})...) // they are read in turn, and -h ends it
		}
	}
	if found != 3 {
		t.Errorf("the manifests have %d containers of weft; want 3", found)
	}
}
