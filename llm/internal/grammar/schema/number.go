package schema

import (
	"fmt"
	"math"
	"math/big"
	"slices"
	"strconv"
	"strings"

	"github.com/weft/weft/llm/internal/grammar"
)

const (
	// maxPlaces is the digits after the point, unless a bound needs more. Python writes no float64 with more.
	maxPlaces = 20
	// maxPower is the largest exponent. With one digit before the point, such a number is a normal float64.
	maxPower = 307
	// maxDigits is how many digits a number may have for multipleOf to mean the same after rounding to a float64.
	maxDigits = 15
	// maxMultiples is how many multiples of a fraction are tried one by one.
	maxMultiples = 2001
)

// numberRules are what a shape knows of a number.
type numberRules struct {
	integer         bool
	bounds          []bound
	steps, notSteps []*value // what it is a multiple of, and what not
}

var (
	one = number("1")

	anyFraction = optional(seq(grammar.Text("."), repeat(anyDigit, 1, maxPlaces)))
	mantissa    = seq(digit('1', '9'), anyFraction, grammar.Chars(only('e'), only('E')))
	minus       = grammar.Text("-")
	anySign     = optional(or(minus, grammar.Text("+")))
	anyNumber   = lexeme(seq(optional(minus), or(
		seq(naturals(new(big.Int), plus(powerOfTen(maxPlaces), -1)), anyFraction,
			optional(seq(grammar.Chars(only('e'), only('E')), anySign, repeat(anyDigit, 1, 2)))),
		seq(mantissa, anySign, naturals(big.NewInt(100), big.NewInt(maxPower))))))
)

// divides reports whether a number is a multiple of a step, both exactly and by the division of float64s that
// validators use.
func divides(step *value, r *big.Rat) (exactly, rounded bool) {
	q := toFloat(r) / toFloat(step.rat())
	return new(big.Rat).Quo(r, step.rat()).IsInt(), q == math.Trunc(q) && !math.IsInf(q, 0)
}

// arithmetic counts the work of going through some rules once, and reports whether to go on.
func (c *compiler) arithmetic(r numberRules) bool {
	return c.spend(4 + 20*(len(r.bounds)+len(r.steps)+len(r.notSteps)))
}

func (c *compiler) admitsNumber(s *shape, v *value) bool {
	if !c.arithmetic(s.numberRules) {
		return false
	}
	r, rules := v.rat(), s.numberRules
	rules.integer = v.isPlainInteger()
	if lo, hi, empty := rules.interval(); empty || lo != nil && r.Cmp(lo) < 0 || hi != nil && r.Cmp(hi) > 0 {
		return false
	}
	for _, step := range s.steps {
		if exactly, rounded := divides(step, r); !exactly || !rounded {
			return false
		}
	}
	for _, step := range s.notSteps {
		if exactly, rounded := divides(step, r); exactly || rounded {
			return false
		}
	}
	return !s.integer || r.IsInt()
}

// numberLiteral writes a number of an enum or a const. If it may have to be an integer, 1.0 is written only as 1.
func numberLiteral(v *value, integer bool) *grammar.Expr {
	r, source := v.rat(), grammar.Text(v.text)
	shortest := strconv.FormatFloat(toFloat(r), 'f', -1, 64)
	switch {
	case shortest == v.text || math.Abs(toFloat(r)) >= exactIntegers || number(shortest).rat().Cmp(r) != 0:
		return source
	case integer && r.IsInt():
		return grammar.Text(shortest)
	}
	return or(source, grammar.Text(shortest))
}

