package schema

import "github.com/weft/weft/llm/internal/grammar"

// The formats' patterns take the strings that all the usual parsers do, which is a little less than the RFCs allow.
const (
	year      = `([1-9][0-9]{3}|0[1-9][0-9]{2}|00[1-9][0-9]|000[1-9])`
	fourth    = `(0[48]|[2468][048]|[13579][26])` // two digits that are a multiple of four, other than 00
	leapYear  = `([0-9]{2}` + fourth + `|` + fourth + `00)`
	monthDay  = `((0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)`
	date      = `(` + year + `-` + monthDay + `|` + leapYear + `-02-29)`
	hourMin   = `([01][0-9]|2[0-3]):[0-5][0-9]`
	timeOfDay = hourMin + `:[0-5][0-9](\.[0-9]{1,9})?(Z|[+-]` + hourMin + `)`

	amount   = `[0-9]{1,9}`
	seconds  = amount + `S`
	minutes  = amount + `M(` + seconds + `)?`
	span     = `T(` + amount + `H(` + minutes + `)?|` + minutes + `|` + seconds + `)`
	days     = amount + `D`
	months   = amount + `M(` + days + `)?`
	duration = `P((` + amount + `Y(` + months + `)?|` + months + `|` + days + `)(` + span + `)?|` + span + `|` + amount + `W)`

	octet   = `(25[0-5]|2[0-4][0-9]|1[0-9]{2}|[1-9]?[0-9])`
	ipv4    = octet + `(\.` + octet + `){3}`
	hex     = `[0-9A-Fa-f]`
	group   = hex + `{1,4}`
	lastTwo = `(` + group + `:` + group + `|` + ipv4 + `)`
	ipv6    = `((` + group + `:){6}` + lastTwo +
		`|::(` + group + `:){5}` + lastTwo +
		`|(` + group + `)?::(` + group + `:){4}` + lastTwo +
		`|((` + group + `:){0,1}` + group + `)?::(` + group + `:){3}` + lastTwo +
		`|((` + group + `:){0,2}` + group + `)?::(` + group + `:){2}` + lastTwo +
		`|((` + group + `:){0,3}` + group + `)?::` + group + `:` + lastTwo +
		`|((` + group + `:){0,4}` + group + `)?::` + lastTwo +
		`|((` + group + `:){0,5}` + group + `)?::` + group +
		`|((` + group + `:){0,6}` + group + `)?::)`

	// A label of a host's name has no hyphen at either end, nor two as its third and fourth characters, which would mark
	// it as Punycode. It has at most 63 characters and a name at most 253: so up to three long labels, or eight short.
	alnum      = `[A-Za-z0-9]`
	inner      = `[A-Za-z0-9-]`
	shortLabel = alnum + `(` + inner + `?` + alnum + `|` + inner + `(` + alnum + inner + `|-` + alnum + `|` + alnum + `|-)` + alnum +
		`|` + inner + `(` + alnum + inner + `|-` + alnum + `)` + inner + `{1,25}` + alnum + `)?`
	longLabel = `(` + shortLabel + `|` + alnum + inner + `(` + alnum + inner + `|-` + alnum + `)` + inner + `{26,58}` + alnum + `)`
	hostname  = `(` + longLabel + `(\.` + longLabel + `){0,2}|` + shortLabel + `(\.` + shortLabel + `){3,7})`

	mailChar = "[A-Za-z0-9!#$%&'*+/=?^_`{|}~-]"
	email    = mailChar + `(\.?` + mailChar + `){0,31}@(` + shortLabel + `\.){1,5}[A-Za-z]{2,24}`

	percent   = `%` + hex + hex
	nameChar  = `([A-Za-z0-9._~!$&'()*+,;=-]|` + percent + `)`
	pathChar  = `([A-Za-z0-9._~!$&'()*+,;=:@-]|` + percent + `)`
	path      = `(/` + pathChar + `*)*`
	authority = `//((` + nameChar + `|:)*@)?(` + nameChar + `*|\[` + ipv6 + `\])(:[0-9]{1,5})?` + path
	rooted    = `/(` + pathChar + `+` + path + `)?`
	ending    = `(\?(` + pathChar + `|[/?])*)?(#(` + pathChar + `|[/?])*)?`
	uri       = `[A-Za-z][A-Za-z0-9+.-]*:(` + authority + `|` + rooted + `|` + pathChar + `+` + path + `)?` + ending
	reference = `(` + uri + `|(` + authority + `|` + rooted + `|(` + nameChar + `|@)+` + path + `)?` + ending + `)`

	varName  = `[A-Za-z0-9_]+(\.[A-Za-z0-9_]+)*(:[1-9][0-9]{0,2}|\*)?`
	template = `([A-Za-z0-9._~!$&()*+,;=:@/?#\[\]-]|` + percent + `|\{[+#./;?&]?` + varName + `(,` + varName + `)*\})*`

	pointer = `(/([^/~]|~[01])*)*`
)

// formats has the pattern of each format of the specification, or "" if it is not enforced. The international ones are
// held to their ASCII forms.
var formats = map[string]string{
	"date": date, "time": timeOfDay, "date-time": date + `T` + timeOfDay, "duration": duration,
	"email": email, "idn-email": email, "hostname": hostname, "idn-hostname": hostname, "ipv4": ipv4, "ipv6": ipv6,
	"uuid": hex + `{8}(-` + hex + `{4}){3}-` + hex + `{12}`,
	"uri":  uri, "iri": uri, "uri-reference": reference, "iri-reference": reference, "uri-template": template,
	"json-pointer": pointer, "relative-json-pointer": `(0|[1-9]{1,8}[0-9]?)(#|` + pointer + `)`,
	"regex": "",
}

// numberFormats has the range of each of OpenAPI's formats for numbers. Every number is within that of "double".
var numberFormats = map[string][2]string{
	"int32":  {"-2147483648", "2147483647"},
	"int64":  {"-9223372036854775808", "9223372036854775807"},
	"uint64": {"0", "18446744073709551615"},
	"float":  {"-3.4e38", "3.4e38"},
}

func isFormat(name string) bool {
	_, known := formats[name]
	return known
}

func (c *compiler) applyFormat(s *shape, k *value) []*shape {
	if s.kind == kindString && isFormat(k.text) {
		return c.with(s, func(s *shape) { s.formats = add(s.formats, k) })
	}
	if ends, known := numberFormats[k.text]; known && s.kind == kindNumber {
		return c.with(s, func(s *shape) {
			s.bounds = add(s.bounds, bound{at: number(ends[0])}, bound{at: number(ends[1]), upper: true})
		})
	}
	return []*shape{s}
}

// format returns the strings of the format that a keyword names. Each is built once for all schemas.
func (c *compiler) format(k *value, sp *spelling) *grammar.Expr {
	if formats[k.text] == "" {
		c.fail(k.place().refusal(`the format "` + k.text + `" is not supported`))
		return nil
	}
	e, built := sp.formats.Load(k.text)
	if !built {
		e, _ = sp.formats.LoadOrStore(k.text, mustPattern(formats[k.text], sp))
	}
	return e.(*grammar.Expr)
}

// mustPattern parses one of this package's own patterns.
func mustPattern(source string, sp *spelling) *grammar.Expr {
	e, err := grammar.Pattern(source, grammar.PatternOptions{Spell: sp.char})
	if err != nil {
		panic(err)
	}
	return e
}
