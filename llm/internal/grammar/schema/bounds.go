package schema

import (
	"math"
	"math/big"
	"strconv"
	"strings"
)

// exactIntegers is how far a float64 holds every integer.
const exactIntegers = 1 << 53

// A bound is one end of a range of numbers.
type bound struct {
	at               *value
	upper, exclusive bool
}

// boundOf reads minimum, maximum or their exclusive forms. In draft 4 those are booleans beside the others.
func boundOf(k *value) bound {
	b := bound{at: k, upper: strings.HasSuffix(k.name, "aximum"), exclusive: true}
	switch k.name {
	case "minimum":
		b.exclusive = k.parent.get("exclusiveMinimum").isTrue()
	case "maximum":
		b.exclusive = k.parent.get("exclusiveMaximum").isTrue()
	}
	return b
}

func (b bound) opposite() bound { return bound{b.at, !b.upper, !b.exclusive} }

func number(text string) *value { return &value{kind: kindNumber, text: text} }

// isPlainInteger reports whether a number is written with digits alone.
func (v *value) isPlainInteger() bool { return !strings.ContainsAny(v.text, ".eE") }

// toFloat returns the nearest finite float64, and never -0.
func toFloat(r *big.Rat) float64 {
	f, _ := r.Float64()
	return max(-math.MaxFloat64, min(f, math.MaxFloat64)) + 0
}

// edge returns the last number that is within a bound both exactly and when it and the bound are rounded to float64s,
// since validators differ in that. It is nil if there is none.
func (b bound) edge(integer bool) *big.Rat {
	at := b.at.rat()
	if b.upper { // the mirror image of a lower bound
		at.Neg(at)
	}
	edge := lowerEdge(at, b.exclusive, integer && b.at.isPlainInteger())
	if b.upper && edge != nil {
		edge.Neg(edge)
	}
	return edge
}

func lowerEdge(at *big.Rat, exclusive, integers bool) *big.Rat {
	f := toFloat(at)
	small := math.Abs(f) < exactIntegers
	if !exclusive && (small || integers) {
		return at // rounding keeps the order
	}
	if exclusive || new(big.Rat).SetFloat64(f).Cmp(at) < 0 {
		f = math.Nextafter(f, math.Inf(1))
	}
	if small {
		return number(strconv.FormatFloat(f, 'e', -1, 64)).rat()
	}
	return new(big.Rat).SetFloat64(f)
}

// interval returns the least and the greatest number that a shape's bounds allow. Each is nil if there is no such bound.
func (r numberRules) interval() (lo, hi *big.Rat, empty bool) {
	for _, b := range r.bounds {
		switch edge := b.edge(r.integer); {
		case edge == nil:
			return nil, nil, true
		case b.upper && (hi == nil || edge.Cmp(hi) < 0):
			hi = edge
		case !b.upper && (lo == nil || edge.Cmp(lo) > 0):
			lo = edge
		}
	}
	return lo, hi, lo != nil && hi != nil && lo.Cmp(hi) > 0
}

// A stretch is the numbers from lo to hi.
type stretch struct{ lo, hi *big.Rat }

func (s stretch) mirrored() stretch {
	return stretch{new(big.Rat).Neg(s.hi), new(big.Rat).Neg(s.lo)}
}

// within returns the part of a stretch that is no further from zero than a limit.
func (s stretch) within(limit *big.Rat) stretch {
	if s.hi.Cmp(limit) > 0 {
		s.hi = limit
	}
	if least := new(big.Rat).Neg(limit); s.lo.Cmp(least) < 0 {
		s.lo = least
	}
	return s
}

// multiples returns the first and the last n for which n times a step is in a stretch.
func (s stretch) multiples(step *big.Rat) (first, last *big.Int) {
	floor := func(r *big.Rat) *big.Int {
		q := new(big.Rat).Quo(r, step)
		return new(big.Int).Div(q.Num(), q.Denom())
	}
	first = floor(new(big.Rat).Neg(s.lo))
	return first.Neg(first), floor(s.hi)
}
