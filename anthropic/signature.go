package anthropic

import (
	"encoding/base64"
	"strings"
)

// Clients send a thinking block back only if it has a signature. Ours proves nothing and is never checked. It is this
// prefix and, if the client asked not to see the thought, the thought in base64.
const signaturePrefix = "weft."

func sign(packed []byte) string { return signaturePrefix + base64.StdEncoding.EncodeToString(packed) }

// thoughtOf returns the thought of a block that has come back, which may be another server's.
func thoughtOf(text, signature string) string {
	packed, ours := strings.CutPrefix(signature, signaturePrefix)
	if thought, err := base64.StdEncoding.DecodeString(packed); text == "" && ours && err == nil {
		return strings.ToValidUTF8(string(thought), "\uFFFD")
	}
	return text
}
