package checkpoint

import (
	"fmt"
	"regexp"
	"slices"
)

// sidePart is something that is published along with a text model, and that the text model runs without.
type sidePart struct {
	name    string
	pattern *regexp.Regexp // matches the names of its tensors
}

// A tower includes the projector that joins it to the text model.
var (
	audioPart  = sidePart{"audio tower", regexp.MustCompile(`audio|^(mm\.)?a\.`)}
	visionPart = sidePart{"vision tower", regexp.MustCompile(`vision|visual|multi_modal_projector|^(v|mm)\.`)}
	draftPart  = sidePart{"draft head", regexp.MustCompile(`(^|\.)(mtp|mtp_layers|nextn|eh_proj|medusa_head)\.`)}
)

// extraLayer matches the tensors of a layer that is numbered as the text model's are.
var extraLayer = regexp.MustCompile(`^(blk|model\.layers)\.\d+\.`)

// PartsLeftOut sums up LeftOut for a person: it names the parts that it knows, and counts the other tensors.
func (u *Usage) PartsLeftOut() (parts []string) {
	// A draft head may be stored as further layers, of which only a few tensors have names of their own.
	draftIsLayers := slices.ContainsFunc(u.LeftOut, func(name string) bool {
		return extraLayer.MatchString(name) && draftPart.pattern.MatchString(name)
	})
	others := slices.Clone(u.LeftOut)
	for _, part := range []sidePart{audioPart, visionPart, draftPart} {
		before := len(others)
		others = slices.DeleteFunc(others, func(name string) bool {
			return part.pattern.MatchString(name) || part == draftPart && draftIsLayers && extraLayer.MatchString(name)
		})
		if len(others) < before {
			parts = append(parts, part.name)
		}
	}
	switch {
	case len(others) == 1:
		parts = append(parts, fmt.Sprintf("tensor %.100q", others[0]))
	case len(others) > 1:
		parts = append(parts, fmt.Sprintf("%d tensors such as %.100q", len(others), others[0]))
	}
	return parts
}
