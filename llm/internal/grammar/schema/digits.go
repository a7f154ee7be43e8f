package schema

import (
	"math/big"
	"strings"

	"github.com/weft/weft/llm/internal/grammar"
)

// A base is the digits of a way to write numbers, in order.
type base string

const (
	decimal     base = "0123456789"
	hexadecimal base = "0123456789abcdef"
)

// digit is one digit from lo to hi. A letter may be in either case.
func digit(lo, hi byte) *grammar.Expr {
	var ranges []grammar.Range
	if lo <= min(hi, '9') {
		ranges = append(ranges, grammar.Range{Lo: rune(lo), Hi: rune(min(hi, '9'))})
	}
	if lo, hi := rune(max(lo, 'a')), rune(hi); lo <= hi {
		ranges = append(ranges, grammar.Range{Lo: lo, Hi: hi}, grammar.Range{Lo: lo - 'a' + 'A', Hi: hi - 'a' + 'A'})
	}
	if ranges == nil {
		return nil
	}
	return grammar.Chars(ranges...)
}

var anyDigit = digit('0', '9')

// between is the runs of digits from lo to hi, which have the same length. In a fraction a run may be shorter, though
// not empty, and stands for itself followed by zeros.
func (b base) between(lo, hi string, fraction bool) *grammar.Expr {
	top := string(b[len(b)-1:])
	zeros, tops := strings.Repeat("0", len(lo)), strings.Repeat(top, len(lo))
	if lo == zeros && hi == tops {
		if fraction {
			return repeat(digit('0', top[0]), 1, len(lo))
		}
		return repeat(digit('0', top[0]), len(lo), len(lo))
	}
	// then is a first digit from one to another, and the rest from one run to another.
	then := func(from, to byte, lo, hi string) *grammar.Expr {
		first := digit(from, to)
		if first == nil || lo == "" {
			return first
		}
		rest := b.between(lo, hi, fraction)
		if fraction && lo == zeros[1:] {
			rest = optional(rest)
		}
		return seq(first, rest)
	}
	from, to := lo[0], hi[0]
	if from == to {
		return then(from, to, lo[1:], hi[1:])
	}
	var low, high *grammar.Expr
	if lo[1:] != zeros[1:] {
		low = then(from, from, lo[1:], tops[1:])
		from++
	}
	if hi[1:] != tops[1:] {
		high = then(to, to, zeros[1:], hi[1:])
		to--
	}
	return or(low, then(from, to, zeros[1:], tops[1:]), high)
}

// naturals is the whole numbers from lo to hi, neither of them negative, with no leading zeros.
func naturals(lo, hi *big.Int) *grammar.Expr {
	if lo.Cmp(hi) > 0 {
		return nil
	}
	from, to := lo.String(), hi.String()
	if len(from) == len(to) {
		return decimal.between(from, to, false)
	}
	return or(
		decimal.between(from, strings.Repeat("9", len(from)), false),
		seq(digit('1', '9'), repeat(anyDigit, len(from), len(to)-2)),
		decimal.between("1"+strings.Repeat("0", len(to)-1), to, false))
}

// decimals is the numbers from lo to hi, neither of them negative, which count units of the last of some places.
func decimals(lo, hi *big.Int, places int) *grammar.Expr {
	if places == 0 || lo.Cmp(hi) > 0 {
		return naturals(lo, hi)
	}
	split := func(n *big.Int) (whole *big.Int, fraction string) {
		whole, rest := new(big.Int).QuoRem(n, powerOfTen(places), new(big.Int))
		return whole, strings.Repeat("0", places-len(rest.String())) + rest.String()
	}
	zeros, nines := strings.Repeat("0", places), strings.Repeat("9", places)
	within := func(lo, hi *big.Int, from, to string) *grammar.Expr {
		fraction := seq(grammar.Text("."), decimal.between(from, to, true))
		if from == zeros {
			fraction = optional(fraction)
		}
		return seq(naturals(lo, hi), fraction)
	}
	loWhole, from := split(lo)
	hiWhole, to := split(hi)
	if loWhole.Cmp(hiWhole) == 0 {
		return within(loWhole, loWhole, from, to)
	}
	var low, high *grammar.Expr
	if from != zeros {
		low, loWhole = within(loWhole, loWhole, from, nines), plus(loWhole, 1)
	}
	if to != nines {
		high, hiWhole = within(hiWhole, hiWhole, zeros, to), plus(hiWhole, -1)
	}
	return or(low, within(loWhole, hiWhole, zeros, nines), high)
}

func plus(n *big.Int, k int64) *big.Int { return new(big.Int).Add(n, big.NewInt(k)) }

func powerOfTen(n int) *big.Int { return new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(n)), nil) }
