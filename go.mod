module github.com/weft/weft

go 1.26.0

require (
	github.com/dlclark/regexp2/v2 v2.15.0
	golang.org/x/sys v0.51.0
	golang.org/x/term v0.49.0
	golang.org/x/text v0.45.0
)
