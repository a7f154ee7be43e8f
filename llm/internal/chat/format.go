package chat

import (
	"slices"

	"github.com/weft/weft/llm/internal/grammar"
	"github.com/weft/weft/llm/internal/grammar/schema"
)

// A callFormat is how a family writes tool calls. Each has a file of its own.
type callFormat struct {
	name string
	// sign is what a template of this format writes for a call of the tool "probe", without white space.
	sign string
	// hints are texts by which a template that writes no calls is known to ask for this format.
	hints []string

	// open are the markers that start calls, close ends them, and inner are those between.
	open  []string
	close string
	inner []string
	// heads are the texts which, with an offered tool's name and a quote after them, start a call that has no marker.
	// They are a part of the format, which a guide can hold or ban; what readUnmarked takes is a slip.
	heads []string
	// read parses what follows a marker of open, or begins with one of heads.
	read func(*parser)
	// readUnmarked, if set, parses the start of an answer that may be a call whose marker was left out.
	readUnmarked func(*parser)
	// endsThought says that the family's models are known to open a call without closing their thought.
	endsThought bool

	// grammar returns all of an answer's calls, from the first marker on.
	grammar func(callGrammar) *grammar.Expr
	// syntax is how arguments are written. Nil means JSON.
	syntax func(*vocabulary) schema.Syntax

	// writeCalls and describeTools are Jinja over a list named items, for a template that leaves these out.
	writeCalls, describeTools string
	resultRole                string // if not "tool"
	shortIDs                  bool   // a call's id has nine letters and digits
}

// callFormats is in the order in which signs and hints are tried.
var callFormats = []*callFormat{
	harmonyFormat, gemmaFormat, qwenXMLFormat, lfm2Format,
	mistralListFormat, mistralIDFormat, mistralFormat,
	phiFormat, graniteFormat, hermesFormat, listFormat, llamaFormat,
}

func findCallFormat(fits func(*callFormat) bool) *callFormat {
	if i := slices.IndexFunc(callFormats, fits); i >= 0 {
		return callFormats[i]
	}
	return nil
}

func (f *callFormat) markers() []string {
	if f.close == "" {
		return slices.Concat(f.open, f.inner)
	}
	return slices.Concat(f.open, f.inner, []string{f.close})
}
