package tokenizer

import (
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"
)

// The patterns that nearly all models split words with. Each has a matcher
// below: a backtracking engine is several times slower, and not linear.
const (
	contractions = `'s|'t|'re|'ve|'m|'ll|'d`
	blankTail    = `\s*[\r\n]+|\s+(?!\S)|\s+`
	wordLead     = `[^\r\n\p{L}\p{N}]?`
	upperClass   = `[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]`
	lowerClass   = `[\p{Ll}\p{Lm}\p{Lo}\p{M}]`
	lowerWord    = wordLead + upperClass + `*` + lowerClass + `+`
	upperWord    = wordLead + upperClass + `+` + lowerClass + `*`

	gpt2Pattern   = contractions + `| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+`
	llama3Pattern = `(?i:` + contractions + `)|` + wordLead + `\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|` + blankTail
	qwen2Pattern  = `(?i:` + contractions + `)|` + wordLead + `\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|` + blankTail
	qwen35Pattern = `(?i:` + contractions + `)|` + wordLead + `[\p{L}\p{M}]+|\p{N}| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*|` + blankTail
	tekkenPattern = lowerWord + `|` + upperWord + `|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|` + blankTail
	gpt4oPattern  = lowerWord + `(?i:` + contractions + `)?|` + upperWord + `(?i:` + contractions + `)?|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|` + blankTail

	// deepSeek3Pattern has line ends as characters, not escapes, as its file does.
	deepSeek3Pattern = "[!\"#$%&'()*+,\\-./:;<=>?@\\[\\\\\\]^_`{|}~][A-Za-z]+|[^\r\n\\p{L}\\p{P}\\p{S}]?[\\p{L}\\p{M}]+| ?[\\p{P}\\p{S}]+[\r\n]*|\\s*[\r\n]+|\\s+(?!\\S)|\\s+"
	lineEndBlanks    = `\s+$`
)

// handWritten returns the matcher for expr, or nil.
func handWritten(expr string) matcher {
	switch expr {
	case gpt2Pattern:
		return matchGPT2
	case llama3Pattern:
		return func(s string) int { return matchLlama3(s, 3, letter, other) }
	case qwen2Pattern:
		return func(s string) int { return matchLlama3(s, 1, letter, other) }
	case qwen35Pattern:
		return func(s string) int { return matchLlama3(s, 1, letter|mark, unmarked) }
	case tekkenPattern:
		return func(s string) int { return matchCased(s, 1, false) }
	case gpt4oPattern:
		return func(s string) int { return matchCased(s, 3, true) }
	case deepSeek3Pattern:
		return matchDeepSeek3
	case lineEndBlanks:
		return matchLineEndBlanks
	}
	return parseRun(expr)
}

func matchGPT2(s string) int {
	if n := contraction(s, false); n > 0 {
		return n
	}
	lead := leadingBlank(s)
	first, _ := classAt(s, lead)
	if major := first & (letter | number | other); major != 0 {
		return run(s, lead, major)
	}
	return blanks(s, false)
}

// matchLlama3 is also the pattern of Qwen, whose words take in marks from Qwen3.5 on.
func matchLlama3(s string, digits int, word, signs class) int {
	if n := contraction(s, true); n > 0 {
		return n
	}
	first, size := classAt(s, 0)
	if first&number != 0 {
		return runUpTo(s, number, digits)
	}
	if first&newline == 0 {
		if end := run(s, size, word); end > size || first&word != 0 {
			return end
		}
	}
	return signsOrBlanks(s, signs, "\r\n")
}

// matchCased is the pattern of Tekken and GPT-4o, which also splits CamelCase.
func matchCased(s string, digits int, withContraction bool) int {
	first, size := classAt(s, 0)
	if first&number != 0 {
		return runUpTo(s, number, digits)
	}
	from := 0
	if first&(letter|newline) == 0 {
		from = size
	}
	end, hasLower := casedWord(s, from)
	if !hasLower && first&mark != 0 {
		end, from = size, 0 // a mark can lead a word, but is also one itself
	}
	if end == from {
		return signsOrBlanks(s, other, "\r\n/")
	}
	if withContraction {
		end += contraction(s[end:], true)
	}
	return end
}

// casedWord matches upper*lower+, or failing that upper*. Letters without case
// are in both classes, so the first form may have to give some capitals back.
func casedWord(s string, at int) (end int, hasLower bool) {
	afterCaseless := 0
	for {
		c, size := classAt(s, at)
		if c&upper == 0 {
			break
		}
		if at += size; c&lower != 0 {
			afterCaseless = at
		}
	}
	if end := run(s, at, lower); end > at {
		return end, true
	}
	if afterCaseless > 0 {
		return afterCaseless, true
	}
	return at, false
}

