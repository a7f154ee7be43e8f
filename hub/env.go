package hub

import (
	"cmp"
	"errors"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/weft/weft/internal/envflag"
	"github.com/weft/weft/internal/jsonfile"
)

const defaultStall = 30 * time.Second

var variablePattern = regexp.MustCompile(`\$\w+|\$\{\w+\}`)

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
	s.noLogin = envflag.On("HF_HUB_DISABLE_IMPLICIT_TOKEN")
	if s.Token = strings.TrimSpace(s.Token); s.Token == "" && !s.noLogin {
		s.Token = cmp.Or(strings.TrimSpace(cmp.Or(os.Getenv("HF_TOKEN"), os.Getenv("HUGGING_FACE_HUB_TOKEN"))), savedToken())
	}
	s.noSymlinks = envflag.On("HF_HUB_DISABLE_SYMLINKS")
	s.Offline = s.Offline || envflag.On("HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE")
	s.Refresh = s.Refresh && !s.Offline
	s.HTTPClient = cmp.Or(s.HTTPClient, http.DefaultClient)
	s.backOff = cmp.Or(s.backOff, 250*time.Millisecond)
	s.headStall = cmp.Or(s.stall, envSeconds("HF_HUB_ETAG_TIMEOUT"), envSeconds("HF_HUB_DOWNLOAD_TIMEOUT"), defaultStall)
	s.stall = cmp.Or(s.stall, envSeconds("HF_HUB_DOWNLOAD_TIMEOUT"), defaultStall)
	if s.Progress == nil {
		s.Progress = func(Progress) {}
	}
	return s, nil
}

// envSeconds returns 0 unless the variable is a positive number.
func envSeconds(key string) time.Duration {
	d, _ := time.ParseDuration(os.Getenv(key) + "s")
	return max(d, 0)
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

// envPath reads a path from the environment. It expands a leading ~ and the variables
// that are set, since no shell has done so for a value from a .env file or a Dockerfile.
func envPath(key string) string {
	value := variablePattern.ReplaceAllStringFunc(os.Getenv(key), func(variable string) string {
		if value, ok := os.LookupEnv(strings.Trim(variable, "${}")); ok {
			return value
		}
		return variable
	})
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
