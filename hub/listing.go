package hub

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"

	"github.com/weft/weft/internal/printable"
	"github.com/weft/weft/internal/sniff"
)

const maxListing = 16 << 20

// A listing is the files of a revision. It is empty if the server lists none, as many mirrors do not.
type listing struct {
	commit string
	files  []string
}

// list returns the revision's files. The error is one that may pass. Any lasting refusal gives an empty listing: if it
// is about the model, the request for a file comes next and reports it.
func (r *remote) list(ctx context.Context) (listing, error) {
	if r.listing != nil {
		return *r.listing, nil
	}
	found, err := r.requestListing(ctx)
	if isTransient(err) {
		return listing{}, err
	}
	r.listing = &found
	return found, nil
}

// listIfCheap is list with one attempt in all, for a caller that can do without.
func (r *remote) listIfCheap(ctx context.Context) (found listing) {
	if r.listing != nil || !r.triedListing {
		found, _ = r.list(ctx)
	}
	r.triedListing = true
	return found
}

func (r *remote) requestListing(ctx context.Context) (found listing, err error) {
	address := r.Endpoint + "/api/models/" + r.name.repo + "/revision/" + url.PathEscape(r.name.revision)
	resp, err := r.send(ctx, request{method: http.MethodGet, url: address})
	if err != nil {
		return found, err
	}
	defer func() { _ = resp.Body.Close() }()
	if resp.StatusCode != http.StatusOK {
		return found, r.statusError(resp)
	}
	body, err := io.ReadAll(io.LimitReader(resp.Body, maxListing))
	if err != nil {
		return found, transient{error: fmt.Errorf("the answer was cut off: %w", err)}
	}
	var model struct {
		Commit   string `json:"sha"`
		Siblings []struct {
			Name string `json:"rfilename"`
		} `json:"siblings"`
	}
	if err := json.Unmarshal(body, &model); err != nil {
		return found, err
	}
	found.commit = model.Commit
	for _, file := range model.Siblings {
		// A name from here becomes a path, and paths are printed.
		if sniff.IsLocalName(file.Name) && printable.Text(file.Name) == file.Name {
			found.files = append(found.files, file.Name)
		}
	}
	return found, nil
}
