package sniff

import (
	"path"
	"regexp"
	"slices"
	"strings"
)

// Side files lie beside a model and are none: vision projectors, the statistics that guided
// a quantisation, and draft heads. llama.cpp passes over a name that has "mmproj" or one of
// these words anywhere, in lower case.
const sideWords = `imatrix|mtp-|eagle3-|dflash-|dspark-`

var (
	projector      = regexp.MustCompile(`(?i)mmproj`)
	startsSideWord = regexp.MustCompile(`(?i)^(` + sideWords + `)`)
	hasSideWord    = regexp.MustCompile(sideWords)

	quantisation = regexp.MustCompile(`(?i)(?:^|[-._])((?:UD-)?(?:[IT]?Q\d\w*|B?F(?:16|32)|(?:MX|NV)?FP\d+\w*))[-.]`)
)

// A rank says how likely a GGUF file is to be a model, going by its name. The likeliest comes first.
type rank int

const (
	plainModel    rank = iota
	doubtfulModel      // some publishers name every model like x-Q4_K_M-imatrix.gguf
	likelySideFile
	sideFile
	projectorFile
	laterPart // of a split file
)

func rankOf(file string) rank {
	_, part, _ := SplitName(file)
	switch base := path.Base(file); {
	case part > 1:
		return laterPart
	case projector.MatchString(base):
		return projectorFile
	case startsSideWord.MatchString(base):
		return sideFile
	case !hasSideWord.MatchString(base):
		return plainModel
	case Quantisation(file) != "":
		return doubtfulModel
	}
	return likelySideFile
}

// IsGGUFName reports whether a file's name ends in .gguf, in either case.
func IsGGUFName(file string) bool { return strings.EqualFold(path.Ext(file), ".gguf") }

// Quantisation returns the like of Q4_K_M, UD-IQ1_S or BF16 from a GGUF file's name, or "".
func Quantisation(file string) string {
	if m := quantisation.FindStringSubmatch(path.Base(file)); m != nil {
		return m[1]
	}
	return ""
}

// LikeliestGGUFs returns, in order, the GGUF files whose names are most like a model's. A split file counts by its
// first part, and not at all beside a whole copy. areModels is false if there are only side files and later parts.
func LikeliestGGUFs(files []string) (likeliest []string, areModels bool) {
	best := laterPart
	for _, file := range slices.Sorted(slices.Values(files)) {
		stem, part, _ := SplitName(file)
		switch {
		case !IsGGUFName(file), strings.HasPrefix(path.Base(file), "._"): // macOS keeps a file's attributes in those
		case part == 1 && slices.Contains(files, stem+".gguf"):
		case rankOf(file) < best:
			likeliest, best = []string{file}, rankOf(file)
		case rankOf(file) == best:
			likeliest = append(likeliest, file)
		}
	}
	return likeliest, best <= doubtfulModel
}
