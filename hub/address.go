package hub

import (
	"errors"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/weft/weft/internal/sniff"
)

var (
	webPrefix = regexp.MustCompile(`(?i)^(https?://)?(www\.)?(huggingface\.co|hf\.co)/`)
	uriPrefix = regexp.MustCompile(`^hf://(models/)?`)

	// The parts of an address that follow its prefix. A revision is one segment, or a pull request's three.
	revisionPart = `(refs/pr/\d+|[^/]+)`
	webPage      = regexp.MustCompile(`^([^/]+/[^/]+)/(tree|blob|resolve|raw|commit)/` + revisionPart + `(?:/(.+))?$`)
	uriFile      = regexp.MustCompile(`^([^/]+/[^/@:]+)(?:@` + revisionPart + `)?(?:/(.+))?$`)

	notModels = []string{"datasets", "spaces", "collections"}
)

// shortName rewrites an address on the Hub as org/repo@revision:tag. Any other text comes back as it is.
func shortName(s string) (string, error) {
	web, uri := webPrefix.FindString(s), uriPrefix.FindString(s)
	if web == "" && uri == "" {
		return s, nil
	}
	address, err := url.Parse("/" + s[len(web)+len(uri):])
	if err != nil || address.Host != "" {
		return "", errNameForm
	}
	// The path is split before it is unescaped, since a revision may hold an escaped slash.
	rest := strings.Trim(address.EscapedPath(), "/")
	if section, _, _ := strings.Cut(rest, "/"); slices.Contains(notModels, section) {
		return "", errors.New("it is the address of one of the Hub's " + section)
	}
	// A file's preview is a panel over the repository's page.
	shown := address.Query().Get("show_file_info")

	if m := webPage.FindStringSubmatch(rest); m != nil {
		repo, view, revision, file := m[1], m[2], unescape(m[3]), unescape(m[4])
		switch {
		case shown != "":
			file = shown
		case view == "tree" && file != "": // a large quantisation has a folder to itself
			return name{repo, revision, path.Base(file)}.String(), nil
		}
		return nameOfFile(repo, revision, file)
	}
	if m := uriFile.FindStringSubmatch(rest); m != nil && (uri != "" || sniff.IsGGUFName(m[3])) && !strings.Contains(rest, ":") {
		return nameOfFile(m[1], unescape(m[2]), unescape(m[3]))
	}
	return nameOfFile(strings.TrimSuffix(unescape(rest), ".git"), "", shown)
}

func unescape(part string) string {
	text, _ := url.PathUnescape(part) // url.Parse has checked it
	return text
}

// nameOfFile names the model that a file, which may be "", belongs to.
func nameOfFile(repo, revision, file string) (string, error) {
	switch {
	case sniff.IsGGUFName(file):
		return name{repo, revision, file}.String(), nil
	case strings.Contains(file, "/"):
		return "", errors.New("only a GGUF file can be opened from a folder inside a repository")
	}
	return name{repo, revision, ""}.String(), nil
}

// onHub rewrites an address on the client's endpoint, which may be a mirror, as the same one on the Hub.
func (c *Client) onHub(s string) string {
	if rest, ok := strings.CutPrefix(s, c.Endpoint+"/"); ok {
		return "hf.co/" + rest
	}
	return s
}