// stretch returns the numbers that are written for a shape. Where it has no bound, an integer stays within an int64.
func (r numberRules) stretch() (s stretch, empty bool) {
	lo, hi, empty := r.interval()
	least, most := big.NewRat(math.MinInt64, 1), big.NewRat(math.MaxInt64, 1)
	if !r.integer {
		most.SetInt(powerOfTen(maxPlaces))
		least.Neg(most)
	}
	ten := big.NewRat(10, 1)
	s = stretch{lo, hi}
	if lo == nil {
		if s.lo = least; hi != nil && hi.Cmp(least) < 0 {
			s.lo = new(big.Rat).Mul(hi, ten)
		}
	}
	if hi == nil {
		if s.hi = most; lo != nil && lo.Cmp(most) > 0 {
			s.hi = new(big.Rat).Mul(lo, ten)
		}
	}
	return s.within(new(big.Rat).SetFloat64(math.MaxFloat64)), empty
}

func (c *compiler) writeNumber(s *shape) *grammar.Expr {
	r := s.numberRules
	if !c.arithmetic(r) {
		return nil
	}
	if r.integer { // every integer is a multiple of 1, 0.5 and so on
		r.steps = slices.DeleteFunc(slices.Clone(r.steps), func(step *value) bool { return isHalving(step.rat()) })
	}
	if !r.integer && len(r.bounds)+len(r.steps)+len(r.notSteps) == 0 {
		return anyNumber
	}
	if len(r.steps)+len(r.notSteps) > 0 {
		return lexeme(c.writeMultiples(s, r))
	}
	key := fmt.Sprint("number ", r.integer)
	for _, b := range r.bounds {
		key += fmt.Sprint(" ", b.at.text, b.upper, b.exclusive)
	}
	return c.shared(key, func() *grammar.Expr {
		all, empty := r.stretch()
		places := r.places()
		if empty || !c.spend(all.cost(places)) {
			return nil
		}
		if r.integer {
			return lexeme(all.write(0))
		}
		lo, hi, _ := r.interval()
		return lexeme(or(all.write(places), all.scientific(hi == nil), seq(minus, all.mirrored().scientific(lo == nil))))
	})
}

// places returns how many digits may follow the point.
func (r numberRules) places() int {
	if r.integer {
		return 0
	}
	places := maxPlaces
	for _, b := range r.bounds {
		n, _ := b.at.rat().FloatPrec()
		places = max(places, n+2)
	}
	return places
}

// cost is about how many steps write takes.
func (s stretch) cost(places int) int {
	return 100 + 10*places + 16*(s.lo.Num().BitLen()+s.hi.Num().BitLen())
}

// write writes a stretch's numbers that have at most so many places. Zero has no sign.
func (s stretch) write(places int) *grammar.Expr {
	unit := new(big.Rat).SetFrac(big.NewInt(1), powerOfTen(places))
	side := func(s stretch, least int64) *grammar.Expr {
		first, last := s.multiples(unit)
		if first.Sign() <= 0 {
			first.SetInt64(least)
		}
		return decimals(first, last, places)
	}
	return or(side(s, 0), seq(minus, side(s.mirrored(), 1)))
}

// scientific writes the very small and very large positive numbers of a stretch, for which an exponent is usual.
func (s stretch) scientific(endless bool) *grammar.Expr {
	upTo := func(power int) *grammar.Expr {
		return or(naturals(big.NewInt(1), big.NewInt(int64(power))), seq(grammar.Text("0"), digit('1', '9')))
	}
	var small, large *grammar.Expr
	if toFloat(s.lo) < math.Pow10(-maxPower) && s.hi.Cmp(one.rat()) >= 0 {
		small = seq(minus, upTo(maxPower))
	}
	power := maxPower
	if !endless {
		whole, _, _ := strings.Cut(s.hi.FloatString(1), ".")
		power = len(whole) - 3 // one to spare, as FloatString rounds
	}
	if s.lo.Cmp(one.rat()) <= 0 && s.hi.Sign() > 0 && power > maxDigits {
		large = seq(optional(grammar.Text("+")), upTo(power))
	}
	return seq(mantissa, or(small, large))
}

