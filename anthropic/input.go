package anthropic

import (
	"bytes"
	"encoding/json"
)

// An input passes a call's arguments on a whole member at a time, so that they can be closed into a valid object wherever
// the model is cut off. Clients parse them, and no tool should be handed half of a value. The zero value is ready to use.
type input struct {
	member            []byte // the one that is being written
	depth             int    // 1 between the object's own braces
	inString, escaped bool
	begun             bool // a member has been passed on
	closed            bool // the object's last brace has come
	malformed         bool // the arguments have turned out to be no object
}

// add takes the next piece of the arguments, and returns the members that it completes, each after its "{" or ",".
func (in *input) add(piece string) string {
	var whole []byte
	for i := 0; i < len(piece) && !in.closed && !in.malformed; i++ {
		switch b := piece[i]; {
		case in.depth == 0:
			if b == '{' {
				in.depth = 1
			} else if len(bytes.TrimSpace([]byte{b})) > 0 {
				in.malformed = true
			}
		case in.depth == 1 && !in.inString && (b == ',' || b == '}'):
			whole = in.endMember(whole)
			in.closed = b == '}'
		default:
			in.follow(b)
		}
	}
	return string(whole)
}

// follow takes a byte of a member.
func (in *input) follow(b byte) {
	in.member = append(in.member, b)
	switch {
	case in.escaped:
		in.escaped = false
	case b == '"':
		in.inString = !in.inString
	case in.inString:
		in.escaped = b == '\\'
	case b == '{' || b == '[':
		in.depth++
	case b == '}' || b == ']':
		in.depth--
		in.malformed = in.depth == 0
	}
}

// endMember appends the member to whole, if it is one.
func (in *input) endMember(whole []byte) []byte {
	member := in.member
	in.member = nil
	in.malformed = !json.Valid([]byte("{" + string(member) + "}"))
	if in.malformed || len(bytes.TrimSpace(member)) == 0 {
		return whole
	}
	separator := byte('{')
	if in.begun {
		separator = ','
	}
	in.begun = true
	return append(append(whole, separator), member...)
}

// lostAny reports whether some of the arguments have not been passed on.
func (in *input) lostAny() bool { return in.malformed || in.depth > 0 && !in.closed }

// closing returns what makes an object of the members that were passed on.
func (in *input) closing() string {
	if in.begun {
		return "}"
	}
	return "{}"
}
