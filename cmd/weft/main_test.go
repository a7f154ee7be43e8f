package main

import (
	"encoding/binary"
	"encoding/json"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/weft/weft"
	"github.com/weft/weft/tools/modeltest"
	"github.com/weft/weft/tools/tinymodel"
)

const noTokenizer = "../../tools/toymodels/testdata/llama3/model.gguf"

func tinyFolder(t *testing.T, without ...string) string {
	t.Helper()
	dir := t.TempDir()
	for name, file := range tinymodel.Chat() {
		if !slices.Contains(without, name) {
			modeltest.WriteFile(t, dir, name, file.Data)
		}
	}
	return dir
}

func invoke(t *testing.T, stdin string, args ...string) (status int, stdout, stderr string) {
	t.Helper()
	t.Setenv("WEFT_BACKEND", "cpu")
	t.Setenv("HF_HUB_CACHE", t.TempDir())
	t.Setenv("HF_HUB_OFFLINE", "1")
	var out, log strings.Builder
	status = run(t.Context(), args, &console{in: strings.NewReader(stdin), out: &out, err: &log})
	return status, out.String(), log.String()
}

func output(t *testing.T, stdin string, args ...string) string {
	t.Helper()
	status, stdout, stderr := invoke(t, stdin, args...)
	if status != 0 {
		t.Fatalf("weft %q exited %d: %s", args, status, stderr)
	}
	return stdout
}

func decode[T any](t *testing.T, text string) (v T) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &v); err != nil {
		t.Fatalf("%v in %q", err, text)
	}
	return v
}

func inUTF16(text string) string {
	data, _ := binary.Append(nil, binary.LittleEndian, utf16.Encode([]rune("\ufeff"+text)))
	return string(data)
}

func TestRunPrintsTheAnswerAlone(t *testing.T) {
	m := tinyFolder(t)
	status, want, log := invoke(t, "", "run", "-m", m, "-n", "12", "-system", "S", "two\nlines")
	if status != 0 || len(want) != 13 || !strings.Contains(log, "answer: 12 tokens") {
		t.Fatalf("got %d, %q and %q", status, want, log)
	}
	const rendered = "<|im_start|>system\nS<|im_end|>\n<|im_start|>user\ntwo\nlines<|im_end|>\n<|im_start|>assistant\n"
	file := modeltest.WriteFile(t, t.TempDir(), "prompt.txt", []byte("\ufefftwo\r\nlines"))
	for _, c := range [][]string{
		{"", "two\nlines", "-system", "S"},
		{"", "-system", "S", "-f", file},
		{inUTF16("two\r\nlines"), "-system", "S", "-"},
		{"", "-raw", rendered},
		{rendered, "-raw"},
	} {
		if got := output(t, c[0], slices.Concat([]string{"run", "-m", m, "-n", "12"}, c[1:])...); got != want {
			t.Errorf("%q gave %q, want %q", c, got, want)
		}
	}
	if got := output(t, "", "run", "-m", m, "-n", "12", "-raw", "-stop", want[4:7], rendered); got != want[:strings.Index(want, want[4:7])]+"\n" {
		t.Errorf("with -stop %q got %q of %q", want[4:7], got, want)
	}
	sampled := []string{"run", "-m", m, "-n", "30", "-temp", "2", "-seed", "7", "-5 is a number", "--", "-n"}
	if a, b := output(t, "", sampled...), output(t, "", sampled...); a != b {
		t.Errorf("one seed gave %q and %q", a, b)
	}
}

func TestRunWithNoTemplateSaysSo(t *testing.T) {
	m := tinyFolder(t, "tokenizer_config.json")
	_, got, log := invoke(t, "", "run", "-m", m, "-n", "9", "a")
	if want := output(t, "", "run", "-m", m, "-n", "9", "-raw", "a"); got != want || !strings.Contains(log, "no chat template") {
		t.Errorf("got %q and %q, want %q", got, log, want)
	}
}

