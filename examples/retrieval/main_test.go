package main

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/weft/weft/llm"
	"github.com/weft/weft/tools/modeltest"
)

func TestPassagesKeepTheirHeading(t *testing.T) {
	long := strings.Repeat("a", passageBytes*2/3) + "\n"
	got := texts(cut("page.md", "first\n# One\n"+long+long+"## Two\nlast"))
	if want := []string{"first\n", "# One\n" + long, "# One\n" + long, "## Two\nlast"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

// This embeds all the docs with the real models, which is too slow for make test.
func TestAnswersFromTheDocs(t *testing.T) {
	modeltest.Getenv(t, "WEFT_TEST_RETRIEVAL")
	s := &service{embedder: open(llm.DefaultEmbedder), reranker: open(llm.DefaultReranker), chat: open(llm.DefaultModel)}
	t.Cleanup(func() { _, _, _ = s.embedder.Close(), s.reranker.Close(), s.chat.Close() })
	if err := s.index(t.Context(), os.DirFS("../../docs")); err != nil {
		t.Fatal(err)
	}
	ask := func(question string) *httptest.ResponseRecorder {
		w := httptest.NewRecorder()
		s.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/ask?q="+url.QueryEscape(question), nil))
		return w
	}
	for question, page := range map[string]string{
		"How do I run the CUDA kernels without a GPU?": "emulator.md",
		"What is the default address of weft serve?":   "serving.md",
	} {
		var reply struct {
			Answer  string
			Sources []passage
		}
		w := ask(question)
		if err := json.Unmarshal(w.Body.Bytes(), &reply); err != nil {
			t.Fatalf("%s: %d %s", question, w.Code, w.Body)
		}
		found := slices.ContainsFunc(reply.Sources, func(p passage) bool { return p.Page == page })
		if reply.Answer == "" || len(reply.Sources) != cited || !found {
			t.Errorf("%s: want an answer that cites %s, got %s", question, page, w.Body)
		}
		t.Logf("%s\n%s", question, reply.Answer)
	}
	if w := ask(""); w.Code != http.StatusBadRequest {
		t.Errorf("no question got %d", w.Code)
	}
}
