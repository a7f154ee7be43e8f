// Package schema turns a JSON Schema into the grammar of the values that fit it.
//
// It works in three steps. The schema's text is read into nodes (value.go, node.go, refs.go). The nodes that a value must
// fit or fail are boiled down to a list of shapes, each a set of values of one kind with no logic left in it (shape.go,
// apply.go, refute.go, items.go, members.go). Each shape is then written as an expression (string.go, number.go, array.go,
// object.go).
//
// Every step may leave out values that fit, and none may let in a value that does not.
package schema

import (
	"errors"
	"fmt"

	"github.com/weft/weft/llm/internal/grammar"
)

// The limits that docs/schemas.md states.
const (
	maxBytes      = 1 << 20
	maxValues     = 100_000 // in the schema's text
	maxNesting    = 200     // of the schema's text
	maxDepth      = 1000    // of schemas within schemas, through references
	maxProperties = 5000    // of one object
	maxEnum       = 10_000  // values of one enum
	maxShapes     = 2048    // alternatives for one value
	maxSteps      = 2_000_000
)

// Compile returns the grammar of the values that fit a schema, with no whitespace before or after them.
func Compile(schema []byte, syntax Syntax) (*grammar.Expr, error) {
	return new(Allowance).compile(schema, syntax, syntax.Arguments != nil)
}

// An Allowance is the work that some schemas may take together, so that a thousand tools take no longer to refuse than one.
// The zero value is ready for use.
type Allowance struct {
	steps    int
	examiner grammar.Examiner
}

// CompileObject is Compile for the values that are objects too, as a tool's arguments are. An empty schema allows only {}.
func (a *Allowance) CompileObject(schema []byte, syntax Syntax) (*grammar.Expr, error) {
	if len(schema) == 0 {
		schema = []byte(`{"additionalProperties":false}`)
	}
	isFirst := a.steps == 0
	e, err := a.compile(schema, syntax, true)
	if !isFirst && errors.Is(err, grammar.ErrLimit) {
		err = fmt.Errorf("%w (the work on earlier tools counts too)", err)
	}
	return e, err
}

func (a *Allowance) compile(schema []byte, syntax Syntax, objectsOnly bool) (*grammar.Expr, error) {
	c, err := a.newCompiler(schema, syntax)
	if err != nil {
		return nil, err
	}
	var e *grammar.Expr
	if objectsOnly {
		e = c.arguments()
	} else {
		e = c.write(c.whole())
	}
	switch {
	case c.err != nil:
		return nil, c.err
	case e != nil:
		return e, nil
	case c.narrowed.keyword != "":
		return nil, c.narrowed.refusal(unproven)
	case objectsOnly:
		return nil, errors.New("no object fits the schema" + c.emptyHint)
	}
	return nil, errors.New("no value fits the schema" + c.emptyHint)
}

// A compiler holds the work on one schema. Its methods use a nil expression for a set with nothing in it.
type compiler struct {
	root   *value
	syntax Syntax
	*notation

	nodes     map[*value]*node
	resources *resources // made for the first $ref
	sets      map[string]*set
	patterns  map[patternKey]*grammar.Expr
	literals  map[string]*grammar.Expr

	*Allowance
	depth int
	err   error // the first, after which all results are meaningless

	narrowed   place // the latest keyword for which values that may fit were left out
	narrowings int   // how often that has happened

	emptyHint string // a likely cause, should no value fit
}

func (a *Allowance) newCompiler(schema []byte, syntax Syntax) (*compiler, error) {
	root, err := parse(schema)
	if err != nil {
		return nil, err
	}
	return &compiler{
		root: root, syntax: syntax, notation: newNotation(syntax), Allowance: a,
		nodes: map[*value]*node{}, sets: map[string]*set{},
		patterns: map[patternKey]*grammar.Expr{}, literals: map[string]*grammar.Expr{},
	}, nil
}

// whole returns the terms of the outermost value.
func (c *compiler) whole() []term { return []term{{schema: c.root}} }

const unproven = "no value can be shown to satisfy it"

// A place is a keyword of one schema.
type place struct {
	schema  *value
	keyword string
}

func (p place) String() string {
	return fmt.Sprintf("%q at %s/%s", p.keyword, p.schema.pointer(), p.keyword)
}

func (p place) refusal(why string) error {
	return fmt.Errorf("the schema's %v cannot be enforced: %s", p, why)
}

func (p place) invalid(want string) error { return fmt.Errorf("the schema's %v must be %s", p, want) }

func pastLimit(limit int, what string) error {
	return fmt.Errorf("the schema is %w: it has more than %d %s", grammar.ErrLimit, limit, what)
}

func (c *compiler) fail(err error) {
	if c.err == nil {
		c.err = err
	}
}

// failAt reports an error of package grammar as a keyword's.
func (c *compiler) failAt(p place, err error) {
	if err != nil {
		c.fail(fmt.Errorf("the schema's %v cannot be enforced: %w", p, err))
	}
}

// narrow records that values which may satisfy a keyword were left out, so that it is blamed if none remains.
func (c *compiler) narrow(p place) {
	c.narrowed = p
	c.narrowings++
}

// spend counts work, and reports whether to go on.
func (c *compiler) spend(steps int) bool {
	c.steps += steps
	if c.steps > maxSteps && c.err == nil {
		c.err = pastLimit(maxSteps, "steps of work in its combinations")
	}
	return c.err == nil
}

// descend starts a level of recursion, and reports whether to go on. If so, the caller must ascend.
func (c *compiler) descend() bool {
	if c.depth == maxDepth {
		c.fail(pastLimit(maxDepth, "levels of schemas and references"))
	}
	if !c.spend(1) {
		return false
	}
	c.depth++
	return true
}

func (c *compiler) ascend() { c.depth-- }