func TestChatKeepsTheConversation(t *testing.T) {
	m := tinyFolder(t)
	const typed = "one\r\n\r\ntwo\r\n/clear\r\none\r\n/exit\r\nnever"
	answers := strings.Split(output(t, typed, "run", "-m", m, "-n", "10"), "\n")
	second := output(t, "", "run", "-m", m, "-n", "10", "-raw", "<|im_start|>user\none<|im_end|>\n<|im_start|>assistant\n"+answers[0]+
		"<|im_end|>\n<|im_start|>user\ntwo<|im_end|>\n<|im_start|>assistant\n")
	if len(answers) != 4 || answers[1]+"\n" != second || answers[2] != answers[0] {
		t.Errorf("got %q; the second answer should be %q, and the third the first", answers, second)
	}
	if got := output(t, inUTF16("one"), "run", "-m", m, "-n", "10"); got != answers[0]+"\n" {
		t.Errorf("in UTF-16 got %q, want %q", got, answers[0])
	}
}

func TestUTF16WithNoMarkIsRefused(t *testing.T) {
	m := tinyFolder(t)
	unmarked := inUTF16("one\r\n")[2:]
	for _, args := range [][]string{{"run"}, {"run", "-"}, {"run", "-template", "-", "a"}, {"tokenize"}} {
		status, out, log := invoke(t, unmarked, append(args, "-m", m)...)
		if status != 1 || out != "" || !strings.Contains(log, "standard input") || !strings.Contains(log, "save it as UTF-8") {
			t.Errorf("%q gave %d, %q and %q", args, status, out, log)
		}
	}
}

func TestTokenize(t *testing.T) {
	m := tinyFolder(t, "config.json", "model.safetensors")
	for text, want := range map[string]string{"": "[]\n", "a\r\n<|im_end|>": "[97,13,10,257]\n", inUTF16("é"): "[195,169]\n"} {
		if got := output(t, text, "tokenize", "-m", m); got != want {
			t.Errorf("%q gave %q, want %q", text, got, want)
		}
	}
	if got := decode[[]int](t, output(t, "<|im_end|>", "tokenize", "-m", m, "-no-special")); len(got) != 10 {
		t.Errorf("with -no-special got %v", got)
	}
}

func TestTokenizeVocabularyOnlyGGUF(t *testing.T) {
	root := os.Getenv("WEFT_TESTDATA")
	if root == "" {
		t.Skip("WEFT_TESTDATA is not set")
	}
	m := filepath.Join(root, "vocab", "ggml-vocab-llama-spm.gguf")
	got := output(t, "Hello world", "tokenize", "-m", m) + output(t, "Hello world", "tokenize", "-m", m, "-no-bos")
	if got != "[1,15043,3186]\n[15043,3186]\n" {
		t.Errorf("got %q", got)
	}
}

func TestLogits(t *testing.T) {
	last := output(t, "", "logits", "-m", noTokenizer, "-tokens", "1,2,3")
	lines := slices.Collect(strings.Lines(output(t, "[1, 2, 3]\r\n", "logits", "-m", noTokenizer, "-tokens", "-", "-from", "1")))
	if len(lines) != 2 || lines[1] != last || lines[0] != output(t, "", "logits", "-m", noTokenizer, "-tokens", "1,2") {
		t.Errorf("-from 1 gave %q, and the last position is %q", lines, last)
	}
	row := decode[[]float32](t, last)
	if raw := output(t, "", "logits", "-m", noTokenizer, "-tokens", "1,2,3", "-binary"); len(row) != 51 || raw != string(modeltest.Float32s(row...)) {
		t.Errorf("the JSON %v is not the binary %q", row, raw)
	}
}

func TestPerplexityIsThatOfTheLogits(t *testing.T) {
	m := tinyFolder(t)
	const text = "abcdefg, and more"
	var loss float64
	for _, piece := range [][2]string{{"97,98,99", "bcd"}, {"100,101,102", "efg"}} { // two windows of four tokens
		lines := slices.Collect(strings.Lines(output(t, "", "logits", "-m", m, "-tokens", piece[0], "-from", "0")))
		for i, next := range piece[1] {
			row, sum := decode[[]float64](t, lines[i]), 0.0
			for _, v := range row {
				sum += math.Exp(v)
			}
			loss += math.Log(sum) - row[next]
		}
	}
	args := []string{"perplexity", "-m", m, "-n", "7", "-window", "4", "-"}
	plain, err := strconv.ParseFloat(strings.TrimSpace(output(t, text, args...)), 64)
	object := decode[map[string]float64](t, output(t, text, append(args, "-json")...))
	if want := math.Exp(loss / 6); err != nil || math.Abs(plain/want-1) > 1e-5 || math.Abs(object["perplexity"]/want-1) > 1e-5 || object["tokens"] != 7 {
		t.Errorf("got %v and %v, want %v", plain, object, want)
	}
}

