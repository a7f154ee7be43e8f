package openai

import (
	"errors"
	"net/http"
	"strings"
	"testing"

	"github.com/weft/weft/anthropic"
	"github.com/weft/weft/llm"
	"github.com/weft/weft/llm/llmtest"
)

type byName = map[string]llm.Service

func serveAll(t *testing.T, models byName) http.Handler {
	t.Helper()
	h, err := NewMultiHandler(models, Options{})
	if err != nil {
		t.Fatal(err)
	}
	return anthropic.Join(h)
}

// anyRequest returns the least that a route takes, for a model that is given in JSON.
func anyRequest(path, model string) string {
	members := map[string]string{
		chatPath: hello, textPath: `"prompt": "a"`, "/v1/responses": `"input": "a"`, "/v1/messages": hello + `, "max_tokens": 9`,
		embeddingsPath: `"input": "a"`, rerankPath: `"query": "q", "documents": ["a"]`,
	}
	return "{" + members[path] + `, "model": ` + model + "}"
}

func TestRequestsGoToTheModelThatTheyName(t *testing.T) {
	a, b := new(scripted), new(scripted)
	first, second := &encoder{task: llm.TaskEmbed}, &encoder{task: llm.TaskEmbed}
	h := serveAll(t, byName{"a": a, "b": b, "first": first, "second": second})
	paths := []string{chatPath, textPath, "/v1/responses", "/v1/messages"}
	for _, path := range paths {
		wantJSON(t, at(t, answer(t, call(h, path, anyRequest(path, `"b"`))), "model"), `"b"`)
	}
	wantJSON(t, at(t, answer(t, call(h, embeddingsPath, anyRequest(embeddingsPath, `"second"`))), "model"), `"second"`)
	if len(a.requests) != 0 || len(b.requests) != len(paths) || first.texts != nil || second.texts == nil {
		t.Errorf("the models got %d and %d requests, and the texts %v and %v", len(a.requests), len(b.requests), first.texts, second.texts)
	}
	for _, path := range []string{chatPath, embeddingsPath} {
		wantRefusal(t, call(h, path, anyRequest(path, `"other"`)), 404, "model_not_found", "model")
		wantRefusal(t, call(h, path, anyRequest(path, "null")), 400, "missing_required_parameter", "model")
	}

	a.busy = llm.ErrBusy
	wantRefusal(t, call(h, chatPath, anyRequest(chatPath, `"a"`)), 429, "rate_limit_exceeded", "")
	answer(t, call(h, chatPath, anyRequest(chatPath, `"b"`)))
}

func TestTheOnlyAbleModelAnswersToAnyName(t *testing.T) {
	h := serveAll(t, byName{"chat": &scripted{context: 99}, "embed": &encoder{task: llm.TaskEmbed}, "rerank": &encoder{task: llm.TaskRerank}})
	for _, model := range []string{"null", `"gpt-4o"`} {
		for path, want := range map[string]string{chatPath: "chat", "/v1/messages": "chat", embeddingsPath: "embed", rerankPath: "rerank"} {
			wantEqual(t, path, at(t, answer(t, call(h, path, anyRequest(path, model))), "model"), any(want))
		}
	}
	wantJSON(t, at(t, answer(t, call(h, "/tokenize", `{"prompt": "a"}`)), "max_model_len"), "99")
	wantJSON(t, at(t, answer(t, call(h, "/tokenize", `{"prompt": "a", "model": "embed"}`)), "max_model_len"), "64")
}

func TestTheWrongKindOfModelSaysWhatToDo(t *testing.T) {
	several := serveAll(t, byName{"chat": new(scripted), "e1": &encoder{task: llm.TaskEmbed}, "e2": &encoder{task: llm.TaskEmbed}})
	_, embedder := serveEncoder(llm.TaskEmbed)
	for _, c := range []struct {
		handler           http.Handler
		path, model, want string
	}{
		{several, chatPath, `"e1"`, `"e1" cannot generate text, and is for /v1/embeddings: here, set 'model' to "chat"`},
		{several, "/v1/messages", `"e1"`, `set 'model' to "chat"`},
		{several, embeddingsPath, `"chat"`, `set 'model' to "e1" or "e2"`},
		{several, rerankPath, "null", "no model that can rerank; start it with one such as " + llm.DefaultReranker},
		{embedder, textPath, `"any"`, `"org/encoder" cannot generate text, and is for /v1/embeddings`},
		{NewServiceHandler(new(scripted), Options{}), embeddingsPath, "null", llm.DefaultEmbedder},
	} {
		w := call(c.handler, c.path, anyRequest(c.path, c.model))
		if message := at(t, decode(t, w.Body.String()), "error.message"); w.Code != 400 || !strings.Contains(message.(string), c.want) {
			t.Errorf("%s for %s: %d %q, want %q", c.path, c.model, w.Code, message, c.want)
		}
	}
}

func TestTheSiteCoversAllItsModels(t *testing.T) {
	embedder := &encoder{task: llm.TaskEmbed}
	h := serveAll(t, byName{"chat": new(scripted), `org/"e"`: embedder})
	list := answer(t, call(h, "/v1/models", ""))
	wantJSON(t, []any{at(t, list, "data.0.id"), at(t, list, "data.0.task"), at(t, list, "last_id")}, `["chat", "generate", "org/\"e\""]`)
	wantJSON(t, at(t, answer(t, call(h, "/v1/models/org/%22e%22", "")), "task"), `"embed"`)

	call(h, embeddingsPath, `{"input": "a"}`)
	answer(t, call(h, "/healthz", ""))
	embedder.health = llm.ErrUnhealthy
	if w := call(h, "/healthz", ""); w.Code != http.StatusServiceUnavailable {
		t.Errorf("with a failed model, /healthz gives %d", w.Code)
	}
	wantMetrics(t, h,
		"# TYPE weft_healthy gauge\n"+`weft_healthy{model="chat"} 1`+"\n"+`weft_healthy{model="org/\"e\""} 0`,
		`weft_http_requests_total{model="org/\"e\"",route="/v1/embeddings",code="200"} 1`,
		`weft_http_requests_total{route="/healthz",code="503"} 1`,
		`weft_request_duration_seconds_bucket{model="org/\"e\"",le="+Inf"} 1`,
		`weft_request_duration_seconds_count{model="chat"} 0`,
	)
}

func TestAListOfModelsIsChecked(t *testing.T) {
	for _, models := range []byName{nil, {"": new(scripted)}, {"a": nil}} {
		if _, err := NewMultiHandler(models, Options{}); !errors.Is(err, llm.ErrInvalid) {
			t.Errorf("%v gave %v", models, err)
		}
	}
	models := byName{"a": llmtest.Script(), "b": llmtest.Script(llmtest.Answer{Text: "from b"})}
	if _, err := anthropic.NewMultiHandler(models, anthropic.Options{ModelName: "a"}); !errors.Is(err, llm.ErrInvalid) {
		t.Errorf("a ModelName gave %v", err)
	}
	h, err := anthropic.NewMultiHandler(models, anthropic.Options{})
	if err != nil {
		t.Fatal(err)
	}
	wantJSON(t, at(t, answer(t, call(h, "/v1/messages", anyRequest("/v1/messages", `"b"`))), "content.0.text"), `"from b"`)
}
