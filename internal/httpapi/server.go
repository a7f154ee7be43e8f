// Package httpapi is what the wire formats in packages openai and anthropic share: routes, the choice of model, the key,
// limits on bodies, memory and time, parsing, streams, errors and metrics. A format is a table of routes, and the shape of its errors.
//
// A route parses its request, runs it, and sends the answer. If it returns an error, the client is told in the best way
// left. It sends nothing before the model's first piece, so that a refusal gets its own status.
//
//	func echo(x *httpapi.Exchange) error {
//		var prompt llm.Prompt
//		if err := x.Accept(func(f httpapi.Fields) { prompt.Text = f.Text("prompt") }); err != nil {
//			return err
//		}
//		for piece, err := range x.Run(llm.Request{Prompts: []llm.Prompt{prompt}}) {
//			if err == nil {
//				err = x.SendEvent("text", httpapi.Object{"text": piece.Text})
//			}
//			if err != nil {
//				return err
//			}
//		}
//		return nil
//	}
package httpapi

import (
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/weft/weft/llm"
)

// A Route serves a path. One that ends in a slash also takes all the paths below it.
type Route struct {
	Method string   // empty for any
	Task   llm.Task // what it needs of a model; empty if any will do
	Serve  func(*Exchange) error
}

// A Format is one family's API.
type Format struct {
	Routes map[string]Route // by path
	// ErrorBody is an error in the format's shape, and ErrorEvent the name of the event that carries one in a stream, if any.
	ErrorBody  func(*Error) Object
	ErrorEvent string
	// Header, if set, is one that only this format's clients send. They get its errors on the paths that are no format's own.
	Header string
	// IDHeader, if set, is where its clients look for a request's id, beside X-Request-Id.
	IDHeader string
}

// A Server serves a site in one format or several.
type Server struct {
	*Site
	formats []*Format
}

// A Host is a handler that another format can join: one that embeds a [Joinable].
type Host interface{ joined() *Server }

// Joinable makes the handler that embeds it a [Host].
type Joinable struct{ server *Server }

func (j Joinable) joined() *Server { return j.server }

// Joinable returns what a handler around s embeds.
func (s *Server) Joinable() Joinable { return Joinable{server: s} }

// Join returns a server of the host's site, in the host's formats and one more. The host goes on as it was.
func Join(host Host, format *Format) *Server {
	s := host.joined()
	return &Server{Site: s.Site, formats: append(slices.Clone(s.formats), format)}
}

// otherPaths stands for every unknown path. A label for each would let clients grow the metrics.
const otherPaths = "other"

// ServeHTTP implements [http.Handler].
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	ctx, leave := s.traffic.enter(r.Context())
	defer leave()
	label, route, format := s.find(r)
	x := s.newExchange(ctx, w, r, format)
	defer x.finish()
	if err := x.dispatch(label, route); err != nil {
		x.fail(err)
	}
	s.requests.add(x.Served, label, x.status)
	s.Options.Logger.DebugContext(r.Context(), "request", "id", x.ID, "route", label, "status", x.status, "took", time.Since(x.Started))
}

// find returns a request's route, with its name in logs and metrics, and the format of its errors.
func (s *Server) find(r *http.Request) (label string, route Route, format *Format) {
	clients := s.formats[0]
	for _, format := range s.formats {
		if label, route, ok := match(format.Routes, r.URL.Path); ok {
			return label, route, format
		}
		if r.Header.Get(format.Header) != "" {
			clients = format
		}
	}
	if label, route, ok := match(siteRoutes, r.URL.Path); ok {
		return label, route, clients
	}
	return otherPaths, Route{Serve: s.notFound}, clients
}

func match(routes map[string]Route, path string) (label string, route Route, ok bool) {
	if route, ok := routes[path]; ok {
		return strings.TrimSuffix(path, "/"), route, true
	}
	for pattern, route := range routes {
		if parent, takesAll := strings.CutSuffix(pattern, "/"); takesAll && strings.HasPrefix(path, pattern) {
			return parent, route, true
		}
	}
	return "", Route{}, false
}

func (s *Server) notFound(x *Exchange) error {
	var paths []string
	for _, format := range s.formats {
		paths = append(paths, slices.Sorted(maps.Keys(format.Routes))...)
	}
	paths = append(paths, slices.Sorted(maps.Keys(siteRoutes))...)
	paths = slices.DeleteFunc(paths, func(path string) bool { return strings.HasSuffix(path, "/") })
	return Refusal(http.StatusNotFound, "unknown_url", "", "%.100s is not served: there are %s", x.Request.URL.Path, strings.Join(paths, ", "))
}

func (x *Exchange) dispatch(label string, route Route) error {
	isPublic := label == healthPath || label == metricsPath && x.Options.PublicMetrics
	if !isPublic && !x.authorized(x.Request) {
		x.Header().Set("WWW-Authenticate", "Bearer")
		return Refusal(http.StatusUnauthorized, "invalid_api_key", "",
			"the API key is missing or wrong: send it as 'Authorization: Bearer KEY' or 'X-Api-Key: KEY'")
	}
	if !route.takes(x.Request.Method) {
		x.Header().Set("Allow", route.Method)
		return Refusal(http.StatusMethodNotAllowed, "method_not_allowed", "", "%s takes %s", label, route.Method)
	}
	x.wanted = route.Task
	return route.Serve(x)
}

func (r Route) takes(method string) bool {
	return r.Method == "" || method == r.Method || method == http.MethodHead && r.Method == http.MethodGet
}
