package witness

import (
	"embed"

	"github.com/weft/weft/internal/sourcehash"
)

// The package carries its own files, so that a runner on a node with no checkout can say which cases and floors it has.
// The pattern leaves out an editor's lock files, which cannot be embedded.
//
//go:embed [a-z]*
var sources embed.FS

// Hash identifies the witnesses: their cases, floors and fixtures.
func Hash() string {
	hash, _ := sourcehash.OfWitnesses(sources) // reading an embedded tree cannot fail
	return hash
}
