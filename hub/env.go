package hub

import (
	"cmp"
	"errors"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/weft/weft/internal/jsonfile"
)

// withDefaults returns a copy of c with every setting filled in.
func (c *Client) withDefaults() (Client, error) {
	s := *c
	s.Endpoint = strings.TrimRight(cmp.Or(s.Endpoint, os.Getenv("HF_ENDPOINT"), "https://huggingface.co"), "/")
	if u, err := url.Parse(s.Endpoint); err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return s, errors.New("the hub's endpoint (HF_ENDPOINT) must be an http:// or https:// URL")
	}
	s.CacheDir = cmp.Or(s.CacheDir, envPath("HF_HUB_CACHE"), envPath("HUGGINGFACE_HUB_CACHE"), under(home(), "hub"))
	if s.CacheDir == "" {
		return s, errors.New("there is no home folder to keep models in: set HF_HOME")
	}
	s.Token = strings.TrimSpace(cmp.Or(s.Token, os.Getenv("HF_TOKEN"), os.Getenv("HUGGING_FACE_HUB_TOKEN")))
	if s.Token == "" {
		s.Token = savedToken()
	}
	offline := cmp.Or(os.Getenv("HF_HUB_OFFLINE"), os.Getenv("TRANSFORMERS_OFFLINE"))
	s.Offline = s.Offline || slices.Contains([]string{"1", "on", "yes", "true"}, strings.ToLower(offline))
	s.Refresh = s.Refresh && !s.Offline
	s.HTTPClient = cmp.Or(s.HTTPClient, http.DefaultClient)
	s.backOff = cmp.Or(s.backOff, 250*time.Millisecond)
	s.stall = cmp.Or(s.stall, downloadTimeout())
	if s.Progress == nil {
		s.Progress = func(Progress) {}
	}
	return s, nil
}

func downloadTimeout() time.Duration {
	if d, err := time.ParseDuration(os.Getenv("HF_HUB_DOWNLOAD_TIMEOUT") + "s"); err == nil && d > 0 {
		return d
	}
	return 30 * time.Second
}

func home() string {
	return cmp.Or(envPath("HF_HOME"), under(cmp.Or(envPath("XDG_CACHE_HOME"), under(userHome(), ".cache")), "huggingface"))
}

func userHome() string {
	dir, _ := os.UserHomeDir() // empty if unknown, which callers handle
	return dir
}

// under joins a name to a folder, or returns "" if the folder is "" (unknown).
func under(dir, name string) string {
	if dir == "" {
		return ""
	}
	return filepath.Join(dir, name)
}

// envPath reads a path from the environment. It expands a leading ~, since no
// shell has done so for a value from a .env file or a Dockerfile.
func envPath(key string) string {
	value := os.Getenv(key)
	if rest, ok := strings.CutPrefix(value, "~"); ok && (rest == "" || os.IsPathSeparator(rest[0])) {
		return under(userHome(), rest)
	}
	return value
}

// savedToken returns "" if there is none; a model that needs one then says how to give it.
func savedToken() string {
	data, err := os.ReadFile(cmp.Or(envPath("HF_TOKEN_PATH"), under(home(), "token")))
	if err != nil {
		return ""
	}
	token, _ := jsonfile.Text(data)
	return strings.TrimSpace(token)
}
