package hub

import (
	"crypto/sha1"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"hash"
	"slices"
)

// A checksum checks contents against an ETag. The Hub's is the SHA-256 of a
// large file, and Git's object name for a small one; some mirrors give the plain
// SHA-1. Any other ETag is no hash, and only the size can be checked.
type checksum struct {
	want       string
	candidates []hash.Hash
}

func newChecksum(info fileInfo) *checksum {
	c := &checksum{want: info.etag}
	digest, err := hex.DecodeString(info.etag)
	switch {
	case err != nil:
	case len(digest) == sha256.Size:
		c.want, c.candidates = hex.EncodeToString(digest), []hash.Hash{sha256.New()}
	case len(digest) == sha1.Size:
		git := sha1.New()
		git.Write(fmt.Appendf(nil, "blob %d\x00", info.size))
		c.want, c.candidates = hex.EncodeToString(digest), []hash.Hash{git, sha1.New()}
	}
	return c
}

func (f *fileInfo) hasHash() bool { return len(newChecksum(*f).candidates) > 0 }

// blobName is the ETag, if that is a hash. Any other tells only one file's versions
// apart: a web server's, made of a time and a size, may be the same for two files.
func (f *fileInfo) blobName() string {
	if f.hasHash() {
		return f.etag
	}
	return fmt.Sprintf("unhashed-%x", sha256.Sum256([]byte(f.commit+"\n"+f.name+"\n"+f.etag)))
}

func (c *checksum) Write(p []byte) (int, error) {
	for _, h := range c.candidates {
		h.Write(p)
	}
	return len(p), nil
}

func (c *checksum) matches() bool {
	return len(c.candidates) == 0 ||
		slices.ContainsFunc(c.candidates, func(h hash.Hash) bool { return hex.EncodeToString(h.Sum(nil)) == c.want })
}