// isHalving reports whether a step is 1, 1/2, 1/4 and so on down to 1/256. Dividing a float64 by those is exact.
func isHalving(step *big.Rat) bool {
	return step.Num().Cmp(big.NewInt(1)) == 0 && new(big.Int).Mod(big.NewInt(256), step.Denom()).Sign() == 0
}

// multiplesOf returns all numbers that are multiples of a step, or nil if no expression does.
func multiplesOf(step *big.Rat) *grammar.Expr {
	point, zeros := grammar.Text("."), repeat(grammar.Text("0"), 0, maxDigits)
	fractions := []*grammar.Expr{grammar.Text("0")}
	whole := repeat(anyDigit, 1, unlimited)
	switch {
	case isHalving(step):
		for n, parts := int64(1), step.Denom().Int64(); n < parts; n++ {
			fractions = append(fractions, grammar.Text(strconv.FormatFloat(float64(n)/float64(parts), 'f', -1, 64)[len("0."):]))
		}
	case step.IsInt() && step.Num().BitLen() <= 32:
		whole = grammar.MultipleOf(uint32(step.Num().Uint64()))
	default:
		return nil
	}
	return seq(optional(minus), whole, optional(seq(point, or(fractions...), zeros)))
}

func (c *compiler) writeMultiples(s *shape, r numberRules) *grammar.Expr {
	all, empty := r.stretch()
	if empty || !c.spend(200+all.cost(r.places())) {
		return nil
	}
	steps := slices.Concat(r.steps, r.notSteps)
	blame := steps[0].place()
	var multiples []*grammar.Expr
	for _, step := range steps {
		e := multiplesOf(step.rat())
		if e == nil {
			return c.listMultiples(s, step)
		}
		multiples = append(multiples, e)
	}
	short := seq(optional(minus), repeat(or(anyDigit, grammar.Text(".")), 1, maxDigits))
	exact := all.within(new(big.Rat).SetInt(powerOfTen(maxDigits)))
	e := exact.write(min(r.places(), maxDigits))
	if e == nil {
		if all.write(r.places()) != nil {
			c.fail(blame.refusal(fmt.Sprintf("its numbers would have more than %d digits", maxDigits)))
		}
		return nil
	}
	e = and(add(multiples[:len(r.steps)], e, short)...)
	return c.inhabited(except(e, or(multiples[len(r.steps):]...)), blame)
}

// listMultiples writes, one by one, the multiples of an awkward step that validators agree on.
func (c *compiler) listMultiples(s *shape, step *value) *grammar.Expr {
	values := c.fewNumbers(s, maxMultiples)
	if values == nil {
		c.fail(step.place().refusal(fmt.Sprintf(
			"validators round when they divide by %s, so it needs bounds with at most %d multiples between them", step.text, maxMultiples)))
	}
	var ways []*grammar.Expr
	for _, v := range values {
		ways = append(ways, grammar.Text(v.text))
		if !s.integer && v.isPlainInteger() {
			ways = append(ways, grammar.Text(v.text+".0"))
		}
	}
	return or(ways...)
}

// fewNumbers lists a shape's numbers, or returns nil if there may be more than a limit.
func (c *compiler) fewNumbers(s *shape, limit int64) []*value {
	var step *big.Rat
	if s.integer {
		step = one.rat()
	}
	for _, k := range s.steps {
		if step == nil || k.rat().Cmp(step) > 0 {
			step = k.rat()
		}
	}
	if step == nil {
		return nil
	}
	all, empty := s.stretch()
	n, last := all.multiples(step)
	if plus(n, limit).Cmp(last) <= 0 {
		return nil
	}
	values := []*value{}
	for ; !empty && n.Cmp(last) <= 0 && c.spend(10); n = plus(n, 1) {
		r := new(big.Rat).Mul(new(big.Rat).SetInt(n), step)
		places, _ := r.FloatPrec()
		if v := number(r.FloatString(places)); len(v.text) <= maxDigits && c.admitsNumber(s, v) {
			values = append(values, v)
		}
	}
	return values
}
