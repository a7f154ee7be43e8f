package grammar

import (
	"errors"
	"fmt"
)

// ErrLimit is wrapped by the error for a grammar that is past a stated limit.
var ErrLimit = errors.New("too large")

// The limits, which docs/grammar.md states. A step is one visit to a node of an expression.
const (
	maxNodes        = 500_000
	maxDepth        = 100_000   // each part of a Seq is a level
	maxSteps        = 1_000_000 // for one mask or one token
	maxCompileSteps = 4 * maxSteps
	stepsPerByte    = 64 // what each byte of a given text adds to maxSteps
	stepsPerState   = 8
	trieNodesInStep = 32
	rangesInStep    = 2

	maxCompiles     = 4        // at once, in a Cache
	maxTableBytes   = 64 << 20 // the states and masks of a Cache
	maxGrammarBytes = 64 << 20 // its grammars and their keys
	nodeBytes       = 160      // about what an Expr takes

	maxPatternBytes  = 64 << 10
	maxPatternDepth  = 200
	maxPatternRanges = 20_000                // of characters, in its distinct classes
	maxRangesRead    = 50 * maxPatternRanges // in all its classes, for each dialect and case
)

// A refusal is a panic that carries an error out of deep recursion, to a deferred call of catch.
type refusal struct{ err error }

func refuse(format string, args ...any) { panic(refusal{fmt.Errorf(format, args...)}) }

func catch(err *error) {
	switch r := recover().(type) {
	case nil:
	case refusal:
		*err = r.err
	default:
		panic(r)
	}
}
