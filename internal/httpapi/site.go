package httpapi

import (
	"cmp"
	"crypto/sha256"
	"crypto/subtle"
	"log/slog"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/weft/weft/llm"
)

// Options has the fields of openai.Options and anthropic.Options, which document them and convert to it.
type Options struct {
	APIKey            string
	ModelName         string
	MaxBodyBytes      int64
	WriteTimeout      time.Duration
	Logger            *slog.Logger
	Strict            bool
	SuggestedSampling bool
}

// A Site is one model as it is served, with all that its requests share, whatever their format.
type Site struct {
	Model   llm.Service
	Options Options // with the defaults filled in
	Name    string  // under which the model is served
	Memory  Memory
	// OwnsPrompts says that nothing reads a request's messages once they are encoded, so that they can be wiped to free
	// their memory. A model does not, but a wrapper or a fake may keep them.
	OwnsPrompts bool

	created  time.Time
	metrics  *metrics
	logged   *loggedNames
	traffic  *traffic
	draining atomic.Bool
}

// NewServer returns the server of a new site.
func NewServer(model llm.Service, options Options, format *Format) *Server {
	options.MaxBodyBytes = cmp.Or(options.MaxBodyBytes, 8<<20)
	options.WriteTimeout = cmp.Or(options.WriteTimeout, 30*time.Second)
	options.Logger = cmp.Or(options.Logger, slog.New(slog.DiscardHandler))
	_, unwrapped := model.(*llm.Model)
	site := &Site{
		Model: model, Options: options, Name: cmp.Or(options.ModelName, model.Info().Name), Memory: newMemory(), OwnsPrompts: unwrapped,
		created: time.Now(), metrics: newMetrics(), logged: &loggedNames{names: map[string]bool{}}, traffic: newTraffic(),
	}
	return &Server{Site: site, formats: []*Format{format}}
}

// Drain makes /healthz fail from now on.
func (s *Site) Drain() { s.draining.Store(true) }

// Abort ends every upload and answer, now and later, and returns how many requests were in flight.
func (s *Site) Abort() int {
	defer s.traffic.abort()
	return int(s.traffic.inFlight.Load())
}

// CheckModel refuses a request for a model that is not served.
func (s *Site) CheckModel(name string) error {
	if name == "" || name == s.Name || s.Options.ModelName == "" {
		return nil
	}
	return s.noSuchModel(name)
}

func (s *Site) noSuchModel(name string) error {
	return Refusal(http.StatusNotFound, "model_not_found", "model", "the model %.100q does not exist: this server has %q", name, s.Name)
}

// authorized takes the key as either family's clients send it.
func (s *Site) authorized(r *http.Request) bool {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	return s.Options.APIKey == "" || strings.EqualFold(scheme, "Bearer") && s.isKey(token) || s.isKey(r.Header.Get("X-Api-Key"))
}

// isKey compares digests, so that timing tells nothing of the key, not even its length.
func (s *Site) isKey(key string) bool {
	got, want := sha256.Sum256([]byte(strings.TrimSpace(key))), sha256.Sum256([]byte(s.Options.APIKey))
	return subtle.ConstantTimeCompare(got[:], want[:]) == 1
}

const (
	healthPath = "/healthz"
	modelsPath = "/v1/models"
)

// siteRoutes are served beside those of any format.
var siteRoutes = map[string]Route{
	modelsPath:       {Method: http.MethodGet, Serve: models},
	modelsPath + "/": {Method: http.MethodGet, Serve: models},
	healthPath:       {Method: http.MethodGet, Serve: health},
	"/metrics":       {Method: http.MethodGet, Serve: writeMetrics},
}

// models answers with the members of OpenAI's API and then those of Anthropic's. Each one's clients ignore the other's.
func models(x *Exchange) error {
	context := x.Model.Info().Context
	card := Object{
		"id": x.Name, "object": "model", "created": x.created.Unix(), "owned_by": "weft", "max_model_len": context,
		"type": "model", "display_name": x.Name, "created_at": x.created.UTC().Format(time.RFC3339), "max_input_tokens": context,
	}
	switch name := strings.TrimPrefix(x.Request.URL.Path[len(modelsPath):], "/"); name {
	case "":
		return x.SendJSON(http.StatusOK, Object{
			"object": "list", "data": []any{card},
			"has_more": false, "first_id": x.Name, "last_id": x.Name,
		})
	case x.Name:
		return x.SendJSON(http.StatusOK, card)
	default:
		return x.noSuchModel(name)
	}
}

// health leaves out a fault's cause, since it needs no key.
func health(x *Exchange) error {
	switch {
	case x.Model.Health() != nil:
		return x.SendJSON(http.StatusServiceUnavailable, Object{"status": "unhealthy"})
	case x.draining.Load():
		return x.SendJSON(http.StatusServiceUnavailable, Object{"status": "draining"})
	}
	return x.SendJSON(http.StatusOK, Object{"status": "ok"})
}