func matchDeepSeek3(s string) int {
	first, size := classAt(s, 0)
	if size == 1 && s[0] < utf8.RuneSelf && first&(punctuation|sign) != 0 {
		if end := run(s, 1, asciiLetter); end > 1 {
			return end
		}
	}
	if first&(newline|punctuation|sign) == 0 {
		if end := run(s, size, letter|mark); end > size || first&(letter|mark) != 0 {
			return end
		}
	}
	if n := signsOrBlanks(s, punctuation|sign, "\r\n"); n > 0 {
		return n
	}
	return -size
}

func matchLineEndBlanks(s string) int {
	end := run(s, 0, blank)
	if end == 0 {
		_, size := classAt(s, 0)
		return -size
	}
	if end == len(s) {
		return end
	}
	if i := strings.LastIndexByte(s[:end], '\n'); i > 0 {
		return i
	}
	return -end
}

// signsOrBlanks matches ` ?[signs]+[tail]*`, or else blankTail.
func signsOrBlanks(s string, signs class, tail string) int {
	lead := leadingBlank(s)
	if end := run(s, lead, signs); end > lead {
		return len(s) - len(strings.TrimLeft(s[end:], tail))
	}
	return blanks(s, true)
}

// blanks matches `\s+(?!\S)|\s+`, which leaves the last blank to the next word.
// With toNewline, `\s*[\r\n]+` is tried first.
func blanks(s string, toNewline bool) int {
	end := run(s, 0, blank)
	if toNewline {
		if i := strings.LastIndexAny(s[:end], "\r\n"); i >= 0 {
			return i + 1
		}
	}
	if _, last := utf8.DecodeLastRuneInString(s[:end]); end < len(s) && end > last {
		return end - last
	}
	return end
}

func leadingBlank(s string) int {
	if s[0] == ' ' {
		return 1
	}
	return 0
}

func contraction(s string, anyCase bool) int {
	if s == "" || s[0] != '\'' {
		return 0
	}
	// The long s is what case folding adds to the ASCII forms.
	for _, suffix := range [...]string{"s", "t", "re", "ve", "m", "ll", "d", "ſ"} {
		end := 1 + len(suffix)
		if end <= len(s) && (anyCase && strings.EqualFold(s[1:end], suffix) || s[1:end] == suffix && suffix != "ſ") {
			return end
		}
	}
	return 0
}

// runShape is the form of the short patterns that DeepSeek and others chain:
// perhaps a blank, then one class, perhaps repeated.
var runShape = regexp.MustCompile(`^(\\s\?)?(\\p\{[LNP]\}|\[[^\\\[\]^&]+\])(\+|\{1,3\})?$`)

func parseRun(expr string) matcher {
	parts := runShape.FindStringSubmatch(expr)
	if parts == nil || len(expr) > maxPatternBytes {
		return nil
	}
	in := parseClass(parts[2])
	if in == nil {
		return nil
	}
	return runMatcher(in, parts[1] != "", map[string]int{"": 1, "{1,3}": 3, "+": maxWordBytes}[parts[3]])
}

func parseClass(expr string) func(rune) bool {
	if c, ok := map[string]class{`\p{L}`: letter, `\p{N}`: number, `\p{P}`: punctuation}[expr]; ok {
		return func(r rune) bool { return classOf(r)&c != 0 }
	}
	var ranges [][2]rune
	for rs := []rune(expr[1 : len(expr)-1]); len(rs) > 0; {
		n := 1
		if len(rs) >= 3 && rs[1] == '-' {
			n = 3
		}
		if rs[0] == '-' || rs[n-1] == '-' || rs[0] > rs[n-1] {
			return nil // regexp2 knows what these mean
		}
		ranges, rs = append(ranges, [2]rune{rs[0], rs[n-1]}), rs[n:]
	}
	search := func(r rune) bool {
		for _, span := range ranges {
			if span[0] <= r && r <= span[1] {
				return true
			}
		}
		return false
	}
	var ascii [utf8.RuneSelf]bool
	for r := range ascii {
		ascii[r] = search(rune(r))
	}
	return func(r rune) bool { return r < utf8.RuneSelf && ascii[r] || r >= utf8.RuneSelf && search(r) }
}

// runMatcher matches up to most characters of a class, with afterBlank also
// one blank before them.
func runMatcher(in func(rune) bool, afterBlank bool, most int) matcher {
	var mayStart [utf8.RuneSelf]bool
	for r := range rune(len(mayStart)) {
		mayStart[r] = in(r) || afterBlank && unicode.IsSpace(r)
	}
	runFrom := func(s string, at int) int {
		for n := 0; n < most && at < len(s); n++ {
			r, size := utf8.DecodeRuneInString(s[at:])
			if !in(r) {
				break
			}
			at += size
		}
		return at
	}
	return func(s string) int {
		r, size := utf8.DecodeRuneInString(s)
		if afterBlank && unicode.IsSpace(r) {
			if end := runFrom(s, size); end > size {
				return end
			}
		}
		if in(r) {
			return runFrom(s, 0)
		}
		for size < len(s) && s[size] < utf8.RuneSelf && !mayStart[s[size]] {
			size++
		}
		return -size
	}
}