func TestBench(t *testing.T) {
	results := decode[[]benchResult](t, output(t, "", "bench", "-m", noTokenizer, "-json", "-r", "2", "-profile",
		"-p", "20,0", "-n", "4", "-depth", "0,70", "-batch", "1,3", "-callers", "5", "-prefix", "130"))
	var names []string
	for _, r := range results {
		names = append(names, r.Test)
		if len(r.Samples) != 2 || math.Abs(r.TokensPerSecond/(r.Samples[0]+r.Samples[1])-0.5) > 1e-9 || !(r.GBPerSecond > 0) {
			t.Errorf("got %+v", r)
		}
		if (r.Profile == nil) == (r.Milliseconds == nil) {
			t.Errorf("%s should have a profile or latencies: %+v", r.Test, r)
		}
	}
	want := []string{"pp20", "tg4", "tg4 x3", "pp20 @ d70", "tg4 @ d70", "tg4 x3 @ d70", "serve4 x5", "prefix130"}
	if !slices.Equal(names, want) {
		t.Fatalf("got the tests %q, want %q", names, want)
	}
	// At depth 70 the first page is reused, and the six tokens after it are computed again.
	for i, rows := range []int{20, 1, 3, 26, 1, 3} {
		p := results[i].Profile
		if p.Rows != rows || !slices.ContainsFunc(p.Kernels, func(k kernelTime) bool { return k.Name == "Attention" && k.Count == 2 }) {
			t.Errorf("%s has the profile %+v, want %d rows", names[i], p, rows)
		}
	}
	table := output(t, "", "bench", "-m", noTokenizer, "-p", "0", "-n", "3", "-temp", "1", "-top-p", "0.9")
	if strings.Count(table, "tokens/s") != 2 || !strings.Contains(table, "tg3 sampled") {
		t.Errorf("got %q", table)
	}
}

func TestBenchSettings(t *testing.T) {
	results := decode[[]benchResult](t, output(t, "", "bench", "-m", tinyFolder(t), "-json", "-r", "1", "-p", "0", "-n", "30",
		"-batch", "2", "-settings", "penalties,logprobs,schema"))
	var names []string
	for _, r := range results {
		if names = append(names, strings.TrimPrefix(r.Test, "tg30 x2")); !(r.TokensPerSecond > 0) {
			t.Errorf("got %+v", r)
		}
	}
	if want := []string{"", " penalties", " one penalties", " logprobs", " one logprobs", " schema", " one schema"}; !slices.Equal(names, want) {
		t.Errorf("got the tests %q, want %q", names, want)
	}
}

func TestDescriptions(t *testing.T) {
	for _, c := range []struct{ args, want []string }{
		{[]string{"info", "-m", noTokenizer}, []string{"architecture llama", "(BF16)", "tokenizer no", "with 512 tokens"}},
		{[]string{"info", tinyFolder(t)}, []string{"format safetensors", "chat template yes", "0.1 kB a token"}},
		{[]string{"doctor"}, []string{"cpu", "cuda", "auto uses", "weft pull"}},
		{[]string{"help"}, []string{"perplexity", "serve"}},
		{[]string{"help", "bench"}, []string{"Usage: weft bench", "-depth"}},
	} {
		got := strings.Join(strings.Fields(output(t, "", c.args...)), " ")
		for _, want := range c.want {
			if !strings.Contains(got, want) {
				t.Errorf("weft %q gave %q, which lacks %q", c.args, got, want)
			}
		}
	}
}

func TestWhatIsLeftOutIsSaid(t *testing.T) {
	const model, parts = "../../tools/toymodels/testdata/qwen3.5", "vision tower, draft head"
	if got := strings.Join(strings.Fields(output(t, "", "info", model)), " "); !strings.Contains(got, "left out "+parts) {
		t.Errorf("weft info gave %q", got)
	}
	if status, _, log := invoke(t, "", "logits", "-m", model, "-tokens", "1,2"); status != 0 || !strings.Contains(log, "left out: "+parts) {
		t.Errorf("weft logits exited %d, and said %q", status, log)
	}
}

