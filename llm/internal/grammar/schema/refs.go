package schema

import (
	"net/url"
	"strconv"
	"strings"
)

// resources are the parts of a schema that $id and $anchor give names to.
type resources struct {
	byURI map[string]*value
	bases map[*value]*url.URL // of the schemas that change the base URI
}

// resolve returns the schema that a $ref points to. Nothing is ever fetched.
func (c *compiler) resolve(ref *value) *value {
	if c.resources == nil {
		base := &url.URL{Scheme: "schema", Host: "root", Path: "/"}
		c.resources = &resources{map[string]*value{base.String(): c.root}, map[*value]*url.URL{c.root: base}}
		c.index(c.root, base)
	}
	owner := ref.parent
	for c.resources.bases[owner] == nil {
		owner = owner.parent
	}
	document, fragment, _ := strings.Cut(ref.text, "#")
	uri, valid := join(c.resources.bases[owner], document)
	if valid && document != "" {
		owner = c.resources.byURI[uri.String()]
	}
	if !valid || owner == nil {
		c.fail(ref.place().refusal(strconv.Quote(ref.text) + " is outside the schema, and is never fetched"))
		return nil
	}
	if unescaped, err := url.PathUnescape(fragment); err == nil {
		fragment = unescaped
	}
	target := c.resources.byURI[uri.String()+"#"+fragment]
	if fragment == "" || fragment[0] == '/' {
		target = follow(owner, fragment)
		if target == nil && document == "" {
			target = follow(c.root, fragment) // as its author meant, having used $id as a mere label
		}
	}
	if target == nil {
		c.fail(ref.place().refusal("the schema has nothing at " + strconv.Quote(ref.text)))
	}
	return target
}

func join(base *url.URL, reference string) (uri *url.URL, valid bool) {
	if reference == "" {
		return base, true
	}
	uri, err := base.Parse(reference)
	return uri, err == nil
}

// follow returns what a JSON pointer leads to, or nil.
func follow(v *value, pointer string) *value {
	for _, step := range strings.Split(pointer, "/")[1:] {
		if i, err := strconv.Atoi(step); err == nil && v.is(kindArray) && 0 <= i && i < len(v.items) {
			v = v.items[i]
		} else {
			v = v.get(unescapePointer.Replace(step))
		}
	}
	return v
}

// index records the names of a schema and of those within it.
func (c *compiler) index(v *value, base *url.URL) {
	name := func(uri string) {
		if c.resources.byURI[uri] == nil && c.spend(len(uri)/16) {
			c.resources.byURI[uri] = v
		}
	}
	if id := c.idOf(v); isString(id) {
		document, anchor, _ := strings.Cut(id.text, "#")
		if uri, valid := join(base, document); valid && document != "" {
			base, c.resources.bases[v] = uri, uri
			name(base.String())
		}
		if anchor != "" {
			name(base.String() + "#" + anchor)
		}
	}
	for _, k := range v.items {
		if c.err != nil {
			return
		}
		switch k.name {
		case "$anchor", "$dynamicAnchor":
			name(base.String() + "#" + k.text)
		case "$defs", "definitions", "properties", "patternProperties", "dependencies", "dependentSchemas":
			for _, inner := range k.items {
				c.index(inner, base)
			}
		case "enum", "const": // data, whose "$id" names nothing
		default:
			if _, known := keywords[k.name]; known && k.is(kindObject) {
				c.index(k, base)
			} else if known && k.is(kindArray) {
				for _, inner := range k.items {
					c.index(inner, base)
				}
			}
		}
	}
}

// idOf returns a schema's identifier, or nil.
func (c *compiler) idOf(v *value) *value {
	id, old := v.get("$id"), v.get("id")
	if id == nil && old == nil {
		return nil
	}
	switch d, declared := c.draftOf(v); {
	case d < 2019 && v.get("$ref") != nil && v != c.root:
		return nil
	case d == 4:
		return old
	case !declared && id == nil && (v == c.root || strings.HasPrefix(old.text, "#")):
		return old
	}
	return id
}
