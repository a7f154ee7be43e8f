package httpapi

import (
	"cmp"
	"crypto/sha256"
	"crypto/subtle"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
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
	PublicMetrics     bool
}

// A Site is the models that are served, with all that their requests share, whatever their format.
type Site struct {
	Models  []*Served
	Options Options // with the defaults filled in
	Memory  Memory

	created  time.Time
	requests *requestCounts
	logged   *loggedNames
	traffic  *traffic
	draining atomic.Bool
}

// NewServer returns the server of a new site with one model.
func NewServer(model llm.Service, options Options, format *Format) *Server {
	return newServer([]*Served{newServed(cmp.Or(options.ModelName, model.Info().Name), model)}, options, format)
}

// NewMultiServer returns the server of a new site with those models, by name.
func NewMultiServer(models map[string]llm.Service, options Options, format *Format) (*Server, error) {
	if options.ModelName != "" {
		return nil, fmt.Errorf("%w: Options.ModelName is for a handler of one model; here the map's keys are the names", llm.ErrInvalid)
	}
	list, err := namedModels(models)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", llm.ErrInvalid, err)
	}
	return newServer(list, options, format), nil
}

func newServer(models []*Served, options Options, format *Format) *Server {
	options.MaxBodyBytes = cmp.Or(options.MaxBodyBytes, 8<<20)
	options.WriteTimeout = cmp.Or(options.WriteTimeout, 30*time.Second)
	options.Logger = cmp.Or(options.Logger, slog.New(slog.DiscardHandler))
	site := &Site{
		Models: models, Options: options, Memory: newMemory(),
		created: time.Now(), requests: newRequestCounts(), logged: &loggedNames{names: map[string]bool{}}, traffic: newTraffic(),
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
	healthPath  = "/healthz"
	modelsPath  = "/v1/models"
	metricsPath = "/metrics"
)

// siteRoutes are served beside those of any format.
var siteRoutes = map[string]Route{
	modelsPath:       {Method: http.MethodGet, Serve: describeModels},
	modelsPath + "/": {Method: http.MethodGet, Serve: describeModels},
	healthPath:       {Method: http.MethodGet, Serve: health},
	metricsPath:      {Method: http.MethodGet, Serve: writeMetrics},
}

// health leaves out a fault's cause, since it needs no key.
func health(x *Exchange) error {
	switch {
	case slices.ContainsFunc(x.Models, func(m *Served) bool { return m.Model.Health() != nil }):
		return x.SendJSON(http.StatusServiceUnavailable, Object{"status": "unhealthy"})
	case x.draining.Load():
		return x.SendJSON(http.StatusServiceUnavailable, Object{"status": "draining"})
	}
	return x.SendJSON(http.StatusOK, Object{"status": "ok"})
}
