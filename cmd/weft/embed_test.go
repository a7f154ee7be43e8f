package main

import (
	"bufio"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/weft/weft/llm"
	"github.com/weft/weft/tools/modeltest"
	"github.com/weft/weft/tools/tinymodel"
)

func folderOf(t *testing.T, files fs.FS) string {
	t.Helper()
	dir := t.TempDir()
	if err := os.CopyFS(dir, files); err != nil {
		t.Fatal(err)
	}
	return dir
}

// plainEncoder returns a folder whose files name no pooling.
func plainEncoder(t *testing.T) string {
	files := tinymodel.Embedder()
	delete(files, "modules.json")
	return folderOf(t, files)
}

func decodeLines[T any](t *testing.T, text string) (list []T) {
	t.Helper()
	for line := range strings.Lines(text) {
		list = append(list, decode[T](t, line))
	}
	return list
}

var tooLong = strings.Repeat("ab ", tinymodel.TextTokens)

func TestEmbedPrintsTheModelsVectors(t *testing.T) {
	dir, texts := folderOf(t, tinymodel.Embedder()), []string{"one", "", tooLong}
	model, err := llm.Open(t.Context(), dir, llm.Options{Backend: "cpu"})
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = model.Close() }()
	for flag, opt := range map[string]llm.EmbedOptions{
		"-prompt=query": {PromptName: "query"}, "-prefix=a": {Prefix: "a"}, "-dimensions=3": {Dimensions: 3}, "-context=9": {MaxTokens: 9},
	} {
		opt.Truncate = true
		want, err := model.Embed(t.Context(), texts, opt)
		got := decodeLines[embedded](t, output(t, "", slices.Concat([]string{"embed", "-m", dir, "-truncate", flag}, texts)...))
		if err != nil || !slices.EqualFunc(got, want.Vectors, func(e embedded, v []float32) bool { return slices.Equal(e.Embedding, v) }) {
			t.Errorf("%s: got %v, want %v, %v", flag, got, want.Vectors, err)
		}
	}
}

func TestEmbedReadsLinesAsTheyAreSaved(t *testing.T) {
	command := []string{"embed", "-m", folderOf(t, tinymodel.Embedder())}
	want := output(t, "", append(command, "one", "", "two")...)
	file := modeltest.WriteFile(t, t.TempDir(), "texts.txt", []byte("\ufeffone\r\n\r\ntwo\r\n"))
	for _, c := range [][]string{{"one\n\ntwo"}, {"one\n\ntwo\n", "-"}, {inUTF16("one\r\n\r\ntwo\r\n"), "-f", "-"}, {"", "-f", file}} {
		if got := output(t, c[0], append(command, c[1:]...)...); got != want {
			t.Errorf("%q gave\n%s, want\n%s", c, got, want)
		}
	}
	if got := output(t, "", command...); got != "" {
		t.Errorf("no lines gave %q", got)
	}
}

func TestEmbedStopsAtALongLineAndNamesIt(t *testing.T) {
	const before = 2*batchLines + 50
	status, out, log := invoke(t, strings.Repeat("a\n", before)+tooLong+"\nb\n", "embed", "-m", folderOf(t, tinymodel.Embedder()))
	lines := decodeLines[embedded](t, out)
	if status != 1 || len(lines) != before || !strings.Contains(log, fmt.Sprintf(`line %d of standard input ("ab ab`, before+1)) {
		t.Fatalf("exit status %d after %d lines: %s", status, len(lines), log)
	}
	for i, line := range lines {
		if line.Index != i {
			t.Fatalf("line %d has the index %d", i, line.Index)
		}
	}
}

func TestEmbedAnswersALineBeforeTheNextComes(t *testing.T) {
	args := []string{"embed", "-backend", "cpu", "-m", folderOf(t, tinymodel.Embedder())}
	stdin, send := io.Pipe()
	printed, stdout := io.Pipe()
	status := make(chan int, 1)
	go func() {
		status <- run(t.Context(), args, &console{in: stdin, out: stdout, err: io.Discard})
		_, _ = stdin.Close(), stdout.Close()
	}()
	answers := bufio.NewScanner(printed)
	for i := range 2 {
		fmt.Fprintln(send, "text")
		if !answers.Scan() || decode[embedded](t, answers.Text()).Index != i {
			t.Fatalf("line %d got %q", i, answers.Text())
		}
	}
	if _ = send.Close(); <-status != 0 {
		t.Error("the command failed")
	}
}

