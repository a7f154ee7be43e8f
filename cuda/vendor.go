//go:build weft_vendor

package cuda

// No build sets this tag, but `go mod vendor` follows imports under every tag. So a vendor folder gets the builder too.
import _ "github.com/weft/weft/tools/cudabuild"
