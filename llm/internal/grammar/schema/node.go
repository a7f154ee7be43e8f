package schema

import (
	"fmt"
	"math/big"
	"slices"
	"strings"
)

// A draft is a version of JSON Schema: 4, 6, 7, 2019 or 2020.
type draft int

// A form is what the value of a keyword must be.
type form struct {
	want  string
	holds func(*value) bool
}

func isSchema(v *value) bool { return v.is(kindObject) || v.is(kindBoolean) }
func isString(v *value) bool { return v.is(kindString) }
func isNames(v *value) bool  { return each(kindArray, isString)(v) }

func isType(v *value) bool {
	_, known := kindOfType[v.text]
	return isString(v) && known
}

func each(k kind, holds func(*value) bool) func(*value) bool {
	return func(v *value) bool {
		return v.is(k) && !slices.ContainsFunc(v.items, func(item *value) bool { return !holds(item) })
	}
}

func either(a, b func(*value) bool) func(*value) bool {
	return func(v *value) bool { return a(v) || b(v) }
}

var (
	anything   = form{"", func(*value) bool { return true }}
	aString    = form{"a string", isString}
	aBoolean   = form{"true or false", func(v *value) bool { return v.is(kindBoolean) }}
	aNumber    = form{"a number", func(v *value) bool { return v.is(kindNumber) }}
	aStep      = form{"a number above zero", func(v *value) bool { return v.is(kindNumber) && v.rat().Sign() > 0 }}
	aBound     = form{"a number", either(aNumber.holds, aBoolean.holds)}
	aCount     = form{"a whole number, zero or more", func(v *value) bool { return v.is(kindNumber) && v.rat().IsInt() && v.rat().Sign() >= 0 }}
	aSchema    = form{"a schema", isSchema}
	schemaList = form{"a list of schemas", each(kindArray, isSchema)}
	schemaMap  = form{"an object of schemas", each(kindObject, isSchema)}
)

// A keyword is one that restricts values.
type keyword struct {
	form
	of    kind  // of the values that it restricts, or kinds for all
	since draft // zero if all drafts have it
}

var keywords = map[string]keyword{
	"type":          {form{"object, array, string, number, integer, boolean, null or a list of them", either(isType, each(kindArray, isType))}, kinds, 0},
	"enum":          {form{"a list", each(kindArray, anything.holds)}, kinds, 0},
	"const":         {anything, kinds, 6},
	"format":        {aString, kinds, 0},
	"$ref":          {aString, kinds, 0},
	"$dynamicRef":   {aString, kinds, 2020},
	"$recursiveRef": {aString, kinds, 2019},
	"allOf":         {schemaList, kinds, 0},
	"anyOf":         {schemaList, kinds, 0},
	"oneOf":         {schemaList, kinds, 0},
	"not":           {aSchema, kinds, 0},
	"if":            {aSchema, kinds, 7},
	"then":          {aSchema, kinds, 7},
	"else":          {aSchema, kinds, 7},

	"minLength": {aCount, kindString, 0},
	"maxLength": {aCount, kindString, 0},
	"pattern":   {aString, kindString, 0},

	"minimum":          {aNumber, kindNumber, 0},
	"maximum":          {aNumber, kindNumber, 0},
	"exclusiveMinimum": {aBound, kindNumber, 0},
	"exclusiveMaximum": {aBound, kindNumber, 0},
	"multipleOf":       {aStep, kindNumber, 0},

	"items":            {form{"a schema or a list of schemas", either(isSchema, schemaList.holds)}, kindArray, 0},
	"prefixItems":      {schemaList, kindArray, 2020},
	"additionalItems":  {aSchema, kindArray, 0},
	"unevaluatedItems": {aSchema, kindArray, 2019},
	"minItems":         {aCount, kindArray, 0},
	"maxItems":         {aCount, kindArray, 0},
	"uniqueItems":      {aBoolean, kindArray, 0},
	"contains":         {aSchema, kindArray, 6},
	"minContains":      {aCount, kindArray, 2019},
	"maxContains":      {aCount, kindArray, 2019},

	"properties":            {schemaMap, kindObject, 0},
	"patternProperties":     {schemaMap, kindObject, 0},
	"additionalProperties":  {aSchema, kindObject, 0},
	"unevaluatedProperties": {aSchema, kindObject, 2019},
	"propertyNames":         {aSchema, kindObject, 6},
	"required":              {form{"a list of names", isNames}, kindObject, 0},
	"minProperties":         {aCount, kindObject, 0},
	"maxProperties":         {aCount, kindObject, 0},
	"dependencies":          {form{"an object of schemas or lists of names", each(kindObject, either(isSchema, isNames))}, kindObject, 0},
	"dependentRequired":     {form{"an object of lists of names", each(kindObject, isNames)}, kindObject, 2019},
	"dependentSchemas":      {schemaMap, kindObject, 2019},
}