func TestFailuresAreOneLine(t *testing.T) {
	t.Setenv("WEFT_GROUP_KEY", "")
	m, dir := tinyFolder(t), t.TempDir()
	damaged := modeltest.WriteFile(t, dir, "x.gguf", []byte("GGUF\x03\x00\x00\x00\x01"))
	mamba := filepath.Dir(modeltest.WriteFile(t, t.TempDir(), "config.json", []byte(`{"model_type": "mamba"}`)))
	type failure struct {
		status int
		want   string
		args   []string
	}
	cases := []failure{
		{2, "name a command", nil},
		{2, `"fly"`, []string{"fly"}},
		{2, "-nope", []string{"run", "-nope"}},
		{2, `"tpu"`, []string{"run", "-m", m, "-backend", "tpu", "a"}},
		{2, "-temp", []string{"run", "-m", m, "-temp", "-1", "a"}},
		{2, "-top-p", []string{"run", "-m", m, "-top-p", "2", "a"}},
		{2, `"x"`, []string{"logits", "-m", m, "-tokens", "1,x"}},
		{2, "-tokens", []string{"logits", "-m", m}},
		{2, "one text file", []string{"perplexity", "-m", m}},
		{2, "-r", []string{"bench", "-m", m, "-r", "0"}},
		{2, "PROMPT/ANSWER", []string{"bench", "-m", m, "-loop", "128x0"}},
		{2, "-window", []string{"bench", "-m", m, "-window", "0"}},
		{2, "-memory-share is 90", []string{"run", "-m", m, "-memory-share", "90", "a"}},
		{2, "only one", []string{"run", "-m", m, "-memory-share", "0.9", "-cache-mb", "9", "a"}},
		{2, "such as 0,1", []string{"run", "-m", m, "-gpus", "0-3", "a"}},
		{2, "not both", []string{"run", "-m", m, "-gpus", "0,1", "-gpu", "1", "a"}},
		{2, "needs -leader", []string{"run", "-m", m, "-ranks", "2", "a"}},
		{2, "needs -ranks", []string{"serve", "-m", m, "-addr", "127.0.0.1:0", "-leader", "127.0.0.1:7070"}},
		{2, "-rank from 1", []string{"worker", "-m", m, "-ranks", "2", "-leader", "127.0.0.1:7070"}},
		{2, "there are 2", []string{"serve", "-m", "a=" + m, "-m", "b=" + m, "-addr", "127.0.0.1:0", "-gpus", "0,1"}},
		{1, "WEFT_GROUP_KEY", []string{"worker", "-m", m, "-ranks", "2", "-rank", "1", "-leader", "127.0.0.1:7070"}},
		{1, "3 ranks", []string{"run", "-m", m, "-gpus", "0,1,2", "a"}},
		{2, "hub name", []string{"pull", "x.gguf"}},
		{1, "none.gguf: file does not exist", []string{"run", "-m", filepath.Join(dir, "none.gguf"), "a"}},
		{1, "cut off", []string{"run", "-m", damaged, "a"}},
		{1, `"mamba" is not supported`, []string{"info", mamba}},
		{1, "offline", []string{"pull"}},
		{1, "out of memory", []string{"run", "-m", m, "-cache-mb", "1000000000", "a"}},
		{1, "no tokenizer", []string{"run", "-m", noTokenizer, "a"}},
		{1, "context length exceeded", []string{"run", "-m", m, strings.Repeat("a", 600)}},
		{1, "ids are 0 to 259", []string{"logits", "-m", m, "-tokens", "260"}},
		{1, "at least 2", []string{"perplexity", "-m", m, "-"}},
		{1, "set -context", []string{"bench", "-m", m, "-context", "100"}},
	}
	if gpu, err := weft.Open(weft.Options{Backend: "cuda"}); err != nil {
		cases = append(cases, failure{1, oneLine(err), []string{"run", "-m", m, "-backend", "cuda", "a"}})
	} else if err := gpu.Close(); err != nil {
		t.Error(err)
	}
	for _, c := range cases {
		status, stdout, stderr := invoke(t, "", c.args...)
		if status != c.status || stdout != "" || strings.Count(stderr, "\n") != 1 || !strings.HasPrefix(stderr, "weft: ") || !strings.Contains(stderr, c.want) {
			t.Errorf("weft %q: got %d, %q and %q; want %d and one line with %q", c.args, status, stdout, stderr, c.status, c.want)
		}
	}
}
