// Package openai serves a model over the OpenAI API, as an [http.Handler].
//
//	POST /v1/chat/completions   streamed or not, with usage and log-probabilities
//	POST /v1/completions        the same, without the chat template
//	GET  /v1/models             the one model
//	GET  /healthz               200, or 503 once the model has failed or is draining
//	GET  /metrics               in Prometheus' text format
//
// Errors have OpenAI's shape and status codes. A request for a feature that is
// lacking, such as tools, images or response_format, is refused by name. A parameter
// that is unknown is ignored, and named in the header X-Weft-Ignored-Parameters.
package openai

import (
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"iter"
	"log/slog"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/weft/weft/llm"
	"github.com/weft/weft/tokenizer"
)

// Options configures a [Handler]. The zero value is ready to use.
type Options struct {
	// APIKey, if set, must come as "Authorization: Bearer KEY" on every route but /healthz.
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
}

// model is what a Handler needs of an llm.Model.
type model interface {
	Admits(answers int) error
	Run(context.Context, llm.Request) iter.Seq2[llm.Piece, error]
	Tokenizer() *tokenizer.Tokenizer
	Info() llm.Info
	Stats() llm.Stats
	Health() error
}

// A Handler serves one model to any number of clients at once. The model's
// [llm.Options] set how many run together and how many may wait.
type Handler struct {
	model    model
	options  Options
	name     string
	started  time.Time
	metrics  *metrics
	memory   memory
	logged   *loggedNames
	traffic  *traffic
	draining atomic.Bool
}

// NewHandler returns a handler for m, which the caller still owns and closes.
func NewHandler(m *llm.Model, options Options) *Handler { return newHandler(m, options) }

func newHandler(m model, options Options) *Handler {
	options.MaxBodyBytes = cmp.Or(options.MaxBodyBytes, 8<<20)
	options.WriteTimeout = cmp.Or(options.WriteTimeout, 30*time.Second)
	options.Logger = cmp.Or(options.Logger, slog.New(slog.DiscardHandler))
	return &Handler{
		model: m, options: options, name: cmp.Or(options.ModelName, m.Info().Name), started: time.Now(),
		metrics: newMetrics(), memory: newMemory(), logged: &loggedNames{names: map[string]bool{}},
		traffic: newTraffic(),
	}
}

// Drain makes /healthz answer 503 from now on, so that a load balancer stops
// sending requests. Those that still come are served. Call it some time before
// [http.Server.Shutdown].
func (h *Handler) Drain() { h.draining.Store(true) }

// Abort ends every upload and answer, now and later, with the error shutting_down, and returns how many requests were in
// flight. Call it when [http.Server.Shutdown] has run out of time, and give the clients a moment to read the error. An
// unstreamed answer that is already being written cannot carry one, and goes on until its connection is closed.
func (h *Handler) Abort() int {
	defer h.traffic.abort()
	return int(h.traffic.inFlight.Load())
}

type route struct {
	method string
	serve  func(*Handler, *exchange) error
}

const (
	healthPath = "/healthz"
	modelsPath = "/v1/models"
)

var routes = map[string]route{
	"/v1/chat/completions": {http.MethodPost, (*Handler).chat},
	"/v1/completions":      {http.MethodPost, (*Handler).completions},
	modelsPath:             {http.MethodGet, (*Handler).models},
	healthPath:             {http.MethodGet, (*Handler).health},
	"/metrics":             {http.MethodGet, (*Handler).writeMetrics},
}

// ServeHTTP implements [http.Handler].
func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	ctx, leave := h.traffic.enter(r.Context())
	defer leave()
	x := h.newExchange(ctx, w, r)
	defer x.finish()
	path := r.URL.Path
	if strings.HasPrefix(path, modelsPath+"/") {
		path = modelsPath
	} else if _, ok := routes[path]; !ok {
		path = "other" // a label for each unknown path would let clients grow the metrics
	}
	if err := h.dispatch(x, path); err != nil {
		x.fail(err)
	}
	h.metrics.countRequest(path, x.status)
	h.options.Logger.DebugContext(r.Context(), "request", "id", x.id, "route", path, "status", x.status, "took", time.Since(x.started))
}

func (h *Handler) dispatch(x *exchange, path string) error {
	if path != healthPath && !h.authorized(x.request) {
		x.Header().Set("WWW-Authenticate", "Bearer")
		return refusal(http.StatusUnauthorized, "invalid_api_key", "", "the API key is missing or wrong: send it as 'Authorization: Bearer KEY'")
	}
	route, ok := routes[path]
	if !ok {
		return refusal(http.StatusNotFound, "unknown_url", "",
			"%.100s is not served: there are /v1/chat/completions, /v1/completions, /v1/models, /healthz and /metrics", x.request.URL.Path)
	}
	if method := x.request.Method; method != route.method && (method != http.MethodHead || route.method != http.MethodGet) {
		x.Header().Set("Allow", route.method)
		return refusal(http.StatusMethodNotAllowed, "method_not_allowed", "", "%s takes %s", path, route.method)
	}
	return route.serve(h, x)
}

// authorized compares digests, so that timing tells nothing of the key, not even its length.
func (h *Handler) authorized(r *http.Request) bool {
	if h.options.APIKey == "" {
		return true
	}
	scheme, key, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	got, want := sha256.Sum256([]byte(strings.TrimSpace(key))), sha256.Sum256([]byte(h.options.APIKey))
	return strings.EqualFold(scheme, "Bearer") && subtle.ConstantTimeCompare(got[:], want[:]) == 1
}

func (h *Handler) checkModel(name string) error {
	if name == "" || name == h.name || h.options.ModelName == "" {
		return nil
	}
	return h.noSuchModel(name)
}

func (h *Handler) noSuchModel(name string) error {
	return refusal(http.StatusNotFound, "model_not_found", "model", "the model %.100q does not exist: this server has %q", name, h.name)
}

func (h *Handler) models(x *exchange) error {
	card := object{"id": h.name, "object": "model", "created": h.started.Unix(), "owned_by": "weft", "max_model_len": h.model.Info().Context}
	switch name := strings.TrimPrefix(x.request.URL.Path[len(modelsPath):], "/"); name {
	case "":
		return x.sendJSON(http.StatusOK, object{"object": "list", "data": []any{card}})
	case h.name:
		return x.sendJSON(http.StatusOK, card)
	default:
		return h.noSuchModel(name)
	}
}

// health leaves out a fault's cause, since it needs no key.
func (h *Handler) health(x *exchange) error {
	switch {
	case h.model.Health() != nil:
		return x.sendJSON(http.StatusServiceUnavailable, object{"status": "unhealthy"})
	case h.draining.Load():
		return x.sendJSON(http.StatusServiceUnavailable, object{"status": "draining"})
	}
	return x.sendJSON(http.StatusOK, object{"status": "ok"})
}