func TestRerankOrdersAllTheBatches(t *testing.T) {
	command, lines := []string{"rerank", "-m", folderOf(t, tinymodel.Reranker()), "query"}, ""
	for i := range batchLines + 50 {
		lines += fmt.Sprintln(i)
	}
	all := decodeLines[ranked](t, output(t, lines, command...))
	for i, r := range all {
		if r.Text != fmt.Sprint(r.Index) || r.Relevance <= 0 || r.Relevance >= 1 || i > 0 && r.Score > all[i-1].Score {
			t.Fatalf("%+v is in place %d", r, i)
		}
	}
	if best := decodeLines[ranked](t, output(t, lines, append(command, "-n", "3")...)); len(all) != batchLines+50 || !slices.Equal(best, all[:3]) {
		t.Errorf("the best of %d are %v, and with -n %v", len(all), all[:3], best)
	}
	output(t, "", append(command, "-truncate", tooLong)...)
}

func TestBenchTimesEncoders(t *testing.T) {
	files := tinymodel.Embedder()
	delete(files, "tokenizer.json")
	// By the documented rule, the three texts of 8-20 have 8, 10 and 12 tokens.
	for task, dir := range map[string]string{"embed": folderOf(t, files), "rerank": folderOf(t, tinymodel.Reranker())} {
		results := decode[[]benchResult](t, output(t, "", "bench", "-m", dir, "-texts", "3", "-length", "6,8-20", "-window", "1ms", "-profile", "-json"))
		for i, want := range []struct {
			name          string
			tokensPerText string
		}{{task + "6 x3", "6.00"}, {task + "8-20 x3", "10.00"}} {
			r := results[i]
			if r.Test != want.name || fmt.Sprintf("%.2f", r.TokensPerSecond/r.TextsPerSecond) != want.tokensPerText || len(r.Samples) != 3 || r.Profile == nil {
				t.Errorf("got %+v, want %+v", r, want)
			}
		}
	}
}

func TestInfoDescribesAnEncoder(t *testing.T) {
	got := strings.Join(strings.Fields(output(t, "", "info", folderOf(t, tinymodel.Embedder()))), " ")
	for _, want := range []string{"task embed", "dimensions 32", "pooling mean", `prompt "query" is "query: "`} {
		if !strings.Contains(got, want) || strings.Contains(got, "key/value") {
			t.Errorf("want %q and no cache in %q", want, got)
		}
	}
	output(t, "", "embed", "-m", plainEncoder(t), "-pooling", "cls", "a")
}

func TestFailuresWithEncoders(t *testing.T) {
	chat, embedder, reranker := tinyFolder(t), folderOf(t, tinymodel.Embedder()), folderOf(t, tinymodel.Reranker())
	for _, c := range []struct {
		status      int
		want, stdin string
		args        []string
	}{
		{1, "see weft embed", "", []string{"run", "-m", embedder}},
		{1, "see weft rerank", "ab", []string{"perplexity", "-m", reranker, "-"}},
		{1, "see weft embed", "", []string{"logits", "-m", embedder, "-tokens", "1"}},
		{1, llm.DefaultEmbedder, "", []string{"embed", "-m", chat, "a"}},
		{1, llm.DefaultReranker, "", []string{"rerank", "-m", embedder, "q", "a"}},
		{1, "-pooling", "", []string{"embed", "-m", plainEncoder(t), "a"}},
		{1, "index 1", "", []string{"rerank", "-m", reranker, "q", "a", tooLong}},
		{1, "line 2", "a\n\xff\n", []string{"rerank", "-m", reranker, "q"}},
		{1, "line 1 is longer than 1 MiB", strings.Repeat("世", 2*maxLineBytes), []string{"embed", "-m", embedder, "-truncate"}},
		{1, "absent.txt", "", []string{"embed", "-f", "absent.txt"}},
		{1, "up to 128 tokens", "", []string{"bench", "-m", embedder, "-length", "16-129"}},
		{2, "not both", "", []string{"embed", "-f", "-", "a"}},
		{2, "not both", "", []string{"embed", "-prompt", "query", "-prefix", "q", "a"}},
		{2, "unknown pooling", "", []string{"embed", "-pooling", "sum", "a"}},
		{2, "takes a query", "", []string{"rerank"}},
		{2, "use -texts", "", []string{"bench", "-m", embedder, "-p", "64"}},
		{2, "use -p", "", []string{"bench", "-m", chat, "-texts", "2"}},
		{2, "range such as", "", []string{"bench", "-length", "9-8"}},
		{2, "range such as", "", []string{"bench", "-length", "-8"}},
	} {
		if status, out, log := invoke(t, c.stdin, c.args...); status != c.status || out != "" || !strings.Contains(log, c.want) {
			t.Errorf("weft %.60q: exit status %d with %.100q and %q; want %d and %q", c.args, status, out, log, c.status, c.want)
		}
	}
}
