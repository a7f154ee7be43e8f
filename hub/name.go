package hub

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"regexp"
	"strings"

	"github.com/weft/weft/internal/sniff"
)

const defaultRevision = "main"

// A name says which model is meant. The tag, a quantisation or a file, picks a GGUF model.
type name struct{ repo, revision, tag string }

var (
	// The oldest repositories, such as gpt2, have no owner in the names that Python caches them under.
	repoPattern   = regexp.MustCompile(`^(\w[\w.-]{0,95}/)?\w[\w.-]{0,95}$`)
	commitPattern = regexp.MustCompile(`^[0-9a-f]{40}$`)

	errNameForm = errors.New("want org/repo, org/repo@revision, org/repo:Q4_K_M or the address of its page on huggingface.co")
)

// IsName reports whether s reads as a model's name or address on the Hub. What
// ends like a model file, as "models/x.gguf" does, is taken for a path.
func IsName(s string) bool {
	n, err := parseName(s)
	ext := strings.ToLower(path.Ext(s))
	return err == nil && (s != n.repo || ext != ".gguf" && ext != ".safetensors" && ext != ".bin" && ext != ".json")
}

// parseName reads the name of a model to download.
func parseName(s string) (name, error) {
	n, err := parseCachedName(s)
	if err != nil {
		return name{}, err
	}
	if !strings.Contains(n.repo, "/") {
		return name{}, notAName(s, errNameForm)
	}
	n.revision = cmp.Or(n.revision, defaultRevision)
	return n, nil
}

// parseCachedName also takes a repository with no owner, and leaves a revision that is not given empty.
func parseCachedName(s string) (name, error) {
	short, err := shortName(s)
	if err != nil {
		return name{}, notAName(s, err)
	}
	rest, tag, hasTag := strings.Cut(short, ":")
	repo, revision, hasRevision := strings.Cut(rest, "@")
	// The cache writes a slash as "--", so a name with one could pass for another.
	if !repoPattern.MatchString(repo) || strings.Contains(repo, "--") || strings.Contains(repo, "..") ||
		hasRevision && !sniff.IsLocalName(revision) || hasTag && !sniff.IsLocalName(tag) {
		return name{}, notAName(s, errNameForm)
	}
	if tag == "latest" { // ollama's word for the default
		tag = ""
	}
	return name{repo, revision, tag}, nil
}

func notAName(s string, why error) error {
	return fmt.Errorf("%.300q is not a model's name: %w", s, why)
}

func (n name) String() string {
	s := n.repo
	if n.revision != "" {
		s += "@" + n.revision
	}
	if n.tag != "" {
		s += ":" + n.tag
	}
	return s
}
