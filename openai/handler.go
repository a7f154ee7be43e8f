// Package openai serves models over the OpenAI API, as an [http.Handler].
//
//	POST /v1/chat/completions   streamed or not, with tools, schemas, reasoning and log-probabilities
//	POST /v1/responses          the same in the Responses API, which stores nothing; /input_tokens below it counts a prompt
//	POST /v1/completions        text that follows a prompt, without the chat template
//	POST /v1/embeddings         the vectors of texts, from an embedding model
//	POST /v1/rerank             documents in order of relevance, as Cohere and vLLM give them; also /v2/rerank and /rerank
//	POST /tokenize              the tokens of a text or a conversation; /detokenize is the way back
//	GET  /v1/models             the models
//	GET  /healthz               200, or 503 once a model has failed or the handler is draining
//	GET  /metrics               in Prometheus' text format
//
// Errors have OpenAI's shape and status codes. A request for a feature that is
// lacking, such as images, audio or built-in tools, is refused by name. A parameter
// that is unknown is ignored, and named in the header X-Weft-Ignored-Parameters.
package openai

import (
	"log/slog"
	"net/http"
	"time"

	"github.com/weft/weft/internal/httpapi"
	"github.com/weft/weft/llm"
)

// Options configures a [Handler]. The zero value is ready to use.
type Options struct {
	// APIKey, if set, must come as "Authorization: Bearer KEY" or "X-Api-Key: KEY" on every route but /healthz.
	APIKey string
	// ModelName, if set, is the name under which the model is listed, and a request
	// for another gets 404. Otherwise the model has its own name and answers to any.
	ModelName string
	// MaxBodyBytes is the largest request body. 0 means 8 MiB.
	MaxBodyBytes int64
	// WriteTimeout is how long a client may read nothing of its answer before its
	// request is cancelled. 0 means 30 seconds. It takes the place of
	// [http.Server.WriteTimeout], which would cut long answers short. In the same way,
	// [http.Server.ReadTimeout], or else a minute, is how long it may send nothing of its body.
	WriteTimeout time.Duration
	// Logger is told of server errors and, at debug level, of each request.
	// Nil logs nothing. Prompts, answers and keys are never logged.
	Logger *slog.Logger
	// Strict refuses a parameter that is unknown, instead of ignoring it.
	Strict bool
	// SuggestedSampling takes the sampling settings that a request leaves out from the model's own files: see [llm.Info].
	SuggestedSampling bool
	// PublicMetrics serves /metrics without the key, for a scraper that cannot send one.
	PublicMetrics bool
}

// Short names for what nearly every function here takes or returns.
type (
	fields = httpapi.Fields
	object = httpapi.Object
)

var format = &httpapi.Format{
	Routes: map[string]httpapi.Route{
		"/v1/chat/completions":       {Method: http.MethodPost, Task: llm.TaskGenerate, Serve: chat},
		"/v1/completions":            {Method: http.MethodPost, Task: llm.TaskGenerate, Serve: completions},
		"/v1/responses":              {Method: http.MethodPost, Task: llm.TaskGenerate, Serve: responses},
		"/v1/responses/input_tokens": {Method: http.MethodPost, Task: llm.TaskGenerate, Serve: responsesInputTokens},
		"/v1/responses/":             {Serve: storedResponse},
		"/v1/embeddings":             {Method: http.MethodPost, Task: llm.TaskEmbed, Serve: embeddings},
		"/v1/rerank":                 {Method: http.MethodPost, Task: llm.TaskRerank, Serve: rerank},
		"/v2/rerank":                 {Method: http.MethodPost, Task: llm.TaskRerank, Serve: rerank},
		"/rerank":                    {Method: http.MethodPost, Task: llm.TaskRerank, Serve: rerank},
		"/tokenize":                  {Method: http.MethodPost, Serve: tokenize},
		"/detokenize":                {Method: http.MethodPost, Serve: detokenize},
	},
	ErrorBody: errorBody,
}

// A Handler serves its models to any number of clients at once. Each model's
// [llm.Options] set how many run together and how many may wait.
type Handler struct {
	host
	server *httpapi.Server
}

// host lets a handler of package anthropic join this one, and adds no exported name.
type host = httpapi.Joinable

// NewHandler returns a handler for m, which the caller still owns and closes.
func NewHandler(m *llm.Model, options Options) *Handler { return NewServiceHandler(m, options) }

// NewServiceHandler is [NewHandler] for a wrapper around a model, or for a fake such as that of package llmtest. If the
// task in its Info is to embed or to rerank, it must be an [llm.Embedder] or an [llm.Reranker] too.
func NewServiceHandler(s llm.Service, options Options) *Handler {
	return newHandler(httpapi.NewServer(s, httpapi.Options(options), format))
}

// NewMultiHandler is [NewServiceHandler] for several models, by the names that requests give in "model". Where only one of
// them can serve a route, it also answers there to a name that is unknown, or to none. Options.ModelName must be empty.
func NewMultiHandler(models map[string]llm.Service, options Options) (*Handler, error) {
	server, err := httpapi.NewMultiServer(models, httpapi.Options(options), format)
	if err != nil {
		return nil, err
	}
	return newHandler(server), nil
}

func newHandler(server *httpapi.Server) *Handler {
	return &Handler{host: server.Joinable(), server: server}
}

// ServeHTTP implements [http.Handler].
func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) { h.server.ServeHTTP(w, r) }

// Drain makes /healthz answer 503 from now on, so that a load balancer stops
// sending requests. Those that still come are served. Call it some time before
// [http.Server.Shutdown].
func (h *Handler) Drain() { h.server.Drain() }

// Abort ends every upload and answer, now and later, with the error shutting_down, and returns how many requests were in
// flight. Call it when [http.Server.Shutdown] has run out of time, and give the clients a moment to read the error. An
// unstreamed answer that is already being written cannot carry one, and goes on until its connection is closed.
func (h *Handler) Abort() int { return h.server.Abort() }
