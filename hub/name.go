package hub

import (
	"fmt"
	"path"
	"regexp"
	"strings"

	"github.com/weft/weft/internal/sniff"
)

type name struct{ repo, revision, tag string }

var (
	repoPattern   = regexp.MustCompile(`^\w[\w.-]{0,95}/\w[\w.-]{0,95}$`)
	commitPattern = regexp.MustCompile(`^[0-9a-f]{40}$`)
)

// IsName reports whether s reads as a model's name on the Hub. What ends like a
// model file, as "models/x.gguf" does, is taken for a path.
func IsName(s string) bool {
	n, err := parseName(s)
	ext := strings.ToLower(path.Ext(s))
	return err == nil && (s != n.repo || ext != ".gguf" && ext != ".safetensors" && ext != ".bin" && ext != ".json")
}

func parseName(s string) (name, error) {
	rest, tag, hasTag := strings.Cut(s, ":")
	repo, revision, hasRevision := strings.Cut(rest, "@")
	if !hasRevision {
		revision = "main"
	}
	// The cache writes a slash as "--", so a name with one could pass for another.
	if !repoPattern.MatchString(repo) || strings.Contains(repo, "--") || strings.Contains(repo, "..") ||
		!sniff.IsLocalName(revision) || hasTag && !sniff.IsLocalName(tag) {
		return name{}, fmt.Errorf("%q is not a model's name: want org/repo, org/repo@revision or org/repo:Q4_K_M", s)
	}
	return name{repo, revision, tag}, nil
}
