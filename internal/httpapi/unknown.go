package httpapi

import (
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// IgnoredHeader names the unknown parameters. Clients add new ones all the time, so they are ignored, but one may be misspelt.
const IgnoredHeader = "X-Weft-Ignored-Parameters"

const (
	maxNameLength  = 64
	maxNamed       = 16 // proxies allow a few kilobytes of headers
	maxLoggedNames = 1024
)

// unknownNames are those of one request, in a form that is safe in a header and a log.
type unknownNames []string

var listIndex = regexp.MustCompile(`\[\d+\]`)

func (names *unknownNames) add(path, name string) {
	if len(*names) == maxNamed {
		return
	}
	escaped := url.QueryEscape(name[:min(len(name), maxNameLength)])
	full := fmt.Sprintf("%s%.*s", listIndex.ReplaceAllString(path, "[]"), maxNameLength, escaped)
	if !slices.Contains(*names, full) {
		*names = append(*names, full)
	}
}

// loggedNames are the unknown parameters that the log has been told of.
type loggedNames struct {
	mu    sync.Mutex
	names map[string]bool
}

// isNew reports, once for each name, that it should be logged.
func (l *loggedNames) isNew(name string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.names[name] || len(l.names) == maxLoggedNames {
		return false
	}
	l.names[name] = true
	return true
}

func (x *Exchange) reportUnknown(names unknownNames) {
	if len(names) > 0 {
		x.Header().Set(IgnoredHeader, strings.Join(names, ", "))
	}
	for _, name := range names {
		if x.logged.isNew(name) {
			x.Options.Logger.WarnContext(x.Context, "an unknown parameter is ignored", "name", name, "id", x.ID)
		}
	}
}