var kindOfType = map[string]kind{
	"object": kindObject, "array": kindArray, "string": kindString, "number": kindNumber, "integer": kindNumber,
	"boolean": kindBoolean, "null": kindNull,
}

// A node is a schema that has been checked.
type node struct {
	*value
	draft    draft
	keywords []*value // those that restrict, in the schema's order
	target   *value   // of $ref

	kinds        [kinds]bool // that "type" allows
	integersOnly bool

	open bool // while the schemas that apply to the same value are being checked
}

// node checks a schema, and those that apply to the same value as it does. The others are checked when they are reached.
func (c *compiler) node(v *value) *node {
	if n := c.nodes[v]; n != nil {
		if n.open {
			c.fail(fmt.Errorf(`the schema at %s leads back to itself by "$ref", with no property or item between`, v.pointer()))
		}
		return n
	}
	n := &node{value: v, open: true}
	c.nodes[v] = n
	if !isSchema(v) {
		c.fail(fmt.Errorf("the schema at %s must be an object, true or false", v.pointer()))
	}
	if !c.descend() {
		return n
	}
	defer c.ascend()
	n.draft, _ = c.draftOf(v)
	for _, k := range v.items {
		spec, restricts := keywords[k.name]
		if !restricts || n.draft < 2019 && v.get("$ref") != nil && k.name != "$ref" {
			continue
		}
		if k.is(kindNull) && (k.name == "required" || k.name == "properties" || k.name == "enum") {
			continue // as a Go client writes a nil slice or map
		}
		if !spec.holds(k) {
			c.fail(k.place().invalid(spec.want))
			break
		}
		n.keywords = append(n.keywords, k)
		c.check(n, k)
	}
	n.open = false
	return n
}

func (c *compiler) check(n *node, k *value) {
	switch k.name {
	case "$dynamicRef", "$recursiveRef":
		c.fail(k.place().refusal(`use "$ref"`))
	case "$ref":
		if n.target = c.resolve(k); n.target != nil {
			c.node(n.target)
		}
	case "not", "if", "then", "else":
		c.node(k)
	case "allOf", "anyOf", "oneOf", "dependencies", "dependentSchemas":
		for _, part := range k.items {
			if isSchema(part) {
				c.node(part)
			}
		}
	case "enum":
		if len(k.items) > maxEnum {
			c.fail(pastLimit(maxEnum, "values in the enum at "+k.pointer()))
		}
	case "properties", "required":
		if len(k.items) > maxProperties {
			c.fail(pastLimit(maxProperties, "properties at "+k.pointer()))
		}
	case "exclusiveMinimum", "exclusiveMaximum":
		// Validators of draft 4 would take the number for true.
		if !n.heeded(k.name) && n.get(strings.ToLower(strings.TrimPrefix(k.name, "exclusive"))) != nil {
			c.fail(k.place().invalid("true or false in draft 4"))
		}
	case "type":
		n.readType(k)
	}
}

func (n *node) readType(k *value) {
	names := k.items
	if isString(k) {
		names = []*value{k}
	}
	n.integersOnly = true
	for _, name := range names {
		n.kinds[kindOfType[name.text]] = true
		n.integersOnly = n.integersOnly && name.text != "number"
	}
}

var drafts = map[string]draft{
	"draft-03": 3, "draft-04": 4, "draft-06": 6, "draft-07": 7, "draft/2019-09": 2019, "draft/2020-12": 2020,
}

// draftOf returns the draft that the nearest $schema names, or else the latest.
func (c *compiler) draftOf(v *value) (d draft, declared bool) {
	for ; v != nil; v = v.parent {
		uri := v.get("$schema")
		if !isString(uri) {
			continue
		}
		_, path, _ := strings.Cut(uri.text, "://json-schema.org/")
		name, _, _ := strings.Cut(path, "/schema")
		if d = drafts[name]; d == 3 {
			c.fail(uri.place().refusal("drafts before 4 are not supported"))
		}
		if d != 0 {
			return d, true
		}
	}
	return 2020, false
}

// heeded reports whether the node's draft has a keyword. One that it lacks is enforced all the same, which is safe, but
// a value cannot be counted on to fail it.
func (n *node) heeded(name string) bool {
	switch name {
	case "dependencies":
		return n.draft < 2019
	case "additionalItems":
		return n.draft < 2020
	case "exclusiveMinimum", "exclusiveMaximum":
		return n.draft > 4 || n.get(name).is(kindBoolean)
	}
	return n.draft >= keywords[name].since
}

// unlimited stands for a count with no upper limit.
const unlimited = 1 << 30

// count returns the value of a keyword such as maxLength.
func (v *value) count() int {
	if n := v.rat().Num(); n.Cmp(big.NewInt(unlimited)) < 0 {
		return int(n.Int64())
	}
	return unlimited
}
