package schema

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/big"
	"slices"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

type kind uint8

const (
	kindObject kind = iota
	kindArray
	kindString
	kindNumber
	kindBoolean
	kindNull
	kinds
)

// A value is a piece of the schema's JSON, which keeps the order of its keys and knows where it stands.
type value struct {
	kind   kind
	text   string   // a string itself, or the source of a number or a word
	items  []*value // of an array or an object
	byName map[string]*value

	parent *value
	name   string // its key or index in the parent
	id     int

	keys map[bool]string // key's results, for a number, an array or an object
}

// get returns an object's member, or nil. So does a nil value.
func (v *value) get(name string) *value {
	if v == nil {
		return nil
	}
	return v.byName[name]
}

// list returns an array's items or an object's members. A nil value has none.
func (v *value) list() []*value {
	if v == nil {
		return nil
	}
	return v.items
}

func (v *value) is(k kind) bool { return v != nil && v.kind == k }
func (v *value) isTrue() bool   { return v.is(kindBoolean) && v.text == "true" }
func (v *value) isFalse() bool  { return v.is(kindBoolean) && v.text == "false" }

// place is where the value of a keyword stands.
func (v *value) place() place { return place{v.parent, v.name} }

var (
	escapePointer   = strings.NewReplacer("~", "~0", "/", "~1")
	unescapePointer = strings.NewReplacer("~1", "/", "~0", "~")
)

func (v *value) pointer() string {
	if v.parent == nil {
		return "#"
	}
	return v.parent.pointer() + "/" + escapePointer.Replace(v.name)
}

// rat returns a number's exact value.
func (v *value) rat() *big.Rat {
	r, _ := new(big.Rat).SetString(v.text) // parse has checked it
	return r
}

// key is the same for values that are equal. If rounded, numbers are compared as float64s, as some validators do.
func (v *value) key(rounded bool) string {
	switch {
	case v.kind == kindString:
		return `"` + v.text
	case v.kind > kindNumber:
		return v.text
	case v.keys == nil:
		v.keys = map[bool]string{}
	}
	if v.keys[rounded] == "" {
		v.keys[rounded] = v.newKey(rounded)
	}
	return v.keys[rounded]
}

func (v *value) newKey(rounded bool) string {
	if v.kind == kindNumber && rounded {
		return strconv.FormatFloat(toFloat(v.rat()), 'g', -1, 64)
	} else if v.kind == kindNumber {
		return v.rat().RatString()
	}
	var parts []string
	for _, item := range v.items {
		key := item.key(rounded)
		parts = append(parts, fmt.Sprintf("%q%d:%s", item.name, len(key), key))
	}
	slices.Sort(parts)
	// A hash, or each level of nesting would copy all that is within it.
	return fmt.Sprintf("(%d%x)", v.kind, sha256.Sum256([]byte(strings.Join(parts, ""))))
}

func (c *compiler) keysOf(values []*value, rounded bool) map[string]bool {
	keys := make(map[string]bool, len(values))
	for _, v := range values {
		key := v.key(rounded)
		keys[key] = c.spend(1 + len(key)/64)
	}
	return keys
}

// A number's source is limited, since exact arithmetic on 1e999999999 would take for ever.
const (
	maxNumberLength = 400
	maxExponent     = 400
)

func parse(text []byte) (*value, error) {
	if len(text) > maxBytes {
		return nil, pastLimit(maxBytes, "bytes")
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), text)
	if err != nil || !utf8.Valid(text) {
		return nil, errors.New("the schema is not UTF-8")
	}
	p := parser{text: text, Decoder: json.NewDecoder(bytes.NewReader(text))}
	p.UseNumber()
	root := new(value)
	if err := p.fill(root, 0); err != nil {
		return nil, err
	}
	if _, err := p.Token(); err != io.EOF {
		return nil, errors.New("the schema is not JSON: there is more after its end")
	}
	return root, nil
}

type parser struct {
	*json.Decoder
	text   []byte
	values int
}

func (p *parser) next() (json.Token, error) {
	start := p.InputOffset()
	token, err := p.Token()
	if err == io.EOF {
		err = io.ErrUnexpectedEOF
	}
	if err != nil {
		return nil, fmt.Errorf("the schema is not JSON: %w", err)
	}
	// The decoder turns half of a surrogate pair into U+FFFD, which is another string to a validator.
	if s, _ := token.(string); strings.Contains(s, "\uFFFD") && hasLoneSurrogate(p.text[start:p.InputOffset()]) {
		return nil, fmt.Errorf("the schema has half of a surrogate pair in the string at byte %d", start)
	}
	return token, nil
}

func hasLoneSurrogate(source []byte) bool {
	var units []uint16
	for i := 0; i < len(source); i++ {
		var unit uint64 // left at zero for all but \uXXXX
		if source[i] == '\\' {
			if i++; source[i] == 'u' {
				unit, _ = strconv.ParseUint(string(source[i+1:i+5]), 16, 16)
				i += 4
			}
		}
		units = append(units, uint16(unit))
	}
	return !slices.Equal(utf16.Encode(utf16.Decode(units)), units)
}

func (p *parser) fill(v *value, depth int) error {
	if p.values++; p.values > maxValues {
		return pastLimit(maxValues, "JSON values")
	}
	v.id = p.values
	token, err := p.next()
	if err != nil {
		return err
	}
	switch token := token.(type) {
	case string:
		v.kind, v.text = kindString, token
	case bool:
		v.kind, v.text = kindBoolean, strconv.FormatBool(token)
	case nil:
		v.kind, v.text = kindNull, "null"
	case json.Number:
		v.kind, v.text = kindNumber, string(token)
		_, exponent, _ := strings.Cut(strings.ToLower(v.text), "e")
		n, _ := strconv.Atoi(exponent) // zero if there is none, and the nearest int if it is out of range
		if len(v.text) > maxNumberLength || n > maxExponent || n < -maxExponent {
			return pastLimit(maxExponent, "digits in the number at "+v.pointer())
		}
	case json.Delim:
		v.kind = kindArray
		if token == '{' {
			v.kind, v.byName = kindObject, map[string]*value{}
		}
		return p.fillItems(v, depth+1)
	}
	return nil
}

func (p *parser) fillItems(v *value, depth int) error {
	if depth > maxNesting {
		return pastLimit(maxNesting, "levels of nesting")
	}
	for p.More() {
		item := &value{parent: v, name: strconv.Itoa(len(v.items))}
		if v.kind == kindObject {
			name, err := p.next()
			if err != nil {
				return err
			}
			item.name, _ = name.(string)
			if v.byName[item.name] != nil {
				return fmt.Errorf("the schema has the key %q twice at %s", item.name, v.pointer())
			}
			v.byName[item.name] = item
		}
		v.items = append(v.items, item)
		if err := p.fill(item, depth); err != nil {
			return err
		}
	}
	_, err := p.next()
	return err
}
